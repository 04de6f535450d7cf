"""Look-alikes of real export layouts, with invented values, read without settings."""

import csv
import io
import json
import tomllib

import pytest

from stock_pipeline.diagnostics.inspect_file import inspect_file
from stock_pipeline.settings.models import Settings
from stock_pipeline_tests.support.exports import build_workbook
from stock_pipeline_tests.support.feed_builders import SnapshotBuilder, parse_feed, read_warnings

VIN, OTHER_VIN, KEY = "MR0KA3CD401234567", "JM0DK2W7A01234568", "AUVTOYO2020AEXX"
IMAGES = ["https://example.invalid/a.jpg", "https://example.invalid/b.jpg"]


def build_csv(record):
    buffer = io.StringIO()
    csv.writer(buffer).writerows([record, record.values()])
    return buffer.getvalue()


def build_xml(record):
    elements = "".join(f"<{name}>{value}</{name}>" for name, value in record.items())
    return f"<StockItems><StockItem>{elements}</StockItem></StockItems>"


# Each layout's builder, its record, and the expected fields.
# fmt: off
LAYOUTS = {
    "dealer_solutions": (
        build_csv,
        {"StockNo": "U1", "DealerCode": "D7", "ManuYear": 2020, "Series": "GUN126R", "Badge": "SR5",
         "BodyColour": "White", "TrimColour": "Black", "Gears": 6, "Gearbox": "Automatic",
         "Wholesale": 30000, "Retail": 41990, "Rego": "abc 123", "VINNumber": VIN,
         "EngineNumber": "1GD0001", "ManuMonth": 3, "InventoryID": 884, "EGC": "",
         "DriveAwayAmount": "", "IsDriveAway": 1},
        {"stock_no": "U1", "dealer_id": "D7", "year": 2020, "badge": "SR5", "colour": "White",
         "price": 41990, "price_type": "drive_away", "registration": "ABC123", "vin": VIN},
    ),
    "cox": (
        build_csv,
        {"DealerID": "D7", "DealerName": "Bay Motors", "StockNo": "U1", "Condition": "Demo",
         "AdvertisedPrice": 41990, "EGCPrice": 39990, "DriveAwayPrice": 41990, "Gearbox": "M",
         "FuelType": "Petrol - Unleaded", "GlassCode": "O5R20A"},
        {"dealer_name": "Bay Motors", "condition": "demo", "price": 41990, "nvic_code": "O5R20A",
         "excl_govt_charges_price": 39990, "transmission": "manual", "fuel_type": "petrol"},
    ),
    "easycars": (
        build_xml,
        {"StockNumber": "U1", "YearGroup": 2020, "ModelVariant": "", "ModelSeries": "GUN126R",
         "SellingPrice": 41990, "WholesalePrice": 30000, "Colour": "White", "Trim": "Sandstone",
         "NewOrUsed": "Used", "VINChassisNumber": VIN},
        {"year": 2020, "badge": None, "series": "GUN126R", "price": 41990, "colour": "White",
         "condition": "used", "vin": VIN},
    ),
    "dealer_studio": (
        build_csv,
        {"VIN": VIN, "ListPrice": 41990, "SpecialPrice": 39990, "DealerComments": "One owner"},
        {"price": 39990, "description": "One owner"},
    ),
    "carsales": (
        json.dumps,
        {"SaleStatus": "Sold", "Seller": {"Identifier": "D7", "Name": "City Cars"},
         "Identification": [{"Type": "StockNumber", "Value": "U1"}, {"Type": "VIN", "Value": VIN}],
         "OdometerReadings": [{"Value": 1000, "UnitOfMeasure": "Miles"}],
         "Specification": {"SpecificationSource": "REDBOOK", "SpecificationCode": KEY,
                           "Make": "Toyota", "ReleaseDate": {"Month": 3, "Year": 2020}},
         "PriceList": [{"Type": "DAP", "Currency": "AUD", "Amount": 41990}]},
        {"sold": True, "dealer_id": "D7", "dealer_name": "City Cars", "stock_no": "U1", "vin": VIN,
         "odometer_km": 1609, "supplied_key": KEY, "year": 2020, "price": 41990,
         "price_type": "drive_away"},
    ),
    "google": (
        build_csv,
        {"id": "U1", "price": "41990 AUD", "vehicle_price_type": "estimated_drive_away_price",
         "trim": "SR5", "additional_image_link": IMAGES[1], "image_link": IMAGES[0]},
        {"price_type": "drive_away", "badge": "SR5", "image_urls": IMAGES},
    ),
    "meta": (
        build_csv,
        {"vehicle_id": "U1", "price": "41990 AUD", "sale_price": "39990 AUD",
         "state_of_vehicle": "CPO", "image[1].url": IMAGES[1], "image[0].url": IMAGES[0],
         "image[0].tag[0]": "Exterior"},
        {"price": 39990, "condition": "used", "image_urls": IMAGES},
    ),
}
# fmt: on


