"""Loading the reference tables, and the effect of their changes on published stock."""

import io

import polars as pl
import pytest

from stock_pipeline.demo.catalogue import encrypt_key
from stock_pipeline.scheduling.staleness import StaleCause
from stock_pipeline.schemas.datasets import REFERENCE_DATASETS
from stock_pipeline.schemas.reference_tables import CIPHER_KEYS, LEGACY_MAP, VEHICLES
from stock_pipeline_tests.support.harness import (
    COROLLA,
    HILUX,
    NEW_CIPHER_KEY,
    OLD_CIPHER_KEY,
    RANGER,
    REFERENCE_CSV,
    get_failed_checks,
    make_feed_csv,
)
from stock_pipeline_tests.support.scripted_autograb import make_vin

ENCRYPTED_FEED = make_feed_csv("A", encrypt_key(COROLLA, OLD_CIPHER_KEY))
SHRUNKEN_CATALOGUE = f"vehicle_key,make,model,year\n{RANGER},Ford,Ranger,2022\n"


def append_reference_row(pipeline, table, row):
    pipeline.write_reference(table.name, f"{REFERENCE_CSV[table.name]}{row}\n")


def get_source_version(pipeline, table):
    return pipeline.lake.read_dataset(REFERENCE_DATASETS[table]).metadata.source_version


def test_legacy_map_new_row_resolves_listing_without_new_file_or_request(pipeline, autograb):
    autograb.stub_vin(make_vin(1), "FORD22CC")
    pipeline.run_provider(f"stock_no,vin\nA,{make_vin(1)}\n")
    assert pipeline.get_outcomes() == {"A": "legacy_key_unmapped"}
    append_reference_row(pipeline, LEGACY_MAP, f"ford22cc,{RANGER}")
    pipeline.execute_reference_job()
    assert pipeline.get_stale_status().causes == [StaleCause.REFERENCE_CHANGED]
    pipeline.run_provider()
    assert pipeline.get_outcomes() == {"A": RANGER}
    assert autograb.requested_codes == [make_vin(1)]


def test_cipher_keys_rewritten_with_same_rows_leave_provider_fresh_and_decrypt(pipeline):
    pipeline.run_provider(ENCRYPTED_FEED)
    source_version = get_source_version(pipeline, CIPHER_KEYS)
    content = REFERENCE_CSV[CIPHER_KEYS.name].replace("\n", "\r\n")
    pipeline.write_reference(CIPHER_KEYS.name, content)
    summary = pipeline.execute_reference_job()
    assert (summary.errors, summary.failed_checks) == ([], [])
    assert get_source_version(pipeline, CIPHER_KEYS) != source_version
    assert pipeline.get_stale_status() is None
    pipeline.run_provider(make_feed_csv("B", encrypt_key(HILUX, NEW_CIPHER_KEY)))
    assert pipeline.get_outcomes() == {"B": HILUX}


def test_cipher_keys_missing_key_fails_check_until_it_is_added(pipeline):
    summary = pipeline.run_provider(make_feed_csv("A", encrypt_key(COROLLA, "January$")))
    check = get_failed_checks(summary)["failed_decryption"]
    assert check.metrics == {"failed_count": 1}
    assert "2026-12-01" in check.message  # the newest effective_date
    append_reference_row(pipeline, CIPHER_KEYS, "January$,1/1/2027")
    assert get_failed_checks(pipeline.run_provider()) == {}
    assert pipeline.get_outcomes() == {"A": COROLLA}


def test_cipher_keys_after_decryption_are_not_stored_as_plaintext(pipeline):
    pipeline.run_provider(ENCRYPTED_FEED)
    assert pipeline.get_outcomes() == {"A": COROLLA}
    paths = [path for path in pipeline.path.glob(".stock/**/*") if path.is_file()]
    tables = [pl.read_parquet(path).write_json() for path in paths if path.suffix == ".parquet"]
    assert COROLLA in "".join(tables)
    stored_bytes = "".join(tables).encode() + b"".join(path.read_bytes() for path in paths)
    assert OLD_CIPHER_KEY.encode() not in stored_bytes
    assert NEW_CIPHER_KEY.encode() not in stored_bytes


