"""Terminal, CSV and JSON output. Dealers' text is never interpreted as markup or control codes."""

import csv
import re
from collections.abc import Iterable, Sequence
from datetime import date
from decimal import Decimal
from enum import IntEnum
from itertools import chain
from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

console = Console(markup=False, emoji=False, highlight=False)
error_console = Console(markup=False, emoji=False, highlight=False, stderr=True)

# Spreadsheets also evaluate a full-width operator, and one after whitespace. The report's
# listing_table.js has the same pattern.
_FORMULA_START = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class ExitCode(IntEnum):
    SUCCESS = 0
    FAILED = 1
    ACTION_REQUIRED = 3


def escape_text(text: str, style: str = "") -> Text:
    return Text(_CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text), style)


def print_line(text: str = "", style: str = "", target: Console = console) -> None:
    target.print(escape_text(text, style), soft_wrap=True)


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], integer_format: str = ","
) -> None:
    """Print `rows` without truncation, with numeric columns right-aligned."""
    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(header):
        is_text = any(isinstance(row[index], str) and row[index] for row in rows)
        table.add_column(escape_text(name), justify="left" if is_text else "right")
    for row in rows:
        table.add_row(*(escape_text(_format_cell(value, integer_format)) for value in row))
    unbounded = console.options.update_width(1_000_000)
    table.width = console.measure(table, options=unbounded).maximum
    console.print(table, crop=False)


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write `rows`, prefixing an apostrophe to text that a spreadsheet would run as a formula."""
    csv.writer(file, lineterminator="\n").writerows(
        [
            f"'{cell}" if isinstance(cell, str) and _FORMULA_START.match(cell) else cell
            for cell in row
        ]
        for row in chain([header], rows)
    )


def to_json_value(value: object) -> object:
    if isinstance(value, Decimal):
        return float(value)
    return value.isoformat() if isinstance(value, date) else str(value)


def _format_cell(value: object, integer_format: str) -> str:
    if value is None:
        return ""
    return format(value, integer_format) if type(value) is int else str(value)