@pytest.mark.parametrize(("build_file", "record", "expected"), LAYOUTS.values(), ids=LAYOUTS)
def test_parse_feed_known_layout_needs_no_settings(build_file, record, expected):
    ((warnings, *values),) = parse_feed(build_file(record), "warnings", *expected)
    listing = dict(zip(expected, values, strict=True))
    if "image_urls" in listing:
        listing["image_urls"] = json.loads(listing["image_urls"])
    assert (listing, warnings) == (expected, None)


@pytest.mark.parametrize("is_workbook", [False, True], ids=["json", "xlsx"])
def test_parse_feed_photo_table_beside_stock_fills_image_urls(is_workbook):
    tables = {
        "stock": [["stock_no", "price"], ["U1", "9990"], ["U2", "8990"]],
        "photos": [["stock_no", "PhotoURL"], *(["U2", url] for url in IMAGES)],
    }
    lists = {
        name: [dict(zip(header, row, strict=True)) for row in rows]
        for name, (header, *rows) in tables.items()
    }
    content = build_workbook(tables) if is_workbook else json.dumps(lists)
    rows = parse_feed(content, "stock_no", "image_urls")
    assert [(number, json.loads(urls or "[]")) for number, urls in rows] == [
        ("U1", []),
        ("U2", IMAGES),
    ]
    assert read_warnings(content) == []


def test_apply_file_inferred_identifiers_apply_to_new_feeds_only():
    builder = SnapshotBuilder()
    builder.apply_file(f"vin,price\n{VIN},9990\n", "old.csv")
    header = "Dealer Number,Stk,vin,price\n"
    builder.apply_file(f"{header}D7,U1,{VIN},8990\n", "old.csv")
    builder.apply_file(f"{header}D8,U2,{OTHER_VIN},7990\n", "new.csv")
    assert builder.get_live_rows("dealer_id", "stock_no", "price") == [
        ("D8", "U2", 7990),
        ("old", VIN, 8990),
    ]


def test_apply_batch_same_header_maps_each_file_by_its_own_values():
    builder = SnapshotBuilder()
    builder.apply_batch({"a.csv": "id,Trim\nU1,Grey Cloth\n", "b.csv": "id,Trim\nU2,GLX\n"})
    assert builder.get_live_rows("stock_no", "badge") == [("U1", None), ("U2", "GLX")]


def test_inspect_file_settings_section_pins_the_inferred_columns():
    content = build_csv({"Stk": "U1", 'Our "Price"': 9990, "Make": "Kia", "Cost": 5000}).encode()
    (inferred,) = inspect_file("a.csv", content, "dms", Settings())
    settings = Settings(**tomllib.loads(inferred.columns.format_settings_section("dms")))
    (pinned,) = inspect_file("a.csv", content, "dms", settings)
    assert inferred.columns.inferred_headers == ["Stk", 'Our "Price"']
    assert inferred.fields_by_header["Cost"] == "private"
    missing_fields = ["vin", "model", "year", "odometer_km", "supplied_key"]
    assert inferred.columns.list_missing_fields() == missing_fields
    assert pinned.columns.inferred_headers == []
    assert pinned.fields_by_header == inferred.fields_by_header
