"""Benchmark of the feed parsers, for each file format."""

import math
import time
from datetime import UTC, datetime
from itertools import cycle, islice
from typing import NamedTuple

import polars as pl

from benchmarks.market import create_market
from stock_pipeline.feeds.snapshot import Snapshot
from stock_pipeline.schemas.intermediate_tables import RAW_FEED_FILES
from stock_pipeline.settings.models import Settings
from stock_pipeline_tests.support.exports import export_table

_EXTENSIONS = ["csv", "csv.gz", "csv.zip", "jsonl", "json", "xml", "xlsx"]
_SMALL_ROW_COUNT = 100
_LARGE_ROW_COUNT = 200_000
_LARGE_XLSX_ROW_COUNT = 20_000
_SMALL_FILE_COUNT = 3_000
_WIDTH_ROW_COUNT = 50_000
# The columns that a Dealer Solutions file adds, each with the values that it cycles through.
_ATTRIBUTE_VALUES = {
    "Series": ["GUN126R", "ZRE172R", "PX MkIII"],
    "Badge": ["SR5", "Ascent Sport", "XLT"],
    "Body": ["Utility", "Hatchback", "Wagon"],
    "Doors": ["4", "5"],
    "Seats": ["5", "7"],
    "BodyColour": ["White", "Silver", "Eclipse Black"],
    "TrimColour": ["Black", "Grey"],
    "Gears": ["6", "8"],
    "Gearbox": ["A", "M", "Sports Automatic"],
    "FuelType": ["Diesel", "Petrol - Unleaded"],
    "Condition": ["Used", "Demo"],
    "Wholesale": ["{}"],
    "Rego": ["A{}"],
    "Cylinders": ["4", "6"],
    "EngineCapacity": ["1798", "2755"],
    "EngineNumber": ["1GD{}"],
    "ManuMonth": ["3", "11"],
    "Options": ["Tow bar, Bull bar", ""],
    "InventoryID": ["9{}"],
    "EGC": ["2{}", ""],
    "Location": ["Main yard"],
    "DriveAwayAmount": ["", "3{}"],
    "DriveType": ["4X4", "FWD"],
    "PhotoURL": ["https://photos.example/{}/1.jpg"],
}


class _Timing(NamedTuple):
    seconds: float
    cpu_seconds: float  # of all threads


def measure_formats() -> None:
    """Time the parsing of each format, from bytes to a snapshot of listings, in one process."""
    ((provider, _, listings),) = create_market(listings_per_dealer=20_000, dealer_count=1).dealers
    header = [name.replace(" ", "").replace("#", "") for name in provider.headers.values()]

    def build_rows(first_stock_no: int, row_count: int, dealer_id: str = "D1") -> list[list[str]]:
        start = first_stock_no % len(listings)
        selected = islice(cycle(listings), start, start + row_count)
        records = (
            listing.fields | {"stock": str(stock_no), "dealer": dealer_id}
            for stock_no, listing in enumerate(selected, first_stock_no)
        )
        return [[record.get(name, "") for name in provider.headers] for record in records]

    def time_file(extension: str, rows: list[list[str]], repeat_count: int) -> _Timing:
        files = {f"stock.{extension}": export_table(header, rows, extension)}
        return _time_parsing(files, len(rows), repeat_count)

    print("format    100 rows  large file     rows/s  time vs csv  CPU vs csv")
    rows, timings_per_row = build_rows(0, _LARGE_ROW_COUNT), {}
    for extension in _EXTENSIONS:
        row_count = _LARGE_XLSX_ROW_COUNT if extension == "xlsx" else _LARGE_ROW_COUNT
        small = time_file(extension, rows[:_SMALL_ROW_COUNT], repeat_count=5)
        large = time_file(extension, rows[:row_count], repeat_count=3)
        per_row = timings_per_row[extension] = _Timing(*(value / row_count for value in large))
        csv = timings_per_row["csv"]
        print(
            f"{extension:8} {small.seconds * 1000:6.0f} ms {large.seconds:9.2f} s "
            f"{1 / per_row.seconds:10,.0f} {per_row.seconds / csv.seconds:11.1f}x "
            f"{per_row.cpu_seconds / csv.cpu_seconds:10.1f}x"
        )
    _measure_widths(header, rows[:_WIDTH_ROW_COUNT])
    del rows
    files = {
        f"D{index}.csv": export_table(
            header, build_rows(index * _SMALL_ROW_COUNT, _SMALL_ROW_COUNT, f"D{index}"), "csv"
        )
        for index in range(_SMALL_FILE_COUNT)
    }
    seconds, cpu_seconds = _time_parsing(files, _SMALL_FILE_COUNT * _SMALL_ROW_COUNT, 2)
    print(
        f"{_SMALL_FILE_COUNT:,} csv files of {_SMALL_ROW_COUNT} rows: {seconds:.2f} s, "
        f"{cpu_seconds:.2f} s of CPU"
    )


def _measure_widths(header: list[str], rows: list[list[str]]) -> None:
    """Print the time per cell of `rows` as CSV, and of the same rows with vehicle attributes."""
    wide_rows = [
        row + [values[index % len(values)].format(index) for values in _ATTRIBUTE_VALUES.values()]
        for index, row in enumerate(rows)
    ]
    for names, cells in ((header, rows), ([*header, *_ATTRIBUTE_VALUES], wide_rows)):
        seconds, _ = _time_parsing({"stock.csv": export_table(names, cells, "csv")}, len(rows), 3)
        print(
            f"csv of {len(names)} columns: {seconds / len(rows) / len(names) * 1e9:.0f} ns per cell"
        )


def _time_parsing(files: dict[str, bytes], expected_row_count: int, repeat_count: int) -> _Timing:
    """Return the minimum times, of `repeat_count` repeats, to build a snapshot from `files`."""
    now, min_seconds, min_cpu_seconds = datetime.now(UTC), math.inf, math.inf
    timestamps = {"modified_at": now, "received_at": now}
    raw_files = pl.DataFrame(
        [
            {"arrival_id": index, "path": path, "sha256": path, **timestamps}
            for index, path in enumerate(files)
        ],
        RAW_FEED_FILES.schema,
    )
    for _ in range(repeat_count):
        started_at, cpu_started_at = time.perf_counter(), time.process_time()
        rows = (
            Snapshot("bench", Settings())
            .apply_files(raw_files, lambda paths: map(files.get, paths))
            .rows
        )
        min_seconds = min(min_seconds, time.perf_counter() - started_at)
        min_cpu_seconds = min(min_cpu_seconds, time.process_time() - cpu_started_at)
        assert rows["price"].count() == expected_row_count
        del rows
    return _Timing(min_seconds, min_cpu_seconds)
