"""Upgrade a home that the last release of format version 1 wrote.

`format_version_1/generate_archive.py` defines its content. A stock number names its scenario.
"""

import json
import signal
from collections import Counter
from contextlib import ExitStack
from datetime import date, datetime, timedelta

import polars as pl
import pytest
import sqlalchemy as sa
import time_machine
from python_calamine import CalamineWorkbook

from stock_pipeline.alerts.notifier import Notifier
from stock_pipeline.cli.commands.explain import print_explanation
from stock_pipeline.cli.commands.report import write_report
from stock_pipeline.diagnostics.changes import read_events
from stock_pipeline.diagnostics.search import find_listings
from stock_pipeline.errors import FormatVersionError
from stock_pipeline.reporting.reader import read_report_data
from stock_pipeline.scheduling.run_spec import RunSpec
from stock_pipeline.scheduling.sensor_cursor import SensorCursor
from stock_pipeline.schemas.datasets import PUBLISHED_DATASET
from stock_pipeline.schemas.published_tables import MONITORING
from stock_pipeline.storage.lake import manifest
from stock_pipeline.storage.state import database
from stock_pipeline.storage.state.releases import record_release
from stock_pipeline_tests.e2e.format_version_1 import child_process
from stock_pipeline_tests.e2e.format_version_1.archive import (
    LEASED_VIN,
    PROVIDERS,
    ReleasedArchive,
    connect_to_state,
    format_columns,
    move_lake_to_s3,
    move_state_to_postgresql,
    read_state_rows,
    reject_held_listing,
    to_current_names,
)
from stock_pipeline_tests.support.harness import COROLLA, RANGER, get_failed_checks, make_feed_csv

# A run generates the message in `detail` again, which can change `published_at`.
REWRITTEN_COLUMNS = ("published_at", "detail")
CHILD_TIMEOUT_SECONDS = 120


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return ReleasedArchive(tmp_path_factory.mktemp("format_version_1"))


@pytest.fixture
def home(archive, pipeline, webhook):
    """Return a harness on a copy of the version 1 home, with the clock at its last activity."""
    archive.restore_home(pipeline, webhook)
    with time_machine.travel(archive.created_at):
        yield pipeline


@pytest.fixture(params=["sqlite", "postgresql"])
def any_state(request, home, backends):
    if request.param == "postgresql":
        move_state_to_postgresql(home, backends)
    return home


@pytest.fixture(params=["local", "s3"])
def any_lake(request, home, backends):
    if request.param == "s3":
        move_lake_to_s3(home, backends)
    return home


@pytest.fixture(params=["sqlite-local", "postgresql-s3"])
def any_storage(request, home, backends):
    if request.param == "postgresql-s3":
        move_state_to_postgresql(home, backends)
        move_lake_to_s3(home, backends)
    return home


def run_providers(pipeline, providers=PROVIDERS):
    """Run `providers` without refreshing the reference tables, which so stay in version 1."""
    for provider in providers:
        assert pipeline.execute_provider_job(provider).errors == []


def assert_tables_match(pipeline, archive, ignored_columns=()):
    """Compare each table and view with the release's result, on the columns that it had."""
    for name, frame in archive.tables.items():
        expected = frame.drop(ignored_columns, strict=False)
        rows = pipeline.run_query(f"select {format_columns(expected)} from {name}")
        assert rows, name
        assert Counter(rows) == Counter(expected.rows()), name


def assert_state_matches(pipeline, expected_rows):
    """Compare the state with `expected_rows`, on the tables and columns that those have."""
    actual_rows = read_state_rows(pipeline)
    for name, expected in expected_rows.items():
        assert expected, name
        actual = [{column: row[column] for column in expected[0]} for row in actual_rows[name]]
        assert sorted(actual, key=repr) == sorted(expected, key=repr), name


def select_permanent_rows(version_1_rows):
    """Return the state rows that a run without new input must not change, by current name."""
    rows = to_current_names(version_1_rows)
    # A file's version includes its ctime, which extracting the archive changes.
    rows["received_files"] = [
        {column: value for column, value in row.items() if column != "version"}
        for row in rows["received_files"]
    ]
    transient_tables = {"active_alerts", "lookup_leases", "run_leases"}
    return {name: rows[name] for name in rows.keys() - transient_tables}


def migrate_state(pipeline):
    with pipeline.open_state():
        pass


def send_notifications(pipeline):
    with pipeline.open_state() as state:
        assert Notifier(state, pipeline.settings.alerts).send_pending_notifications() == []


def read_manifest_formats(pipeline, directories):
    store = pipeline.lake.store
    documents = {name: store.read_object(f"{name}/manifest.json") for name in directories}
    return {name: json.loads(document)["format"] for name, document in documents.items()}


