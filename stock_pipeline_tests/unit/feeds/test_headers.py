import json
import re

import pyarrow as pa
import pytest

from stock_pipeline.feeds.formats.detection import read_raw_tables
from stock_pipeline.feeds.formats.raw_table import NoHeaderError, build_cell_table
from stock_pipeline.feeds.header_words import split_words
from stock_pipeline.feeds.headers import HeaderMapper
from stock_pipeline.schemas.fields import FIELDS_BY_NAME, Field, FieldType
from stock_pipeline.settings.feeds import ProviderSettings
from stock_pipeline_tests.support.exports import build_workbook
from stock_pipeline_tests.support.feed_builders import to_bytes

VIN, OTHER_VIN = "MR0KA3CD401234567", "JM0DK2W7A01234568"
IMAGE = "https://example.invalid/1.jpg"
DEFAULT_MAPPER = HeaderMapper(ProviderSettings())


def map_values(values_by_header, mapper=DEFAULT_MAPPER):
    """Return the mapping of a table whose columns each have one value or a list of values."""
    columns = [[v] if isinstance(v, str) else v for v in values_by_header.values()]
    cells = build_cell_table([pa.array(v, pa.string()) for v in columns], 1, len(columns[0]))
    return mapper.map_table(tuple(values_by_header), cells)


def get_headers(values_by_header, mapper=DEFAULT_MAPPER):
    """Return the headers that each field is mapped to."""
    header, mapping = list(values_by_header), map_values(values_by_header, mapper)
    return {name: [header[i] for i in found] for name, found in mapping.indexes_by_field.items()}


def read_fields(content):
    """Return the cells of each field's first column in the file `content`."""
    (table,) = read_raw_tables(to_bytes(content), DEFAULT_MAPPER)
    mapping = DEFAULT_MAPPER.map_table(table.header, table.cells)
    return {
        name: table.cells.column(indexes[0]).to_pylist()
        for name, indexes in mapping.indexes_by_field.items()
    }


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("VehOdoKms", "vehicle odometer km"),
        ("ASKINGPRICE", "asking price"),
        ("ImageURLs", "image url"),
        ("Stk#", "stock number"),
        ("image[12].url", "image 12 url"),
        ("DelaerID", "dealer id"),
        ("retailer", "retailer"),
        ("stockist", "stockist"),
    ],
)
def test_split_words_each_style_returns_canonical_words(header, expected):
    assert split_words(header) == tuple(expected.split())


@pytest.mark.parametrize(
    ("header", "value", "field"),
    [
        ("Dealer", "D1", "dealer_id"),
        ("Dealer Number", "104", "dealer_id"),
        ("Stk", "U123", "stock_no"),
        ("Serial", VIN, "vin"),
        ("RB_Code", "AUVTOYO2021AAAB", "supplied_key"),
        ("askingprice", "$24,990 drive away", "price"),
        ("Total Drive Away", "24990", "drive_away_price"),
        ("Drive Away", "Y", "is_drive_away"),
        ("Price ex Govt Charges", "24 990", "excl_govt_charges_price"),
        ("WebPrice", "24990.00", "special_price"),
        ("Kilometres Travelled", "52,000 km", "odometer_km"),
        ("Yr Built", "2021", "year"),
        ("spec.manufacturer.name", "Mazda", "make"),
        ("Type", "Demonstrator", "condition"),
        ("Type", "Hatchback", "body_type"),
        ("Trim", "SR5", "badge"),
        ("ExtColor", "Red", "colour"),
        ("State", "QLD", "state"),
        ("link", "https://example.invalid/car", "listing_url"),
    ],
)
def test_map_table_words_and_values_agree_infers_only_that_field(header, value, field):
    mapping = map_values({header: value})
    assert (mapping.indexes_by_field, mapping.inferred_indexes) == ({field: (0,)}, {0})


