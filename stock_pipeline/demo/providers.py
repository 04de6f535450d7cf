"""The demo's providers, which use the layouts of real Australian feeds with invented values."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from stock_pipeline.demo.exports import Rows, export_csv, export_xml
from stock_pipeline.demo.listing import Listing

type Exporter = Callable[[Sequence[str], Rows], bytes]


@dataclass(frozen=True)
class Provider:
    name: str
    dealer_name_suffix: str
    file_name_template: str
    headers: dict[str, str]  # argument of `Listing.get_value` -> column header in the feed
    identifier_weights: dict[str, int]  # identifier type -> relative frequency among listings
    export_rows: Exporter = export_csv
    sends_deltas: bool = False  # after one snapshot
    photo_headers: dict[str, str] = field(default_factory=dict)  # of one file for all its dealers

    def export_snapshot(self, listings: Sequence[Listing]) -> bytes:
        """Serialize `listings`. A layout without a status omits the sold ones."""
        has_status = "status" in self.headers
        selected = [listing for listing in listings if has_status or not listing.is_sold]
        return self.export_rows(list(self.headers.values()), _to_rows(selected, self.headers))

    def export_delta(self, changes: Sequence[tuple[str, Listing]]) -> bytes:
        """Serialize `changes`, each an action and its listing."""
        rows = ([action, *map(listing.get_value, self.headers)] for action, listing in changes)
        return self.export_rows(["Action", *self.headers.values()], rows)

    def export_photos(self, listings: Sequence[Listing]) -> bytes:
        unsold = [listing for listing in listings if not listing.is_sold]
        return export_csv(list(self.photo_headers.values()), _to_rows(unsold, self.photo_headers))


def _to_rows(listings: Sequence[Listing], headers: Mapping[str, str]) -> Rows:
    return ([listing.get_value(name) for name in headers] for listing in listings)


def _export_carsales_json(header: Sequence[str], rows: Rows) -> bytes:
    items = [_to_carsales_item(dict(zip(header, row, strict=True))) for row in rows]
    return json.dumps(items, ensure_ascii=False).encode()


def _to_carsales_item(cells: Mapping[str, str]) -> dict[str, object]:
    specification = {
        **{name: cells[name] for name in ("Make", "Model")},
        "ReleaseDate": {"Year": int(cells["Year"])},
    }
    if key := cells["SpecificationCode"]:
        specification |= {"SpecificationSource": "REDBOOK", "SpecificationCode": key}
    return {
        "SaleStatus": "Sold" if cells["SaleStatus"] == "Sold" else "For Sale",
        "Description": cells["Description"],
        "Identification": [{"Type": name, "Value": cells[name]} for name in ("StockNumber", "VIN")],
        "OdometerReadings": [{"Value": int(cells["Odometer"]), "UnitOfMeasure": "KM"}],
        "Seller": {"Identifier": cells["Seller"]},
        "Specification": specification,
        "PriceList": [{"Type": "EGC", "Currency": "AUD", "Amount": int(cells["Amount"])}],
    }


# fmt: off
PROVIDERS = (
    Provider(
        "dealersolutions", "motors", "{dealer_id}_{now:%Y%m%d}.csv",
        {"stock": "StockNo", "dealer": "DealerCode", "year": "ManuYear", "make": "Make",
         "model": "Model", "series": "Series", "badge": "Badge", "body": "Body", "doors": "Doors",
         "seats": "Seats", "colour": "BodyColour", "interior_colour": "TrimColour",
         "gears": "Gears", "transmission": "Gearbox", "fuel": "FuelType",
         "wholesale_price": "Wholesale", "price": "Retail", "registration": "Rego",
         "km": "Odometer", "cylinders": "Cylinders", "capacity": "EngineCapacity",
         "vin": "VINNumber", "engine_number": "EngineNumber", "month": "ManuMonth",
         "options": "Options", "description": "Comments", "nvic": "NVIC", "key": "Redbookcode",
         "inventory_id": "InventoryID", "price_without_charges": "EGC", "dealer_name": "Location",
         "advertised_price": "DriveAwayAmount", "is_drive_away": "IsDriveAway",
         "drive": "DriveType"},
        {"key": 120, "bracketed_key": 8, "legacy_key": 30, "nvic": 25, "sentinel": 4, "vin": 12,
         "unknown_key": 2, "unknown_legacy_key": 2, "unknown_nvic": 1, "none": 1},
    ),
    Provider(
        "cox", "autos", "{now:%Y-%m-%d}/{dealer_id}_{now:%Y%m%d_%H%M%S}.csv",
        {"dealer": "DealerID", "dealer_name": "DealerName", "stock": "StockNo", "vin": "VIN",
         "condition": "Condition", "year": "ManuYear", "make": "Make", "model": "Model",
         "series": "Series", "badge": "Badge", "body": "Body", "doors": "Doors", "seats": "Seats",
         "colour": "BodyColour", "gearbox_code": "Gearbox", "fuel": "FuelType",
         "registration": "Rego", "km": "Odometer", "advertised_price": "AdvertisedPrice",
         "price": "EGCPrice", "price_with_charges": "DriveAwayPrice", "description": "Comments",
         "photo": "PhotoURL", "hex_key": "RedbookCode", "nvic": "GlassCode", "drive": "DriveType"},
        {"encrypted_key": 120, "encrypted_legacy_key": 40, "vin": 15, "vin_then_agvi": 15,
         "invalid_vin": 2, "low_confidence_vin": 2},
        photo_headers={"vin": "VIN", "stock": "STOCK", "image_url": "SRP IMAGE URL",
                       "listing_url": "VDP URL"},
    ),
    Provider(
        "carsales", "cars", "{dealer_id}-{now:%s}.json",
        {"dealer": "Seller", "stock": "StockNumber", "vin": "VIN", "key": "SpecificationCode",
         "make": "Make", "model": "Model", "year": "Year", "price": "Amount", "km": "Odometer",
         "status": "SaleStatus", "description": "Description"},
        {"key": 120, "vin": 35, "vin_then_agvi": 25, "unknown_vin": 3},
        _export_carsales_json,
    ),
    Provider(
        "easycars", "traders", "{dealer_id}_{now:%Y%m%d_%H%M%S}.xml",
        {"stock": "StockNumber", "make": "Make", "model": "Model", "year": "ModelYear",
         "badge": "ModelVariant", "series": "ModelSeries", "body": "Body", "price": "SellingPrice",
         "wholesale_price": "WholesalePrice", "km": "Odometer",
         "registration": "RegistrationNumber", "colour": "Colour", "interior_colour": "Trim",
         "condition": "NewOrUsed", "transmission": "Transmission", "fuel": "FuelType",
         "drive": "DriveTrain", "vin": "VINChassisNumber", "doors": "Doors",
         "description": "Description", "nvic": "NVIC",
         "agvi": "AutograbID"},  # an addition to the real layout, to demonstrate agvi lookups
        {"agvi": 90, "nvic": 60, "vin": 30, "unknown_agvi": 2},
        partial(export_xml, list_tag="StockItems", record_tag="StockItem"),
        sends_deltas=True,
    ),
)
# fmt: on