def read_log_and_identities(pipeline):
    return [
        pipeline.run_query("select columns(*)::text from stock_events order by all"),
        pipeline.run_query(
            "select listing_id, stock_no, first_seen_at::text, updated_at::text, held_since::text "
            "from stock_int order by all"
        ),
    ]


def assert_process_is_killed(process):
    with process:
        _, stderr = process.communicate(timeout=CHILD_TIMEOUT_SECONDS)
    assert process.returncode == -signal.SIGKILL, stderr


def test_query_before_first_run_returns_released_rows(any_lake, archive):
    assert_tables_match(any_lake, archive)


def test_query_before_first_run_has_null_attribute_columns(home):
    for name in ("stock_int", "stock_rejected", "stock_events"):
        query = f"select distinct registration, drive_away_price, doors from {name}"
        assert home.run_query(query) == [(None, None, None)], name


def test_event_log_before_first_run_lists_each_published_listing_once(home, archive):
    events = home.run_query(
        "select event, provider, listing_id, stock_no, price from stock_events order by all"
    )
    assert events == home.run_query(
        "select 'listed', provider, listing_id, stock_no, price from stock_int order by all"
    )
    assert len({row[2] for row in events}) == archive.tables["stock_int"].height
    for provider in PROVIDERS:
        numbers = home.run_query(
            f"select event_number from stock_events where provider = '{provider}'"
        )
        count = archive.tables["stock_int"].filter(provider=provider).height
        assert numbers == [(number,) for number in range(1, count + 1)]


def test_first_seen_at_version_1_listing_is_start_of_first_day_in_stock_daily(home):
    times = dict(home.run_query("select stock_no, epoch(first_seen_at) from stock_int"))
    for stock_no, day in {"REPRICED": 7, "HELD7": 7, "SECONDDAY": 8, "THIRDDAY": 9}.items():
        expected = datetime(2026, 12, day, tzinfo=home.settings.timezone)
        assert times[stock_no] == expected.timestamp(), stock_no


def test_state_migration_version_1_database_keeps_every_row(any_state):
    expected_rows = to_current_names(read_state_rows(any_state))
    migrate_state(any_state)
    assert_state_matches(any_state, expected_rows)


def test_state_migration_new_postgresql_database_receives_every_sqlite_row(home, backends):
    expected_rows = to_current_names(read_state_rows(home))
    backends.use_postgresql_state()
    migrate_state(home)
    assert_state_matches(home, expected_rows)


def test_first_run_no_new_input_keeps_rows_and_repeats_no_request_or_alert(
    any_storage, archive, autograb, webhook
):
    expected_rows = select_permanent_rows(read_state_rows(any_storage))
    expected_log, cursor = read_log_and_identities(any_storage), {}
    assert list(read_events(any_storage.lake, cursor))
    run_providers(any_storage)
    send_notifications(any_storage)
    assert read_log_and_identities(any_storage) == expected_log
    assert list(read_events(any_storage.lake, cursor)) == []
    assert_tables_match(any_storage, archive, REWRITTEN_COLUMNS)
    assert_state_matches(any_storage, expected_rows)
    assert autograb.requested_codes == []
    assert webhook.messages == []


def test_first_run_of_every_job_writes_current_manifests_with_same_rows(home, archive):
    lake_path = home.path / ".stock/lake"
    directories = [str(p.parent.relative_to(lake_path)) for p in lake_path.rglob("manifest.json")]
    assert set(read_manifest_formats(home, directories).values()) == {1}

    assert home.execute_reference_job().errors == []
    run_providers(home)
    last_day = archive.tables["stock_daily"]["day"].max()
    history_spec = RunSpec.from_day_range(last_day, last_day, overwrite=True)
    assert home.execute_spec(history_spec).errors == []

    expected_formats = dict.fromkeys(directories, manifest.FORMAT_VERSION)
    assert read_manifest_formats(home, directories) == expected_formats
    assert_tables_match(home, archive, REWRITTEN_COLUMNS)


def test_first_run_new_files_update_version_1_listings(home, autograb):
    expected_outcomes = home.get_outcomes() | {"LEASED": RANGER, "REPLACEMENT": COROLLA}
    del expected_outcomes["RELEASED0"]
    autograb.stub_vin(LEASED_VIN, RANGER)
    home.deliver_file(make_feed_csv(["REPLACEMENT"], dealer="D3"), "D3_20261210.csv")
    home.deliver_file(f"dealer_id,stock_no,vin\nD4,LEASED,{LEASED_VIN}\n", "D4_20261210.csv")
    run_providers(home, ["dms"])
    assert home.get_outcomes() == expected_outcomes
    assert autograb.requested_codes == [LEASED_VIN]
    # One monthly part now has a row that each format version delisted.
    for stock_no in ("DELISTED", "RELEASED0"):
        (match,) = find_listings(home.lake, stock_no, None)
        assert match.row["delisted_at"] is not None


