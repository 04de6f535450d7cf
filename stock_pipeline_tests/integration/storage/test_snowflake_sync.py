"""Incremental replication of the lake to Snowflake, and convergence after each kind of fault."""

import itertools
import shutil
from datetime import UTC, date, datetime, timedelta

import pytest
import time_machine
from snowflake.connector.errors import OperationalError

from stock_pipeline.errors import StorageError
from stock_pipeline.schemas.published_tables import PUBLISHED_TABLES, STOCK_EVENTS, STOCK_INT
from stock_pipeline.schemas.reference_tables import VEHICLES
from stock_pipeline.schemas.views import VIEW_TABLES
from stock_pipeline.storage.warehouse import snowflake_staging
from stock_pipeline_tests.support.harness import COROLLA, REFERENCE_CSV
from stock_pipeline_tests.support.snowflake_replica import read_lake_tables

TODAY = date(2027, 2, 1)
ALL_TABLES = (*PUBLISHED_TABLES, *VIEW_TABLES)
MAX_STATEMENT_COUNT = 20

pytestmark = pytest.mark.usefixtures("replica")  # before `runner` reads the settings


@pytest.fixture(autouse=True)
def clock():
    with time_machine.travel(datetime(2027, 2, 1, 1, tzinfo=UTC)) as traveller:
        yield traveller


@pytest.fixture
def publish_price(pipeline, runner):
    """Return a function that commits a dealer's file: A at `price`, B, and a rejected row."""

    def publish_listing(price, dealer="D1", provider="dms", name=None):
        rows = f"{dealer},A,{COROLLA},{price}\n{dealer},B,{COROLLA},9000\n{dealer},C,GONE0001,900\n"
        feed = f"dealer_id,stock_no,redbook_code,price\n{rows}"
        pipeline.deliver_file(feed, name or f"{dealer}.csv", provider)
        runner.publish_provider(provider)

    return publish_listing


def assert_converged(replica, runner, tables=PUBLISHED_TABLES):
    assert replica.read_tables(tables) == read_lake_tables(runner.lake, tables)


def read_prices(replica):
    return dict(replica.run_query("select provider, price from stock_int where stock_no = 'A'"))


def fail_statement(replica, prefix):
    def raise_error(statement):
        if statement.startswith(prefix):
            raise OperationalError("The connection was lost.")

    replica.before_statement = raise_error


def test_sync_one_changed_price_writes_one_event_and_one_dealer_in_20_statements(
    runner, replica, publish_price
):
    publish_price(10_000, "D1", name="D1_20270131.csv")
    publish_price(10_000, "D2")
    runner.sync_provider(replica.connect)
    # A row that the sync writes again loses this marker.
    marked_columns = {
        "stock_int": "extra",
        "stock_rejected": "extra",
        "stock_dealers": "status",
        "stock_events": "cause",
    }
    for table, column in marked_columns.items():
        replica.run_query(f"update {table} set {column} = 'marker'")
    replica.statements.clear()

    publish_price(11_000, "D1", name="D1_20270201.csv")
    runner.sync_provider(replica.connect)

    assert len(replica.statements) <= MAX_STATEMENT_COUNT
    for table, column in marked_columns.items():
        query = f"select distinct dealer_id from {table} where {column} is distinct from 'marker'"
        assert replica.run_query(query) == [("D1",)]
    assert replica.run_query(
        "select event_number, event, stock_no, changed_columns, previous_price, price "
        "from stock_events where cause is null"
    ) == [(5, "updated", "A", "price", 10_000, 11_000)]


def test_sync_after_commits_and_recorded_days_equals_embedded_tables_and_views(
    pipeline, runner, replica, publish_price, clock
):
    publish_price(10_000)
    runner.sync_provider(replica.connect)
    clock.shift(timedelta(days=1))
    publish_price(11_000)
    publish_price(12_000, "D2")
    runner.record_days(TODAY)
    runner.sync_provider(replica.connect)
    clock.shift(timedelta(days=1))
    pipeline.deliver_file("dealer_id,stock_no,redbook_code\n", "D2.csv")
    runner.publish_provider()
    runner.record_days(TODAY + timedelta(days=1), TODAY + timedelta(days=2))
    runner.sync_provider(replica.connect)

    assert_converged(replica, runner, ALL_TABLES)
    query = "select event, count(*) from stock_changes group by event order by event"
    assert replica.run_query(query) == [("delisted", 2), ("listed", 4), ("repriced", 1)]


