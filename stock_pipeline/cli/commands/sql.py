"""`sql`: print a query's result as a table, CSV or JSON."""

import io
import json
import math
import sys
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from stock_pipeline.cli.output import (
    error_console,
    print_line,
    print_table,
    to_json_value,
    write_csv,
)
from stock_pipeline.factories import create_lake
from stock_pipeline.settings.models import Settings
from stock_pipeline.storage.warehouse.duckdb_warehouse import execute_query

_MAX_TABLE_ROWS = 1_000
_FETCH_SIZE = 10_000

type Rows = Iterator[Sequence[object]]


def print_query_result(settings: Settings, sql: str, output_format: str) -> None:
    with execute_query(create_lake(settings), sql) as cursor:
        header = [column[0] for column in cursor.description]
        rows = chain.from_iterable(iter(lambda: cursor.fetchmany(_FETCH_SIZE), []))
        match output_format:
            case "csv":
                if isinstance(sys.stdout, io.TextIOWrapper):
                    sys.stdout.reconfigure(encoding="utf-8")
                write_csv(sys.stdout, header, rows)
            case "json":
                _print_json(header, rows)
            case _:
                _print_truncated_table(header, rows)


def _print_truncated_table(header: list[str], rows: Rows) -> None:
    print_table(header, islice(rows, _MAX_TABLE_ROWS), integer_format="")
    if next(rows, None):
        message = f"Only the first {_MAX_TABLE_ROWS:,} rows are shown. Use --format csv for all."
        print_line(message, target=error_console)


def _print_json(header: list[str], rows: Rows) -> None:
    """Stream `rows` as a JSON array. A repeated column name gets its index as a suffix."""
    names = [
        f"{name}_{index}" if name in header[:index] else name for index, name in enumerate(header)
    ]
    separator = "\n"
    sys.stdout.write("[")
    for row in rows:
        record = dict(zip(names, map(_replace_non_finite, row), strict=True))
        sys.stdout.write(separator + json.dumps(record, default=to_json_value))
        separator = ",\n"
    sys.stdout.write("\n]\n")


def _replace_non_finite(value: object) -> object:
    """Return None for NaN and infinity, which a division by zero gives and JSON cannot express."""
    return None if isinstance(value, float) and not math.isfinite(value) else value
