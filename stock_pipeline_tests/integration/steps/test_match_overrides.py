"""Overrides that have never matched a listing, and incomplete reference files."""

import sys

import pytest

from stock_pipeline import factories
from stock_pipeline.schemas.datasets import LISTINGS_DATASET, REFERENCE_DATASETS
from stock_pipeline.schemas.reference_tables import CIPHER_KEYS, LEGACY_MAP, OVERRIDES
from stock_pipeline.steps.match_overrides import check_override_matches
from stock_pipeline_tests.support.harness import COROLLA, HILUX, get_failed_checks, make_feed_csv
from stock_pipeline_tests.support.scripted_autograb import make_vin
from stock_pipeline_tests.support.step_runner import StepRunner

HEADER = "vin,provider,dealer_id,stock_no,vehicle_key\n"


@pytest.fixture
def runner(pipeline):
    with pipeline.open_state() as state:
        yield StepRunner(pipeline.settings, state)


def read_reference(runner, table):
    return runner.lake.require_dataset(REFERENCE_DATASETS[table])


def publish_and_check(runner, provider="dms"):
    """Publish `provider`, and return the targets of the overrides that its check reports."""
    runner.publish_provider(provider)
    listings = runner.lake.require_dataset(LISTINGS_DATASET, provider)
    inbox, overrides = factories.create_inbox(runner.settings), read_reference(runner, OVERRIDES)
    result = check_override_matches(provider, listings, overrides, inbox, runner.lake, runner.state)
    return result.affected_ids


def test_run_unmatched_override_warns_with_row_number(pipeline):
    pipeline.write_file("overrides.csv", f"{HEADER},DMS,d1,A,{HILUX}\n,dms,D1,7,{HILUX}\n")
    summary = pipeline.run_provider(make_feed_csv(["A", "007"]))
    check = get_failed_checks(summary)["reference_integrity"]
    assert (check.is_error, check.metrics) == (False, {"unmatched_override_count": 1})
    assert "row 3" in check.message
    assert pipeline.get_outcomes() == {"A": HILUX, "007": COROLLA}


def test_check_override_matches_delisted_vehicles_are_not_reported(pipeline, runner):
    pipeline.write_file("overrides.csv", f"{HEADER},dms,D1,A,{HILUX}\n")
    runner.refresh_references()
    for stock_numbers in ("ABC", "C"):
        pipeline.deliver_file(make_feed_csv(stock_numbers))
        assert publish_and_check(runner) == []
    pipeline.write_file("overrides.csv", f"{HEADER},dms,D1,B,{HILUX}\n,dms,D1,A,{HILUX}\n")
    runner.refresh_references([OVERRIDES])
    assert publish_and_check(runner) == []


def test_check_override_matches_unscoped_overrides_are_reported_by_last_provider(pipeline, runner):
    rows = f"{make_vin(1)},,,,{HILUX}\n{make_vin(2)},,,,{HILUX}\n,typo,D1,A,{HILUX}\n"
    pipeline.write_file("overrides.csv", HEADER + rows)
    pipeline.deliver_file(make_feed_csv("A"))
    pipeline.deliver_file(f"id,vin\nA,{make_vin(1)}\n", provider="other")
    runner.refresh_references()
    assert publish_and_check(runner) == []
    assert publish_and_check(runner, "other") == [
        f"vin={make_vin(2)}",
        "provider=typo, dealer_id=D1, stock_no=A",
    ]
    assert publish_and_check(runner) == []


@pytest.mark.parametrize(
    ("table", "path", "content", "length"),
    [
        (OVERRIDES, "overrides.csv", f"{HEADER},dms,D1,A,{HILUX}\n", -len(HILUX) - 1),
        (OVERRIDES, "overrides.csv", f"{HEADER},dms,D1,A,{HILUX}\n", 0),
        (LEGACY_MAP, None, f"legacy_vehicle_key,vehicle_key\nTOYO21BB,{HILUX}\n", -3),
        (CIPHER_KEYS, None, "cipher_key,effective_date\n12345678,2026-12-15\n", -2),
    ],
    ids=["overrides", "zero_byte_overrides", "legacy_map", "cipher_keys"],
)
def test_load_reference_table_truncated_file_keeps_previous_version(
    pipeline, runner, table, path, content, length
):
    versions = []
    for text in (content, content[:length], content):
        pipeline.write_file(path or f"reference/{table.name}.csv", text)
        runner.refresh_references([table])
        dataset = read_reference(runner, table)
        versions.append((dataset.rows.rows(), dataset.input_versions, bool(dataset.metadata.error)))
    assert [has_error for *_, has_error in versions] == [False, True, False]
    assert versions[0][:2] == versions[1][:2] == versions[2][:2]
    assert "12345678" not in dataset.read_part("source").item()


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux reports open writers.")
def test_load_reference_table_file_with_writer_is_read_after_close(pipeline, runner):
    runner.refresh_references([OVERRIDES])
    with (pipeline.settings.home / "overrides.csv").open("w") as file:
        print(f"{HEADER},dms,D1,A,{HILUX}", file=file, flush=True)
        runner.refresh_references([OVERRIDES])
        assert read_reference(runner, OVERRIDES).rows.height == 0
    runner.refresh_references([OVERRIDES])
    assert read_reference(runner, OVERRIDES).rows.height == 1