def test_sync_new_catalogue_column_reaches_tables_and_history_view(
    pipeline, runner, replica, publish_price
):
    publish_price(10_000)
    runner.sync_provider(replica.connect)
    vehicles = REFERENCE_CSV["redbook_vehicles"].replace("Body Type", "Shape")
    pipeline.write_reference("redbook_vehicles", vehicles)
    runner.refresh_references([VEHICLES])
    runner.publish_provider()
    runner.sync_provider(replica.connect)

    assert_converged(replica, runner, ALL_TABLES)
    assert replica.run_query(
        "select redbook_body_type, redbook_shape from stock_history where stock_no = 'A' "
        "order by event_number"
    ) == [("Hatch", None), (None, "Hatch")]


def test_sync_rejected_rows_without_dealer_are_inserted_and_deleted(
    pipeline, runner, replica, publish_price
):
    publish_price(10_000)
    runner.sync_provider(replica.connect)
    feed = f"dealer_id,stock_no,redbook_code\nD2,A,{COROLLA}\n"
    for invalid_rows, expected_count in [(",,GONE0001\n,,,,surplus\n", 3), ("", 1)]:
        pipeline.deliver_file(feed + invalid_rows, "group.csv")
        runner.publish_provider()
        runner.sync_provider(replica.connect)
        assert_converged(replica, runner)
        assert replica.run_query("select count(*) from stock_rejected") == [(expected_count,)]


def test_sync_reader_between_statements_sees_old_or_new_commit(runner, replica, publish_price):
    def read_summary(_=None):
        summaries.append(
            replica.run_query(
                "select (select sum(price) from stock_int), (select count(*) from stock_events), "
                "(select count(*) from stock_rejected), (select count(*) from feed_files)"
            )[0]
        )

    publish_price(10_000)
    runner.sync_provider(replica.connect)
    publish_price(11_000)
    publish_price(1_000, "D2")
    summaries, replica.before_statement = [], read_summary
    runner.sync_provider(replica.connect)
    read_summary()
    assert [key for key, _ in itertools.groupby(summaries)] == [
        (19_000, 2, 1, 1),
        (30_000, 5, 2, 3),
    ]


@pytest.mark.parametrize("outage_days", [1, 10], ids=["within_change_log", "beyond_change_log"])
def test_sync_after_outage_converges_with_history(
    runner, replica, publish_price, clock, outage_days
):
    publish_price(10_000)
    runner.sync_provider(replica.connect)
    fail_statement(replica, "USE")
    for price in (11_000, 12_000):
        publish_price(price)
        with pytest.raises(StorageError):
            runner.sync_provider(replica.connect)
    clock.shift(timedelta(days=outage_days))
    runner.record_days(TODAY)
    publish_price(13_000)
    replica.before_statement = lambda _: None
    runner.sync_provider(replica.connect)
    assert_converged(replica, runner)
    assert replica.run_query("select count(*) from stock_daily") == [(3,)]


def test_sync_failure_in_each_phase_is_atomic_and_leaves_no_staging_table(
    runner, replica, publish_price
):
    publish_price(10_000)
    runner.sync_provider(replica.connect)
    table_names, tables = replica.list_table_names(), (STOCK_INT, STOCK_EVENTS)
    initial_tables = replica.read_tables(tables)
    publish_price(11_000)
    for prefix in ("PUT", "COPY", "UPDATE", 'INSERT INTO "STOCK_EVENTS"', "COMMIT"):
        fail_statement(replica, prefix)
        with pytest.raises(StorageError):
            runner.sync_provider(replica.connect)
        assert replica.read_tables(tables) == initial_tables
    replica.before_statement = lambda _: None
    runner.sync_provider(replica.connect)
    assert_converged(replica, runner)
    assert replica.list_table_names() == table_names


def test_sync_commit_of_another_session_after_position_was_read_appends_events_once(
    runner, replica, publish_price
):
    def commit_other_session(statement):
        if statement == "BEGIN":
            replica.run_query("update stock_sync_positions set commit_id = 'other'")

    publish_price(10_000)
    runner.sync_provider(replica.connect)
    publish_price(11_000)
    replica.before_statement = commit_other_session
    with pytest.raises(StorageError):
        runner.sync_provider(replica.connect)
    assert replica.run_query("select count(*) from stock_events") == [(2,)]


