import polars as pl
import pytest

from stock_pipeline.diagnostics.suggestions import suggest_keys
from stock_pipeline.schemas.published_tables import STOCK_INT

VEHICLES = pl.LazyFrame(
    [
        ("HI_RIDER", "Toyota", "HiLux", 2021, "SR Hi-Rider", "GUN136R"),
        ("SR", "Toyota", "HiLux", 2021, "SR", "GUN126R"),
        ("SR5", "Toyota", "HiLux", 2021, "SR5", "GUN126R"),
        ("WORKMATE", "Toyota", "HiLux", 2021, "Workmate", "TGN121R"),
        ("OLDER", "Toyota", "HiLux", 2020, "SR5", "GUN126R"),
        ("GOLF", "Volkswagen", "Golf", 2021, None, None),
    ],
    ["vehicle_key", "make", "model", "year", "badge", "series"],
    orient="row",
)
LISTING = {"provider": "dms", "dealer_id": "D1", "stock_no": "A"}
HILUX = {"make": "TOYOTA", "model": "Hi-Lux", "year": 2021}
STOCK = pl.LazyFrame(
    [
        LISTING | {"stock_no": "B", "vin": "OTHER", "redbook_vehicle_key": "OLDER"},
        LISTING | {"stock_no": "C", "vin": "SAME", "redbook_vehicle_key": "SR5"},
        LISTING | {"stock_no": "D", "vin": "RETIRED", "redbook_vehicle_key": "GONE"},
        LISTING | {"vin": "OWN", "redbook_vehicle_key": "GOLF"},
    ]
)
CASES = {
    "shared_words": (HILUX | {"badge": "sr5", "series": "GUN126R"}, ["SR5", "SR", "WORKMATE"]),
    "fewest_other_words": (HILUX | {"badge": "SR"}, ["SR", "HI_RIDER", "SR5"]),
    "no_badge": (HILUX, ["SR", "SR5", "WORKMATE"]),
    "vin_first": (HILUX | {"vin": "OTHER", "badge": "Workmate"}, ["OLDER", "WORKMATE", "SR"]),
    "vin_not_repeated": (HILUX | {"vin": "SAME"}, ["SR5", "SR", "WORKMATE"]),
    "make_alias": ({"make": "VW", "model": "Golf", "year": 2021}, ["GOLF"]),
    "other_make": (HILUX | {"make": "Ford"}, []),
    "no_year": (HILUX | {"year": None}, []),
    "own_row": ({"vin": "OWN"}, []),
    "key_not_in_catalogue": ({"vin": "RETIRED"}, []),
}


@pytest.fixture(scope="module")
def keys_by_case():
    listings = pl.DataFrame([LISTING | values for values, _ in CASES.values()], STOCK_INT.schema)
    suggestions = suggest_keys(listings, STOCK, VEHICLES).to_list()
    return {
        name: [entry["key"] for entry in entries or []]
        for name, entries in zip(CASES, suggestions, strict=True)
    }


@pytest.mark.parametrize("case", CASES)
def test_suggest_keys_each_case_returns_ranked_keys(keys_by_case, case):
    assert keys_by_case[case] == CASES[case][1]


def test_suggest_keys_catalogue_without_variant_columns_matches_model_and_year():
    listings = pl.DataFrame([HILUX | {"year": 2020, "badge": "SR5"}], STOCK_INT.schema)
    suggestions = suggest_keys(listings, STOCK, VEHICLES.drop("badge", "series"))
    assert suggestions.to_list() == [[{"key": "OLDER", "description": "2020 Toyota HiLux"}]]
