"""`changes`: print the events after a cursor as JSON Lines, and then advance the cursor."""

import sys
from pathlib import Path

import polars as pl

from stock_pipeline.cli.output import ExitCode, error_console, print_line
from stock_pipeline.diagnostics.changes import (
    CursorMismatchError,
    read_cursor,
    read_events,
    write_cursor,
)
from stock_pipeline.errors import UsageError
from stock_pipeline.factories import create_lake
from stock_pipeline.settings.models import Settings


def print_changes(settings: Settings, cursor_path: Path) -> ExitCode:
    if not cursor_path.parent.is_dir() or cursor_path.is_dir():
        raise UsageError(f"--cursor-file {cursor_path} must be a file in a directory that exists.")
    cursor = read_cursor(cursor_path)
    try:
        for events in read_events(create_lake(settings), cursor):
            # Match `sql --format json`: prices are numbers, and times are ISO 8601.
            rows = events.with_columns(
                pl.col(pl.Decimal).cast(pl.Float64),
                pl.col("event_at").dt.to_string("%Y-%m-%dT%H:%M:%S%.6f%:z"),
            )
            _write_output(rows.write_ndjson().encode())
    except CursorMismatchError as error:
        print_line(str(error), "red", error_console)
        return ExitCode.ACTION_REQUIRED
    # Advance only after a successful flush, so that a failed consumer gets the events again.
    sys.stdout.buffer.flush()
    write_cursor(cursor_path, cursor)
    return ExitCode.SUCCESS


def _write_output(data: bytes) -> None:
    # With PYTHONUNBUFFERED, a write to a pipe that closes midway is short and raises no error.
    remaining = memoryview(data)
    while remaining:
        remaining = remaining[sys.stdout.buffer.write(remaining) :]