def test_sync_incomplete_copy_raises_and_writes_no_row(runner, replica, publish_price, monkeypatch):
    def remove_staged_files(statement):
        if statement.startswith("COPY"):
            monkeypatch.setattr(replica, "before_statement", lambda _: None)
            stage = statement.split()[4]
            replica.run_query(statement.replace(f"FROM {stage}", f"FROM {stage}/0.parquet"))

    monkeypatch.setattr(snowflake_staging, "_ROWS_PER_FILE", 4)
    publish_price(10_000)
    replica.before_statement = remove_staged_files
    with pytest.raises(StorageError):
        runner.sync_provider(replica.connect)
    assert read_prices(replica) == {}
    runner.sync_provider(replica.connect)
    assert_converged(replica, runner)


@pytest.mark.parametrize("loss", ["new_schema", "dropped_table"])
def test_sync_empty_schema_or_dropped_table_reloads_every_provider_with_history(
    pipeline, runner, replica, publish_price, clock, loss
):
    for provider in ("dms", "other"):
        publish_price(10_000, provider=provider)
        runner.sync_provider(replica.connect, provider)
    clock.shift(timedelta(days=1))
    runner.record_days(TODAY)
    if loss == "new_schema":
        replica.run_query("create schema moved")
        replica.run_query("use schema moved")
        pipeline.update_settings("warehouse", schema="moved")
        runner.settings = pipeline.settings
    else:
        replica.run_query("drop table stock_events")
    runner.sync_provider(replica.connect)
    assert_converged(replica, runner)
    assert replica.run_query("select count(*) from stock_daily") == [(6,)]


def test_sync_version_1_schema_is_extended_and_keeps_days_that_lake_lacks(
    runner, replica, publish_price
):
    comment = "comment = 'Made by stock-pipeline.'"
    for statement in [
        f"create table stock_int (provider varchar, stock_no varchar) {comment}",
        f"create table stock_daily (provider varchar, day date) {comment}",
        f"create table load_0123456789ab_0 (provider varchar) {comment}",
        "create table load_0123456789ab_1 (provider varchar)",
        "create view stock_changes as select day from stock_daily",
        "insert into stock_int values ('dms', 'OLD'), ('other', 'KEPT')",
        "insert into stock_daily values ('dms', '2026-01-01')",
    ]:
        replica.run_query(statement)
    publish_price(10_000)
    runner.sync_provider(replica.connect)
    query = "select stock_no, listing_id is null from stock_int order by stock_no"
    assert replica.run_query(query) == [("A", False), ("B", False), ("KEPT", True)]
    assert replica.run_query("select day, price from stock_changes") == [(date(2026, 1, 1), None)]
    staging_names = [name for name in replica.list_table_names() if name.startswith("LOAD_")]
    assert staging_names == ["LOAD_0123456789AB_1"]  # which has another owner


def test_sync_restored_lake_with_reused_event_numbers_reloads_provider(
    pipeline, runner, replica, publish_price, clock, tmp_path
):
    lake_path = pipeline.settings.data_directory / "lake"
    publish_price(10_000)
    backup = lake_path.copy(tmp_path / "backup")
    publish_price(11_000)
    clock.shift(timedelta(days=1))
    runner.record_days(TODAY)
    runner.sync_provider(replica.connect)
    shutil.rmtree(lake_path)
    backup.move(lake_path)

    publish_price(12_000)
    runner.sync_provider(replica.connect)
    assert_converged(replica, runner)
    assert replica.run_query("select price from stock_events where event_number > 2") == [(12_000,)]


def test_sync_within_min_interval_is_deferred_and_then_batches_every_provider(
    pipeline, runner, replica, publish_price, clock
):
    pipeline.update_settings("warehouse", min_sync_interval_seconds=600)
    runner.settings = pipeline.settings
    publish_price(10_000)
    runner.sync_provider(replica.connect)
    replica.statements.clear()
    for price, provider in [(11_000, "dms"), (12_000, "dms"), (13_000, "other")]:
        publish_price(price, provider=provider)
        runner.sync_provider(replica.connect, provider)
    assert replica.statements == []

    clock.shift(600)
    runner.sync_provider(replica.connect)
    assert replica.statements.count("COMMIT") == 2
    assert read_prices(replica) == {"dms": 12_000, "other": 13_000}
    assert_converged(replica, runner)
