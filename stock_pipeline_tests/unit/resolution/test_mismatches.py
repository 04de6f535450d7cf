import polars as pl
import pytest

from stock_pipeline.resolution.mismatches import apply_mismatch_rules
from stock_pipeline.schemas.published_tables import STOCK_INT

VEHICLES = pl.DataFrame({"make": ["Toyota", "Ford", "Volkswagen", "Ram", "Dodge"]})
COROLLA = {"redbook_vehicle_key": "KEY", "redbook_make": "Toyota", "redbook_model": "Corolla"}


def apply_rules(**listing):
    schema = {**STOCK_INT.schema, "reason": pl.String, "detail": pl.String}
    frame = pl.DataFrame([{"resolution_method": "standard"} | listing], schema)
    return apply_mismatch_rules(frame, VEHICLES).row(named=True)


def get_warnings(**listing):
    return apply_rules(**listing)["warnings"]


@pytest.mark.parametrize(
    ("make", "model"), [("Ford", "Ranger"), ("VW", "Golf"), ("FORD", None), ("Ford", "-")]
)
def test_apply_mismatch_rules_other_catalogue_make_without_matching_model_rejects(make, model):
    row = apply_rules(**COROLLA, make=make, model=model)
    assert (row["reason"], row["redbook_vehicle_key"]) == ("make_mismatch", None)
    assert "KEY" in row["detail"]


@pytest.mark.parametrize(
    "listing",
    [
        pytest.param({"make": "Toyta", "model": "Camry"}, id="make_not_in_catalogue"),
        pytest.param({"make": "Ford", "model": "COROLLA Ascent"}, id="matching_model"),
        pytest.param(
            {"make": "Dodge", "model": "Ram 1500", "redbook_make": "Ram", "redbook_model": "1500"},
            id="renamed_make",
        ),
        pytest.param(
            {"make": "Ford", "model": "Ranger", "resolution_method": "override"}, id="override"
        ),
    ],
)
def test_apply_mismatch_rules_weaker_contradiction_only_warns(listing):
    row = apply_rules(**COROLLA | listing)
    assert (row["reason"], row["redbook_vehicle_key"]) == (None, "KEY")
    assert row["warnings"].startswith("make_mismatch:")


def test_apply_mismatch_rules_same_make_with_other_model_keeps_key():
    assert apply_rules(**COROLLA, make="Toyota", model="HiLux")["redbook_vehicle_key"] == "KEY"


@pytest.mark.parametrize(
    ("make", "redbook_make"),
    [
        ("VW", "Volkswagen"),
        ("SKODA", "Škoda"),
        ("Mercedes", "Mercedes-Benz"),
        ("Benz", "Mercedes Benz"),
        ("Mercedes-AMG", "Mercedes"),
        ("Alfa", "Alfa Romeo"),
        (None, "Kia"),
    ],
)
def test_apply_mismatch_rules_equivalent_or_missing_make_adds_none(make, redbook_make):
    assert get_warnings(make=make, redbook_make=redbook_make) is None


@pytest.mark.parametrize("year", [2019, 2020, 2021, None])
def test_apply_mismatch_rules_year_within_tolerance_or_missing_adds_none(year):
    assert get_warnings(year=year, redbook_year=2020) is None


@pytest.mark.parametrize(
    ("field", "value", "redbook_value"),
    [("make", "Kia", "Ford"), ("year", 2018, 2020), ("year", 2022, 2020)],
)
def test_apply_mismatch_rules_different_value_names_both_values(field, value, redbook_value):
    warning = get_warnings(**{field: value, f"redbook_{field}": redbook_value})
    assert warning.startswith(f"{field}_mismatch:")
    assert str(value) in warning
    assert str(redbook_value) in warning


def test_apply_mismatch_rules_existing_warning_appends_to_it():
    warnings = get_warnings(
        make="Kia", redbook_make="Ford", year=2018, redbook_year=2020, warnings="price: x"
    )
    codes = [warning.partition(":")[0] for warning in warnings.split("; ")]
    assert codes == ["price", "make_mismatch", "year_mismatch"]
