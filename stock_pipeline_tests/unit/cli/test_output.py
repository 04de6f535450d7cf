import csv
import io
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from stock_pipeline.cli.output import print_line, print_table, to_json_value, write_csv


def read_written_csv(header, rows):
    write_csv(file := io.StringIO(newline=""), header, rows)
    file.seek(0)
    return list(csv.reader(file))


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1", "@z", "\t=1", "\r=1", "\n=1", " =1", "\uff1d1"]
)
def test_write_csv_formula_prefix_is_escaped_in_header_and_cells(text):
    assert read_written_csv([text], [[text]]) == [[f"'{text}"], [f"'{text}"]]


@pytest.mark.parametrize(
    ("value", "expected"),
    [(None, ""), (-5, "-5"), ("x\r=y", "x\r=y"), ("a,b", "a,b"), (" a", " a")],
)
def test_write_csv_other_value_is_one_unescaped_cell(value, expected):
    assert read_written_csv(["a", "b"], [[value, 1]]) == [["a", "b"], [expected, "1"]]


def test_print_line_control_codes_and_markup_are_printed_literally(capsys):
    print_line("\x1b[2J[red]x:smile:")
    assert capsys.readouterr().out == "\\x1b[2J[red]x:smile:\n"


def test_print_table_control_codes_and_markup_are_printed_literally(capsys):
    print_table(["[bold]a"], [["\x1b[2J[red]x"]])
    header, _, cell = capsys.readouterr().out.split()
    assert (header, cell) == ("[bold]a", "\\x1b[2J[red]x")


def test_print_table_wider_than_terminal_is_not_truncated(capsys):
    print_table(["a", "b"], [["x" * 500, "y" * 500]])
    assert capsys.readouterr().out.splitlines()[-1].split() == ["x" * 500, "y" * 500]


@pytest.mark.parametrize(("integer_format", "expected"), [(",", "2,020"), ("", "2020")])
def test_print_table_integer_format_applies_only_to_integers(capsys, integer_format, expected):
    print_table(["a", "b", "c"], [[2020, None, True]], integer_format)
    assert capsys.readouterr().out.splitlines()[-1].split() == [expected, "True"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Decimal("9990.50"), 9990.5),
        (date(2027, 2, 1), "2027-02-01"),
        (datetime(2027, 2, 1, tzinfo=UTC), "2027-02-01T00:00:00+00:00"),
    ],
)
def test_to_json_value_decimal_or_date_returns_number_or_iso_text(value, expected):
    assert to_json_value(value) == expected
