import json
import shutil

import pytest

from stock_pipeline.cli.commands.changes import print_changes
from stock_pipeline.cli.output import ExitCode
from stock_pipeline.errors import UsageError
from stock_pipeline_tests.support.harness import COROLLA, make_feed_csv


@pytest.fixture
def cursor_path(tmp_path):
    return tmp_path / "cursor.json"


@pytest.fixture
def read_changes(pipeline, cursor_path, capsys):
    def get_events(expected_exit_code=ExitCode.SUCCESS):
        capsys.readouterr()
        assert print_changes(pipeline.settings, cursor_path) == expected_exit_code
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return get_events


def select_values(events, *names):
    return [tuple(event[name] for name in names) for event in events]


def test_changes_successive_calls_print_each_event_once(publish, read_changes):
    assert read_changes() == []
    publish(f"id,redbook,price\n007,{COROLLA},9990.55\nB,{COROLLA},5000\n")
    events = read_changes()
    assert select_values(events, "event_number", "event", "stock_no", "price") == [
        (1, "listed", "007", 9990.55),
        (2, "listed", "B", 5000),
    ]
    assert events[0]["event_at"].endswith("+00:00")
    assert read_changes() == []

    publish(f"id,redbook,price\n007,{COROLLA},9000\n")
    publish(make_feed_csv("Z"), provider="other")
    assert select_values(read_changes(), "provider", "event_number", "event", "previous_price") == [
        ("dms", 3, "delisted", None),
        ("dms", 4, "updated", 9990.55),
        ("other", 1, "listed", None),
    ]


@pytest.mark.parametrize(
    "content", [b"", b"{", b"[]", b"\xff", b'{"dms": {"event_number": -1, "commit_id": ""}}']
)
def test_changes_corrupt_cursor_raises_usage_error_and_keeps_file(pipeline, cursor_path, content):
    cursor_path.write_bytes(content)
    with pytest.raises(UsageError):
        print_changes(pipeline.settings, cursor_path)
    assert cursor_path.read_bytes() == content


@pytest.mark.parametrize("name", [".", "missing/cursor.json"])
def test_changes_unusable_cursor_path_raises_usage_error(pipeline, tmp_path, name):
    with pytest.raises(UsageError):
        print_changes(pipeline.settings, tmp_path / name)


def test_changes_restored_lake_returns_3_and_keeps_cursor(
    pipeline, publish, read_changes, cursor_path, tmp_path
):
    lake_path = pipeline.path / ".stock/lake"
    publish(make_feed_csv("A"))
    shutil.copytree(lake_path, tmp_path / "backup")
    publish(make_feed_csv("AB"))
    read_changes()
    expected_cursor = cursor_path.read_bytes()
    shutil.rmtree(lake_path)
    shutil.copytree(tmp_path / "backup", lake_path)
    assert read_changes(ExitCode.ACTION_REQUIRED) == []
    publish(make_feed_csv("ACD"))  # reuses the cursor's event number
    assert read_changes(ExitCode.ACTION_REQUIRED) == []
    assert cursor_path.read_bytes() == expected_cursor


@pytest.mark.parametrize("unbuffered", ["", "1"], ids=["buffered", "unbuffered"])
def test_changes_pipe_closed_midway_fails_and_keeps_cursor(
    pipeline, publish, cursor_path, unbuffered
):
    publish(make_feed_csv(range(3_000)))  # more output than a pipe's buffer holds
    arguments = "changes", "--cursor-file", str(cursor_path)
    with pipeline.start_command(*arguments, PYTHONUNBUFFERED=unbuffered) as process:
        assert json.loads(process.stdout.readline())["event_number"] == 1
        process.stdout.close()
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == ExitCode.FAILED
    assert not cursor_path.exists()