def test_reference_job_missing_table_fails_with_table_name_and_directory(pipeline):
    (pipeline.path / f"reference/{LEGACY_MAP.name}.csv").unlink()
    (error,) = pipeline.execute_reference_job().errors
    assert error.error_type == "PipelineError"
    assert LEGACY_MAP.name in error.message
    assert str(pipeline.path / "reference") in error.message


@pytest.mark.parametrize(
    ("table", "content", "expected_value"),
    [
        pytest.param(VEHICLES, "vehicle_key,make,model,year\n", "no rows", id="no_rows"),
        pytest.param(VEHICLES, SHRUNKEN_CATALOGUE, "row_count=3", id="shrunken"),
        pytest.param(VEHICLES, f"vehicle_key,make\n{RANGER},Ford\n", "model, year", id="columns"),
        pytest.param(
            CIPHER_KEYS, "cipher_key,effective_date\nshort,2027-01-01\n", "row 2", id="key_length"
        ),
        pytest.param(CIPHER_KEYS, "", CIPHER_KEYS.name, id="zero_bytes"),
    ],
)
def test_reference_job_invalid_table_fails_check_and_retains_previous_version(
    pipeline, table, content, expected_value
):
    pipeline.execute_reference_job()
    pipeline.write_reference(table.name, content)
    check = get_failed_checks(pipeline.execute_reference_job())["reference_integrity"]
    assert check.is_error
    assert expected_value in check.message
    pipeline.run_provider(ENCRYPTED_FEED)
    assert pipeline.get_outcomes() == {"A": COROLLA}


def test_reference_job_accept_shrunken_activates_shrunken_table(pipeline):
    pipeline.execute_reference_job()
    pipeline.write_reference(VEHICLES.name, SHRUNKEN_CATALOGUE)
    pipeline.execute_reference_job(accept_shrunken=True)
    pipeline.run_provider(make_feed_csv("A"))
    assert pipeline.get_outcomes() == {"A": "key_not_in_catalogue"}


def test_reference_job_conflicting_code_and_unknown_key_fail_checks(pipeline):
    append_reference_row(pipeline, LEGACY_MAP, "TOYO21BB,AUVGONE1999ZZZZ")
    checks = get_failed_checks(pipeline.execute_reference_job())
    assert checks["reference_integrity"].metrics == {"conflicting_code_count": 1}
    assert "TOYO21BB" in checks["reference_integrity"].message
    assert "AUVGONE1999ZZZZ" in checks["keys_in_catalogue"].message


def test_catalogue_parquet_with_duplicate_key_publishes_one_row_with_its_columns(pipeline):
    (pipeline.path / f"reference/{VEHICLES.name}.csv").unlink()
    row = {"VEHICLE_KEY": HILUX, "MAKE": "Toyota", "MODEL": "HiLux", "YEAR": 2021, "SEATS": 5}
    pl.DataFrame([row, row]).write_parquet(buffer := io.BytesIO())
    pipeline.write_file(f"reference/{VEHICLES.name}.parquet", buffer.getvalue())
    pipeline.run_provider(make_feed_csv("A", "TOYO21BB"))
    rows = pipeline.run_query("select redbook_model, redbook_year, redbook_seats from stock_int")
    assert rows == [("HiLux", 2021, "5")]


def test_mock_mappings_setting_replaces_cipher_and_warns(pipeline):
    mock_key = "X" * 16
    pipeline.write_file("mock.csv", f"encrypted_key,decrypted_key\n{mock_key},TOYO21BB\n")
    pipeline.update_settings("decrypt", mock_mappings="mock.csv")
    summary = pipeline.run_provider(
        f"stock_no,redbook\nA,{mock_key}\nB,{encrypt_key(COROLLA, NEW_CIPHER_KEY)}\n"
    )
    assert pipeline.get_outcomes() == {"A": HILUX, "B": "decrypt_failed"}
    (warning,) = summary.warnings
    assert "decrypt.mock_mappings=mock.csv" in warning
