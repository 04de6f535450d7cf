"""The published tables, the reconciliation, and the checks on the monitoring table."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import pytest
import time_machine

from stock_pipeline.autograb.service import AutograbService
from stock_pipeline.publishing.reconciliation import ReconciliationError
from stock_pipeline.scheduling.staleness import StaleCause
from stock_pipeline.schemas.datasets import LISTINGS_DATASET, REFERENCE_DATASETS, RESOLVED_DATASET
from stock_pipeline.schemas.published_tables import (
    MONITORING,
    PUBLISHED_TABLES,
    STOCK_EVENTS,
    STOCK_INT,
)
from stock_pipeline.schemas.reference_tables import OVERRIDES, VEHICLES
from stock_pipeline.steps.publish_stock import publish_stock
from stock_pipeline_tests.support.harness import COROLLA, get_failed_checks, make_feed_csv


def make_mixed_feed(dealer, resolved_count, unresolved_count):
    stock_numbers = range(resolved_count, resolved_count + unresolved_count)
    _, _, unresolved_rows = make_feed_csv(stock_numbers, "GONE0001", dealer).partition("\n")
    return make_feed_csv(range(resolved_count), dealer=dealer) + unresolved_rows


def get_columns_by_table(pipeline):
    return {
        table.name: [row[0] for row in pipeline.run_query(f"describe {table.name}")]
        for table in PUBLISHED_TABLES
    }


def test_published_tables_before_first_run_have_declared_columns(pipeline):
    assert get_columns_by_table(pipeline) == {table.name: table.names for table in PUBLISHED_TABLES}


def test_published_tables_after_run_add_only_catalogue_columns(pipeline):
    pipeline.run_provider(make_feed_csv("A"))
    expected = {table.name: table.names for table in PUBLISHED_TABLES}
    for table in (STOCK_INT, STOCK_EVENTS):
        expected[table.name] = [*table.names, "redbook_body_type"]
    assert get_columns_by_table(pipeline) == expected


def test_stock_int_resolved_listing_has_source_and_catalogue_values(pipeline):
    pipeline.run_provider(
        f"Report\nYardCode,Stock #,Redbook,Price\nD1,007,{COROLLA.lower()},$9990\n", "a/b.csv"
    )
    assert pipeline.run_query(
        "select provider, feed, source_file, source_row, stock_no, price, redbook_vehicle_key, "
        "redbook_make, redbook_body_type from stock_int"
    ) == [("dms", "a/b", "a/b.csv", 3, "007", 9990, COROLLA, "Toyota", "Hatch")]


def test_publish_stock_lost_row_raises_and_commits_nothing(pipeline):
    pipeline.run_provider(make_feed_csv("AB"))
    lake, settings = pipeline.lake, pipeline.settings
    resolved = lake.require_dataset(RESOLVED_DATASET, "dms")
    with (
        pipeline.open_state() as state,
        pytest.raises(ReconciliationError, match="input_count=2 published_count=1"),
    ):
        publish_stock(
            "dms",
            lake.require_dataset(LISTINGS_DATASET, "dms"),
            replace(resolved, parts={"rows": resolved.rows.filter(stock_no="A")}),
            lake.require_dataset(REFERENCE_DATASETS[VEHICLES]),
            lake.require_dataset(REFERENCE_DATASETS[OVERRIDES]),
            settings,
            lake,
            state,
            AutograbService(state, settings),
        )
    assert sorted(pipeline.get_outcomes()) == ["A", "B"]


def test_monitoring_table_several_runs_retains_last_counts_of_each_local_day(pipeline):
    with time_machine.travel(datetime(2027, 1, 31, 12, tzinfo=UTC)) as clock:  # 23:00 in Sydney
        pipeline.run_provider(make_mixed_feed("D1", 1, 3))
        pipeline.run_provider(make_mixed_feed("D1", 2, 2))
        clock.shift(timedelta(hours=2))
        assert pipeline.get_stale_status().causes == [StaleCause.NEW_DAY]
        pipeline.run_provider(make_mixed_feed("D1", 4, 0))
    assert pipeline.run_query(f"from {MONITORING.name} order by all") == [
        (date(2027, 1, 31), "dms", "D1", "STOCK_FEED", "legacy", 2, 0, 2),
        (date(2027, 1, 31), "dms", "D1", "STOCK_FEED", "standard", 2, 2, 0),
        (date(2027, 2, 1), "dms", "D1", "STOCK_FEED", "standard", 4, 4, 0),
    ]


def test_unresolved_share_check_ignores_invalid_rows_and_does_not_block_publishing(pipeline):
    pipeline.deliver_file(make_mixed_feed("Good", 50, 0) + "Good,,\n" * 40, "good.csv")
    summary = pipeline.run_provider(make_mixed_feed("Bad", 20, 30), "bad.csv")
    check = get_failed_checks(summary)["unresolved_share"]
    assert check.is_error
    assert (check.metrics, check.affected_ids) == ({"unresolved_share": 0.3}, ["Bad"])
    assert "legacy_key_unmapped (30)" in check.message
    assert "no_identifier" not in check.message
    assert pipeline.run_query(
        "select reason, count(*) from (from stock_int union all by name from stock_rejected) "
        "group by reason order by reason"
    ) == [("legacy_key_unmapped", 30), ("no_identifier", 40), (None, 70)]


def test_dealer_share_rise_check_reports_only_dealer_whose_share_rose(pipeline):
    pipeline.deliver_file(make_mixed_feed("Constant", 30, 20), "constant.csv")
    pipeline.run_provider(make_mixed_feed("Rising", 50, 0))
    with time_machine.travel(timedelta(days=1)):
        summary = pipeline.run_provider(make_mixed_feed("Rising", 35, 15))
    assert get_failed_checks(summary)["dealer_share_rise"].affected_ids == ["Rising"]
