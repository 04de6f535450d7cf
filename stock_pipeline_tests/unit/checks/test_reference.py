import polars as pl

from stock_pipeline.checks.reference import check_keys_in_catalogue, check_reference_integrity
from stock_pipeline.schemas.reference_tables import LEGACY_MAP


def make_key_frame(*keys):
    return pl.DataFrame({"vehicle_key": keys}, {"vehicle_key": pl.String})


def test_check_reference_integrity_valid_table_passes():
    assert check_reference_integrity(LEGACY_MAP, None, []).passed


def test_check_reference_integrity_source_error_fails_as_error():
    result = check_reference_integrity(LEGACY_MAP, "row_count=0", [])
    assert (result.passed, result.is_error) == (False, True)
    assert "row_count=0" in result.message


def test_check_reference_integrity_conflicting_codes_fail_as_warning():
    result = check_reference_integrity(LEGACY_MAP, None, ["TOYO21BB", "FORD22CC"])
    assert (result.passed, result.is_error) == (False, False)
    assert result.metrics == {"conflicting_code_count": 2}


def test_check_keys_in_catalogue_null_key_or_different_case_passes():
    assert check_keys_in_catalogue(
        LEGACY_MAP, make_key_frame("key1", None), make_key_frame("KEY1")
    ).passed


def test_check_keys_in_catalogue_repeated_unknown_key_is_counted_once():
    rows = make_key_frame("KEY1", "KEY2", "KEY2")
    result = check_keys_in_catalogue(LEGACY_MAP, rows, make_key_frame("KEY1"))
    assert (result.passed, result.metrics) == (False, {"unknown_key_count": 1})
