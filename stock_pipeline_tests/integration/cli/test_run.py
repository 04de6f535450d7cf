import re

import pytest

from stock_pipeline.cli.output import ExitCode
from stock_pipeline.scheduling.staleness import StaleCause
from stock_pipeline_tests.support.harness import COROLLA, make_feed_csv
from stock_pipeline_tests.support.scripted_autograb import make_vin

USAGE_EXIT_CODE = 2


def parse_table_row(output, provider):
    """Return the cells of the row of `provider` in the table in `output`, by column title."""
    rows = [re.split(r"\s{2,}", line.strip()) for line in output.splitlines()]
    header, values = (next(row for row in rows if row[0] == key) for key in ("provider", provider))
    return dict(zip(header, values, strict=True))


def test_run_stale_provider_prints_progress_and_each_count_in_its_own_column(pipeline):
    rows = [f"{COROLLA},,"] * 4 + [f",{make_vin(1)},"] * 3 + [f"{COROLLA},,Sold"] * 2
    pipeline.deliver_file(
        "id,redbook,vin,status\n" + "".join(f"A{index},{row}\n" for index, row in enumerate(rows))
    )
    result = pipeline.run_command("run")
    assert result.returncode == ExitCode.SUCCESS
    assert "[1/1] dms" in result.stderr
    assert "stock_listings" not in result.stderr  # step names appear only in a terminal
    assert parse_table_row(result.stdout, "dms") == {
        "provider": "dms",
        "rows in": "9",
        "published": "4",
        "rejected": "3",
        "sold": "2",
        "held": "0",
        "carried": "0",
        "calls": "1",
    }


def test_run_without_stale_provider_prints_one_line_and_publishes_nothing(pipeline):
    pipeline.run_provider(make_feed_csv("A"))
    published_at = pipeline.run_query("select published_at from stock_int")
    result = pipeline.run_command("run")
    assert (result.returncode, result.stdout.count("\n")) == (ExitCode.SUCCESS, 1)
    assert pipeline.run_query("select published_at from stock_int") == published_at


def test_run_refused_file_exits_with_3_and_publishes_other_files(pipeline):
    pipeline.deliver_file(make_feed_csv("A"))
    pipeline.deliver_file(b"\x00\x01\x02", "[bold]photo.dat")
    result = pipeline.run_command("run")
    assert result.returncode == ExitCode.ACTION_REQUIRED
    assert "dms/[bold]photo.dat" in result.stdout
    assert pipeline.get_outcomes() == {"A": COROLLA}


def test_run_missing_reference_table_exits_with_1_and_next_run_recovers(pipeline):
    pipeline.deliver_file(make_feed_csv("A"))
    table_path = pipeline.path / "reference/redbook_vehicles.csv"
    backup_path = table_path.rename(pipeline.path / "backup.csv")
    result = pipeline.run_command("run")
    assert result.returncode == ExitCode.FAILED
    assert "redbook_vehicles" in result.stderr
    assert "Traceback" not in result.stderr
    backup_path.rename(table_path)
    assert pipeline.run_command("run").returncode == ExitCode.SUCCESS
    assert pipeline.get_outcomes() == {"A": COROLLA}


@pytest.mark.parametrize(
    ("arguments", "environment", "expected_value"),
    [
        ([], {"STOCK_LIMITS__OP_TIMEOUT_SECONDS": "soon"}, "STOCK_LIMITS__OP_TIMEOUT_SECONDS"),
        (["--provider", "../dms"], {}, "known_provider"),
    ],
    ids=["setting", "provider"],
)
def test_run_invalid_setting_or_provider_exits_with_2_and_one_line(
    pipeline, arguments, environment, expected_value
):
    pipeline.deliver_file(make_feed_csv("A"), provider="known_provider")
    result = pipeline.run_command("run", *arguments, **environment)
    assert (result.returncode, result.stderr.count("\n")) == (USAGE_EXIT_CODE, 1)
    assert expected_value in result.stderr


def test_run_dry_run_counts_uncached_lookups_and_changes_nothing(pipeline, autograb):
    pipeline.run_provider(f"vin\n{make_vin(1)}\n")
    pipeline.deliver_file(f"vin,agvi\n{make_vin(1)},\n{make_vin(2)},\n{make_vin(3)},77\n")
    result = pipeline.run_command("run", "--dry-run")
    assert parse_table_row(result.stdout, "dms")["lookups"] == "2"
    call_count, follow_up_count = re.findall(r"\d+", result.stdout.splitlines()[-1])
    assert (call_count, follow_up_count) == ("2", "1")
    assert autograb.requested_codes == [make_vin(1)]
    assert pipeline.get_stale_status().causes == [StaleCause.NEW_FILES]


def test_run_backfill_longer_than_one_batch_records_days_until_feed_expires(pipeline):
    pipeline.run_provider(make_feed_csv("A"), "D1_20260601.csv")
    result = pipeline.run_command("run", "--from", "2026-05-31", "--to", "2026-07-10")
    assert result.returncode == ExitCode.SUCCESS
    days = pipeline.run_query("select min(day)::text, count(*) from stock_daily")
    assert days == [("2026-06-01", 30)]


def test_run_backfill_descending_range_exits_with_2(pipeline):
    result = pipeline.run_command("run", "--from", "2026-06-03", "--to", "2026-06-02")
    assert result.returncode == USAGE_EXIT_CODE
    assert "2026-06-03" in result.stderr  # an empty archive has the same exit code
