"""The limit that each oversized input reports. Integration tests cover the memory usage."""

import gzip
import json

import pytest

from stock_pipeline.feeds.formats.archives import unpack_file
from stock_pipeline.feeds.formats.errors import FileLimitError
from stock_pipeline_tests.support.exports import build_zip
from stock_pipeline_tests.support.feed_builders import (
    build_sparse_workbook,
    build_zip_with_declared_size,
    parse_feed,
)

MIB = 2**20


def build_nested_gzip(depth):
    content = b"vin"
    for _ in range(depth):
        content = gzip.compress(content)
    return content


# Each case has a function that builds the file, and the expected limit_name, value and limit.
OVERSIZED_FILES = {
    "zip_size": (
        lambda: build_zip_with_declared_size(b"vin", declared_size=5_000 * MIB),
        ("decompressed_bytes", None, 2**31),
    ),
    "zip_members": (
        lambda: build_zip(dict.fromkeys(map(str, range(10_001)), b"")),
        ("member_count", 10_001, 10_000),
    ),
    "nested_archives": (lambda: build_nested_gzip(5), ("archive_depth", None, 4)),
    "csv_columns": (lambda: "vin" + ",x" * 2_000, ("column_count", 2_001, 2_000)),
    "json_keys": (
        lambda: json.dumps([{"vin": 1, key: 1} for key in range(2_000)]),
        ("column_count", 2_001, 2_000),
    ),
    "csv_rows": (lambda: "vin" + "\n" * 5_000_001, ("row_count", 5_000_001, 5_000_000)),
    "csv_blank_rows": (
        lambda: "vin" + ",x" * 999 + "\n" * 6_000,
        ("sparse_cell_count", 6_000_000, 5_000_000),
    ),
    "json_sparse_keys": (
        lambda: json.dumps([{"vin": 1, index % 1_899: 1} for index in range(3_000)]),
        ("sparse_cell_count", 5_700_000, 5_000_000),
    ),
    "csv_cell": (lambda: "vin\n" + "x" * (MIB + 1), ("cell_bytes", MIB + 1, MIB)),
    "json_depth": (lambda: "[" * 65 + "]" * 65, ("nesting_depth", None, 64)),
    "xml_depth": (lambda: "<a>" * 65 + "</a>" * 65, ("nesting_depth", None, 64)),
    "workbook_cells": (
        lambda: build_sparse_workbook(row_index=999_999, column_index=1_499),
        ("spanned_cell_count", 1_500_000_000, 20_000_000),
    ),
}


@pytest.mark.parametrize("case", OVERSIZED_FILES)
def test_parse_feed_oversized_file_raises_file_limit_error(case):
    build_content, expected = OVERSIZED_FILES[case]
    with pytest.raises(FileLimitError) as raised:
        parse_feed(build_content())
    assert (raised.value.limit_name, raised.value.value, raised.value.limit) == expected


def test_unpack_file_gzip_above_max_bytes_returns_file_limit_error():
    (member,) = unpack_file("D1.csv.gz", gzip.compress(bytes(1_001)), max_bytes=1_000)
    assert (member.error.limit_name, member.error.limit) == ("decompressed_bytes", 1_000)
