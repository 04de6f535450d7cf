"""Oversized files are refused by a process whose data segment is limited to 2 GiB."""

import gzip
import json
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from stock_pipeline_tests.support.exports import build_zip
from stock_pipeline_tests.support.feed_builders import (
    MAX_FILE_BYTES,
    build_sparse_workbook,
    build_zip_with_declared_size,
)

MIB = 2**20
MEMORY_LIMIT_BYTES = 2**31
ACTION_REQUIRED_EXIT_CODE = 3
EXECUTABLE = Path(sys.executable).with_name("stock-pipeline")

# Each case has a function that builds the file, and the limit_name or cause that `detail` names.
OVERSIZED_FILES = {
    "gzip_size": (lambda: gzip.compress(bytes(16 * MIB)) * 300, "decompressed_bytes"),
    "zip_size": (lambda: build_zip_with_declared_size(b"vin", 5_000 * MIB), "decompressed_bytes"),
    "zip_understated_size": (lambda: build_zip_with_declared_size(bytes(50 * MIB), 100), "CRC-32"),
    "zip_members": (lambda: build_zip(dict.fromkeys(map(str, range(10_001)), b"")), "member_count"),
    "csv_columns": (lambda: b"vin" + b",x" * 2_000, "column_count"),
    "json_keys": (
        lambda: json.dumps([{"vin": 1, key: 1} for key in range(9_999)]).encode(),
        "column_count",
    ),
    "csv_cell": (lambda: b"vin\n" + b"x" * (MIB + 1), "cell_bytes"),
    "csv_cell_above_block_size": (lambda: b"vin\n" + b"x" * 100 * MIB, "cell_bytes"),
    "json_depth": (lambda: b"[" * 65 + b"]" * 65, "nesting_depth"),
    "json_depth_above_recursion_limit": (lambda: b"[" * 10 * MIB, "nesting_depth"),
    "xml_depth": (lambda: b"<a>" * 30 * MIB, "nesting_depth"),
    "workbook_cells": (lambda: build_sparse_workbook(1_000_000, 1_500), "spanned_cell_count"),
}


def set_memory_limit():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))


@pytest.mark.parametrize("case", OVERSIZED_FILES)
def test_inspect_oversized_file_is_refused_within_memory_limit(tmp_path, case):
    build_content, expected_cause = OVERSIZED_FILES[case]
    path = tmp_path / "feed"
    path.write_bytes(build_content())
    result = subprocess.run(
        [EXECUTABLE, "inspect", path.name],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=set_memory_limit,
    )
    path.unlink()  # pytest retains tmp_path, and the files are large
    assert (result.returncode, result.stderr) == (ACTION_REQUIRED_EXIT_CODE, "")
    assert expected_cause in result.stdout


def test_run_file_above_max_file_bytes_is_refused_unread(pipeline):
    with pipeline.deliver_file("").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    pipeline.run_provider()
    ((status, sha256, detail),) = pipeline.run_query(
        "select status, sha256, detail from feed_files"
    )
    assert (status, sha256) == ("refused", None)
    assert "feeds.max_file_bytes" in detail
