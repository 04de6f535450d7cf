"""The reader tests that start a process."""

import json
import re
import subprocess
import sys

import pytest

from stock_pipeline.feeds.formats.errors import CorruptFileError, FileLimitError
from stock_pipeline_tests.support import fuzzing
from stock_pipeline_tests.support.exports import build_workbook, build_zip
from stock_pipeline_tests.support.feed_builders import (
    build_ods,
    build_xls,
    build_xlsb,
    parse_feed,
    read_zip,
)

ROWS = [["Stock No", "Make", "Price"], ["007", "Škoda", 24990], [12, "Kia", 31500]]


@pytest.mark.parametrize("build_file", [build_xls, build_xlsb, build_ods])
def test_read_workbook_other_formats_return_same_rows(build_file):
    assert parse_feed(build_file(ROWS), "source_row", "stock_no", "make", "price") == [
        (2, "007", "Škoda", 24990),
        (3, "12", "Kia", 31500),
    ]


def test_read_workbook_truncated_xls_is_corrupt():
    with pytest.raises(CorruptFileError):
        parse_feed(build_xls(ROWS)[:1_000])


def test_read_workbook_distant_cell_without_reference_raises_file_limit_error():
    parts = read_zip(build_workbook({"Stock": ROWS}))
    name = "xl/worksheets/sheet1.xml"
    sheet_xml = re.sub(rb'<c r="\w+"', b"<c", parts[name])
    parts[name] = sheet_xml.replace(b'<row r="3"', b'<row r="1000000"').replace(
        b"</row></sheetData>", b"<c><v>1</v></c>" * 50 + b"</row></sheetData>"
    )
    with pytest.raises(FileLimitError) as raised:
        parse_feed(build_zip(parts))
    assert raised.value.limit_name == "workbook_memory_bytes"


def test_readers_mutated_files_are_read_or_refused():
    command = [sys.executable, "-m", fuzzing.__name__, "1", "60"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout).keys() == {"read", "refused"}