@pytest.mark.parametrize(
    ("header", "value"),
    [
        ("TradeInVIN", VIN),
        ("mytradeinvin", VIN),
        ("trade_in.make", "Ford"),
        ("Trade Price", "9000"),
        ("costprice", "9000"),
        ("Wholesale Price", "9000"),
        ("RRP Price", "39990"),
        ("Price Per Week", "120"),
        ("Previous Price", "25990"),
        ("Interior Colour", "Black"),
        ("TrimColour", "Black"),
        ("Trim", "Black Leather"),
        ("Rego Expiry", "JUN27"),
        ("Warranty Kms", "100000"),
        ("Stk", "In stock"),
        ("Stk", "1"),
        ("State", "Used"),
        ("SpecificationCode", "AUVTOYO2021AAAB"),
    ],
)
def test_map_table_other_meaning_maps_nothing_and_warns_nothing(header, value):
    mapping = map_values({header: value})
    assert (mapping.indexes_by_field, mapping.warnings) == ({}, ())


@pytest.mark.parametrize(
    ("header", "value"),
    [
        ("Harbour Price", "24990"),
        ("W Price", "9000"),
        ("Asking Price", "high"),
        ("Odometer (000)", "52"),
        ("Preis", "24990"),
        ("C7", "Toyota"),
    ],
)
def test_map_table_uncertain_important_column_is_named_and_not_mapped(header, value):
    mapping = map_values({header: value})
    (warning,) = mapping.warnings
    assert mapping.indexes_by_field == {}
    assert header in warning


def test_map_table_setting_and_known_header_win_over_inference():
    values = {"Asking Price": "100", "Price": "200", "P": "300", "Q": "400"}
    mapper = HeaderMapper(ProviderSettings(columns={"price": ["Q", "P"]}))
    assert get_headers(values) == {"price": ["Price"]}
    assert get_headers(values, mapper) == {"price": ["Q", "P", "Price"]}


def test_map_table_custom_field_shares_its_column_with_a_built_in_field():
    mapper = HeaderMapper(ProviderSettings(), [Field("paint", FieldType.TEXT, "", ("ExtColor",))])
    assert get_headers({"ExtColor": "Red"}, mapper) == {
        "paint": ["ExtColor"],
        "colour": ["ExtColor"],
    }


def test_map_table_equally_good_columns_conflict():
    mapping = map_values({"Price A": "100", "Price B": "200", "X": VIN, "Y": OTHER_VIN})
    assert mapping.conflicts == {"price": (0, 1), "vin": (2, 3)}


@pytest.mark.parametrize(
    "values",
    [["ask", "", "19990", "POA", "8500"], ["0"] * 500 + ["19990"], ["", "POA"], ["19990"]],
)
def test_map_table_odd_or_missing_values_keep_the_mapping(values):
    assert map_values({"Our Price": values}) == map_values({"Our Price": "24990"})


def test_map_table_same_layout_judges_each_table_by_its_own_values():
    values = ["GLX", "Grey Cloth", "GLX"]
    assert ["badge" in get_headers({"Trim": value}) for value in values] == [True, False, True]


def test_map_table_numbered_images_are_in_numeric_order():
    names = [f"Photo{number}" for number in range(1, 31)]
    values = dict.fromkeys([*sorted(names), "Thumbnail Photo", "MainPhoto"], IMAGE)
    assert get_headers(values) == {"image_urls": ["MainPhoto", *names]}


@pytest.mark.parametrize("prefix", ["fld_", "v"])
def test_map_table_prefix_of_every_header_is_ignored(prefix):
    values = {"stock": "S1", "price": "9990", "make": "Kia", "year": "2020"}
    values = {prefix + name: value for name, value in values.items()}
    assert list(get_headers(values)) == ["stock_no", "price", "make", "year"]


def test_map_table_inferred_ids_exclude_known_and_configured_headers():
    values = {"Dealer": "D1", "Stk": "S1"}
    mapper = HeaderMapper(ProviderSettings(columns={"stock_no": "Stk"}))
    assert map_values(values).inferred_ids == ("dealer_id", "stock_no")
    assert map_values(values, mapper).inferred_ids == ("dealer_id",)
    assert map_values({"YardCode": "D1", "id": "S1"}).inferred_ids == ()