def test_first_run_version_1_hold_continues_until_original_deadline(home):
    reject_held_listing(home, "HELD7")
    held_query = "select stock_no from stock_int where held_since is not null order by all"
    expected_rows = [(f"HELD{index}",) for index in range(1, 7)]
    home.deliver_file(make_feed_csv(["HELD0"], dealer="D2"), "D2_20261210.csv")
    checks = get_failed_checks(home.execute_provider_job())
    assert checks["held_removals"].affected_ids == ["D2"]
    assert home.run_query(held_query) == expected_rows
    assert "HELD7" not in home.get_outcomes()  # only a published row can be held

    with time_machine.travel(timedelta(hours=home.settings.feeds.hold_hours - 23)):
        run_providers(home, ["dms"])
    delisted_query = "select stock_no from stock_events where event = 'delisted' order by all"
    assert home.run_query(delisted_query) == expected_rows


def test_first_run_truncated_file_is_audited_against_version_1_listings(home):
    home.deliver_file(make_feed_csv(["REPRICED"]), "D1_20261210.csv")
    checks = get_failed_checks(home.execute_provider_job())
    assert sorted(checks["held_removals"].affected_ids) == ["D1", "D2"]
    assert home.run_query("select stock_no from stock_events where event = 'delisted'") == []


def test_stock_changes_first_logged_day_continues_version_1_days(home):
    feed = f"dealer_id,stock_no,redbook_code,drive away price\nD3,RELEASED0,{COROLLA},19000\n"
    home.deliver_file(feed, "D3_20261210.csv")
    run_providers(home, ["dms"])
    day = date(2026, 12, 10)
    assert home.execute_spec(RunSpec.from_day_range(day, day)).errors == []
    assert home.run_query("select price_type from stock_daily where price = 19000") == [
        ("drive_away",)
    ]
    assert home.run_query(
        f"select event, stock_no, previous_price from stock_changes where day = '{day}'"
    ) == [("repriced", "RELEASED0", 20000)]


def test_hold_release_version_1_hold_delists_rows_and_clears_alert(any_state, archive, webhook):
    held_rows = archive.tables["stock_int"].filter(pl.col("held_since").is_not_null())
    stock_numbers_before = set(any_state.get_outcomes())
    with any_state.open_state() as state:
        record_release(state, "dms", "D2")
    run_providers(any_state, ["dms"])
    send_notifications(any_state)
    assert held_rows.height == 7
    assert stock_numbers_before - set(any_state.get_outcomes()) == set(held_rows["stock_no"])
    (message,) = webhook.messages
    assert message["type"] == "success"
    assert "held_removals" in message["title"]


def test_explain_before_first_run_finds_malformed_delisted_and_expired_rows(any_lake, capsys):
    (malformed,) = find_listings(any_lake.lake, "MALFORMED", None)
    assert malformed.row["raw_text"] == f"D1,MALFORMED,{COROLLA},,21000,surplus: cell,surplus"
    for stock_no, delisted_on, is_expired in [
        ("DELISTED", date(2026, 12, 8), False),
        ("EXPIRED", date(2026, 12, 7), True),
    ]:
        (match,) = find_listings(any_lake.lake, stock_no, None)
        files = match.listings.read_part("files").filter(file_id=match.row["file_id"])
        assert match.row["delisted_at"].date() == delisted_on
        assert files["is_expired"].to_list() == [is_expired]

    for search_term, expected_value in {
        "MALFORMED": "row_malformed",
        "DELISTED": "D1_20261208.csv",  # the first file that omitted it
        "EXPIRED": "D9_20261102.csv",
    }.items():
        print_explanation(any_lake.settings, search_term, None)
        assert expected_value in capsys.readouterr().out


def test_report_before_first_run_contains_released_rejections(any_lake, archive, tmp_path):
    data = read_report_data(any_lake.settings, any_lake.lake, None, None)
    assert sorted(data.rejected["reason"]) == sorted(archive.tables["stock_rejected"]["reason"])
    assert data.totals.listing_count == archive.tables["stock_int"].height + 1
    assert data.totals.unresolved_count == 1
    assert read_report_data(any_lake.settings, any_lake.lake, "dms", "d1").scope == "D1"

    for name in ("report.html", "report.xlsx"):
        write_report(any_lake.settings, None, None, tmp_path / name)
    assert "vin_not_found" in (tmp_path / "report.html").read_text()
    workbook = CalamineWorkbook.from_path(tmp_path / "report.xlsx")
    sheets = (
        workbook.get_sheet_by_name(name, load_merged_cells=False) for name in workbook.sheet_names
    )
    assert any("VINUNKNOWN" in row for sheet in sheets for row in sheet.to_python())


