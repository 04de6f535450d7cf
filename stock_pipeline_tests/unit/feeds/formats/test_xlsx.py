import io
from decimal import Decimal

import pytest
import xlsxwriter

from stock_pipeline.feeds.formats.errors import CorruptFileError, UnsupportedFormatError
from stock_pipeline.feeds.formats.raw_table import NoHeaderError
from stock_pipeline_tests.support.exports import build_workbook, build_zip
from stock_pipeline_tests.support.feed_builders import parse_feed, read_warnings, read_zip

HEADER = ["Stock #", "Year", "Price (NZD)", "Odometer (miles)"]


def test_read_workbook_typed_cells_below_title_retain_values():
    rows = [[], ["", "Stock report"], HEADER, ["007", 2020, 24990.5, 1000], [], [1234, "2021"]]
    content = build_workbook({"Notes": [["Ring Sam"]], "Stock": rows})
    columns = ("source_row", "stock_no", "year", "price", "currency", "odometer_km")
    assert parse_feed(content, *columns) == [
        (4, "007", 2020, Decimal("24990.50"), "NZD", 1609),
        (6, "1234", 2021, None, "AUD", None),
    ]


def test_read_workbook_multiple_sheets_continue_row_numbers():
    content = build_workbook({name: [HEADER, [name]] for name in ("New", "Used", "Demo")})
    assert parse_feed(content, "source_row", "stock_no") == [(2, "New"), (4, "Used"), (6, "Demo")]


def test_read_workbook_sheet_named_sold_marks_rows_sold():
    content = build_workbook({"Used": [HEADER, ["A"]], "Sold": [HEADER, ["B"]]})
    assert parse_feed(content, "stock_no", "sold") == [("A", False), ("B", True)]


@pytest.mark.parametrize(
    ("content", "error_type"),
    [
        pytest.param(build_workbook({"Stock": []}), NoHeaderError, id="empty_sheet"),
        pytest.param(build_workbook({"Stock": [HEADER]})[:-40], CorruptFileError, id="truncated"),
        pytest.param(
            b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"),
            UnsupportedFormatError,
            id="encrypted",
        ),
    ],
)
def test_read_workbook_invalid_file_raises_specific_error(content, error_type):
    with pytest.raises(error_type):
        parse_feed(content)


def test_read_workbook_narrow_second_sheet_is_read():
    wide_rows = [["id", "vin", "price", "make", "model", "year"], ["A"]]
    content = build_workbook({"New": wide_rows, "Used": [["id", "price"], ["B", 5]]})
    assert parse_feed(content, "stock_no", "price") == [("A", None), ("B", 5)]


@pytest.mark.parametrize("header", [["id", "note"], ["vin", "Photo URL"]])
def test_read_workbook_sheet_without_vehicle_data_is_named_in_warning(header):
    content = build_workbook({"Stock": [HEADER, ["A"]], "Other": [header, ["B", "x"]]})
    (warning,) = read_warnings(content)
    assert parse_feed(content, "stock_no") == [("A",)]
    assert "'Other'" in warning


@pytest.mark.parametrize("number_format", ["[h]:mm:ss", "yyyy-mm-dd"])
@pytest.mark.parametrize("number", [4800000000000001, -4800000000000001, 1e300, 9999999, -999999])
def test_read_workbook_number_outside_date_range_is_read(number_format, number):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column(0, 0, ["id", "A"])
        sheet.write(1, 1, number, workbook.add_format({"num_format": number_format}))
    assert parse_feed(buffer.getvalue(), "stock_no") == [("A",)]


@pytest.mark.parametrize(
    ("cell_xml", "expected_text"),
    [
        ("><f>1+2</f>", "=1+2"),
        ("><f>1+2</f><v/>", "=1+2"),
        (' t="e"><f>A9</f><v>#REF!</v>', "#REF!"),
        (' t="e"><v>#DIV/0!</v>', "#DIV/0!"),
    ],
)
def test_read_workbook_error_or_uncached_formula_is_named_in_warnings(cell_xml, expected_text):
    parts = read_zip(build_workbook({"Stock": [["id", "price"], ["A", 777]]}))
    name = "xl/worksheets/sheet1.xml"
    parts[name] = parts[name].replace(b"><v>777</v>", cell_xml.encode())
    ((price, warnings),) = parse_feed(build_zip(parts), "price", "warnings")
    assert price is None
    assert expected_text in warnings


def test_read_workbook_offset_table_retains_row_numbers():
    content = build_workbook({"Stock": [[], [], ["", "", "id", "price"], [], ["", "", "A", 5]]})
    assert parse_feed(content, "source_row", "stock_no", "price") == [(5, "A", 5)]