@pytest.mark.parametrize(
    "content",
    [
        f"Report\nWagen;Kennung\nrot;{VIN}\n",
        json.dumps({"items": [{"wagen": "rot", "kennung": VIN}]}),
        build_workbook({"Sheet": [["Wagen", "Kennung"], ["rot", VIN]]}),
    ],
    ids=["csv", "json", "xlsx"],
)
def test_read_raw_tables_no_known_header_finds_the_vin_column(content):
    assert read_fields(content) == {"vin": [VIN]}


@pytest.mark.parametrize(
    "content",
    [f"S1,2020,\nS2,2021,{VIN}\n", f"red,{VIN}\nblue,{OTHER_VIN}\n", "Stk,Make\nYes,Kia\n"],
)
def test_read_raw_tables_no_header_or_no_confirmed_identifier_raises(content):
    with pytest.raises(NoHeaderError):
        read_fields(content)


def make_typed_record(stock_no, source, prices):
    return {
        "Identification": [
            {"Type": "VIN", "Value": VIN},
            {"Type": "StockNumber", "Value": stock_no},
        ],
        "Seller": {"Identifier": "D7"},
        "Specification": {"SpecificationSource": source, "SpecificationCode": "AUVKIA2020AAAA"},
        "PriceList": [{"Type": name, "Amount": amount} for name, amount in prices.items()],
    }


def test_read_raw_tables_typed_lists_become_columns():
    records = [
        make_typed_record("U1", "REDBOOK", {"EGC": 15500, "DAP": 16990}),
        make_typed_record("U2", "OTHER", {"Wholesale": 9000}),
    ]
    assert read_fields(json.dumps(records)) == {
        "dealer_id": ["D7", "D7"],
        "stock_no": ["U1", "U2"],
        "vin": [VIN, VIN],
        "supplied_key": ["AUVKIA2020AAAA", None],
        "drive_away_price": ["16990", None],
        "excl_govt_charges_price": ["15500", None],
    }


def test_read_raw_tables_nested_trade_in_is_not_the_listing():
    record = {"stockNumber": "U1", "tradeIn": {"vin": VIN, "make": "Ford", "price": 500}}
    assert read_fields(json.dumps([record])) == {"stock_no": ["U1"]}


def test_read_raw_tables_unknown_dealer_key_of_parent_is_inherited():
    dealers = [{"DealerNo": name, "cars": [{"vin": VIN}]} for name in ("D7", "D8")]
    assert read_fields(json.dumps(dealers)) == {"vin": [VIN, VIN], "dealer_id": ["D7", "D8"]}


def test_read_raw_tables_type_attribute_of_single_element_keeps_its_column():
    content = (
        '<cars><car><id>U1</id><kms type="km">900</kms><yr type="integer">2020</yr></car></cars>'
    )
    assert read_fields(content) == {"stock_no": ["U1"], "odometer_km": ["900"], "year": ["2020"]}


@pytest.mark.parametrize(
    ("field", "text", "expected"),
    [
        ("condition", "CPO", "used"),
        ("condition", "Demonstrator", "demo"),
        ("condition", "Near New", "used"),
        ("condition", "N", "new"),
        ("condition", "Excellent", None),
        ("transmission", "A", "automatic"),
        ("transmission", "CVT", "automatic"),
        ("transmission", "Sports Automatic", "automatic"),
        ("transmission", "Automated Manual", "automatic"),
        ("transmission", "M", "manual"),
        ("transmission", "6-Speed M/T", "manual"),
        ("fuel_type", "Petrol - Unleaded", "petrol"),
        ("fuel_type", "Premium Unleaded/Electric", "hybrid"),
        ("fuel_type", "PHEV", "plug_in_hybrid"),
        ("fuel_type", "Liquid Petroleum Gas", "lpg"),
        ("fuel_type", "Turbo Diesel", "diesel"),
        ("price_type", "estimated_drive_away_price", "drive_away"),
        ("price_type", "excluding_government_charges_price", "excl_govt_charges"),
    ],
)
def test_choices_source_text_first_matches_its_value(field, text, expected):
    words = re.sub(r"[\W_]+", " ", text.lower())
    values = (
        value for value, pattern in FIELDS_BY_NAME[field].choices if re.search(pattern, words)
    )
    assert next(values, None) == expected