def test_sensor_cursor_version_1_json_keeps_backoff(home, archive):
    stored, limits = json.loads(archive.sensor_cursor), home.settings.limits
    input_digest, attempt_count, requested_at = stored["requested"]["dms"]
    retry_at = requested_at + limits.compute_retry_seconds(attempt_count)
    cursor = SensorCursor.from_json(archive.sensor_cursor)
    assert cursor.last_tick_at == stored["last_tick"]
    assert cursor.last_listing_at == stored["last_listing"]
    assert cursor.record_request("dms", input_digest, limits, retry_at - 1) is None
    assert cursor.record_request("dms", input_digest, limits, retry_at + 1).attempt_count == 3


def test_first_run_version_1_snowflake_schema_keeps_rows(home, archive, backends):
    archive.restore_snowflake_schema(home, backends)
    # Version 1 could leave days in Snowflake that the lake lacks, after a move to a new lake.
    day_tables = ("stock_daily", "autograb_usage", MONITORING.name)
    for name in day_tables:
        home.run_query(f"insert into {name} (day, provider) values ('2025-03-01', 'dms')")
    run_providers(home)
    for name in day_tables:
        deleted = home.run_query(f"delete from {name} where day = '2025-03-01'")
        assert deleted == [(1,)], name
    assert_tables_match(home, archive, REWRITTEN_COLUMNS)
    listing_ids = home.run_query("select listing_id from stock_int order by 1")
    assert len(set(listing_ids)) == archive.tables["stock_int"].height
    assert home.run_query("select listing_id from stock_history order by 1") == listing_ids


def test_state_migration_killed_midway_rolls_back_and_succeeds_later(any_state):
    version_1_rows = read_state_rows(any_state)
    assert_process_is_killed(
        child_process.start_child_process(any_state, child_process.kill_during_state_migration)
    )
    assert read_state_rows(any_state) == version_1_rows
    migrate_state(any_state)
    assert_state_matches(any_state, to_current_names(version_1_rows))


@pytest.mark.parametrize("dataset_name", ["stock_listings", "enriched_with_vin", "published"])
def test_first_run_killed_before_commit_loses_nothing(home, archive, autograb, dataset_name):
    expected_rows = select_permanent_rows(read_state_rows(home))
    arguments = f"{dataset_name}/dms/manifest.json", str(archive.created_at)
    assert_process_is_killed(
        child_process.start_child_process(home, child_process.kill_before_lake_write, *arguments)
    )
    assert_tables_match(home, archive)

    run_providers(home, ["dms"])
    assert_tables_match(home, archive, REWRITTEN_COLUMNS)
    assert_state_matches(home, expected_rows)
    assert len(find_listings(home.lake, "DELISTED", None)) == 1
    assert autograb.requested_codes == []


def test_state_migration_concurrent_processes_all_succeed(any_state):
    expected_rows = to_current_names(read_state_rows(any_state))
    arguments = any_state, child_process.explain_after_barrier, "VINUNKNOWN"
    with ExitStack() as stack:
        processes = [
            stack.enter_context(child_process.start_child_process(*arguments)) for _ in range(3)
        ]
        for process in processes:
            assert process.stdout.readline(), process.stderr.read()
        for process in processes:
            process.stdin.close()
        for process in processes:
            assert process.wait(CHILD_TIMEOUT_SECONDS) == 0, process.stderr.read()
            assert "404" in process.stdout.read()  # the status of the cached response
    assert_state_matches(any_state, expected_rows)


def test_open_state_later_format_version_raises_with_both_versions(any_state):
    later_version = database.FORMAT_VERSION + 1
    with connect_to_state(any_state) as connection:
        statement = f"UPDATE {database.VERSION_TABLE} SET version_num = '{later_version:04}'"
        connection.execute(sa.text(statement))
    with pytest.raises(FormatVersionError) as raised:
        migrate_state(any_state)
    assert raised.value.found_version == later_version
    assert raised.value.supported_version == database.FORMAT_VERSION


def test_read_dataset_later_format_version_raises_with_both_versions(any_lake):
    later_version = manifest.FORMAT_VERSION + 1
    document = json.dumps({"format": later_version}).encode()
    any_lake.lake.store.write_object("published/dms/manifest.json", document)
    with pytest.raises(FormatVersionError) as raised:
        any_lake.lake.read_dataset(PUBLISHED_DATASET, "dms")
    assert raised.value.found_version == later_version
    assert raised.value.supported_version == manifest.FORMAT_VERSION
