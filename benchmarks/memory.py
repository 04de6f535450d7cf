"""Benchmark of the time and peak memory that one pathological or large file costs."""

import contextlib
import gzip
import io
import json
import os
import random
import re
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import psutil
import xlsxwriter

from benchmarks.harness import COMMAND, open_harness, print_timing
from benchmarks.market import create_market
from stock_pipeline.cli.output import ExitCode
from stock_pipeline_tests.support.exports import export_table

_USUAL_ROW_COUNT = 30_000
_SAMPLE_INTERVAL_SECONDS = 0.05


def measure_memory() -> None:
    """Measure the time and the largest process of `inspect` and `run`, for one file at a time."""
    cases: dict[str, Callable[[], bytes]] = {
        "sparse JSON": _build_sparse_json,
        "1,900 price columns": lambda: b"id" + b",price" * 1_900 + b"\nA" + b",1" * 1_900 + b"\n",
        "100,000,000 blank lines": lambda: gzip.compress(b"vin\n" + b"\n" * 100_000_000, 1),
        "20,000,000 one-cell rows": lambda: gzip.compress(b"vin\n" + b"A\n" * 20_000_000, 1),
        "xlsx with a stray cell": _build_stray_cell_workbook,
        "CSV of 30,000 listings": partial(_build_csv, _USUAL_ROW_COUNT),
        "CSV of 300,000 listings": partial(_build_csv, 10 * _USUAL_ROW_COUNT),
    }
    for label, build_content in cases.items():
        with open_harness(create_market(listings_per_dealer=10, dealer_count=1)) as harness:
            path = harness.home / "inbox" / "bench" / "stock.dat"
            path.parent.mkdir(parents=True)
            path.write_bytes(build_content())
            os.utime(path, (time.time() - 60,) * 2)
            _measure_command(label, harness.home / "output.log", "inspect", str(path))
            _measure_command(label, harness.home / "output.log", "run")


def _measure_command(label: str, log_path: Path, *arguments: str) -> None:
    """Print the command's time, and the highest peak RSS of any process in its tree."""
    started_at, peak_kib, cpu_seconds_by_pid = time.perf_counter(), 0, {}
    with log_path.open("w") as log:
        command = psutil.Popen([COMMAND, *arguments], stdout=log, stderr=log)
    while (exit_code := command.poll()) is None:
        with contextlib.suppress(psutil.Error, OSError):
            for process in [command, *command.children(recursive=True)]:
                cpu_seconds_by_pid[process.pid] = sum(process.cpu_times()[:2])
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak_kib = max([peak_kib, *map(int, re.findall(r"VmHWM:\s+(\d+)", status))])
        time.sleep(_SAMPLE_INTERVAL_SECONDS)
    if exit_code not in (ExitCode.SUCCESS, ExitCode.ACTION_REQUIRED):
        sys.exit(f"{label}: {arguments=} failed with {exit_code=}:\n{log_path.read_text()[-3000:]}")
    cpu_seconds = sum(cpu_seconds_by_pid.values())
    details = f"{cpu_seconds:.1f} s of CPU, {peak_kib / 1024:.0f} MiB, exit code {exit_code:d}"
    print_timing(f"{label}: {arguments[0]}", time.perf_counter() - started_at, details)


def _build_sparse_json() -> bytes:
    generator = random.Random(0)
    records = [
        {"stock_no": index} | {f"key{key}": "x" for key in generator.sample(range(1_900), 5)}
        for index in range(30_000)
    ]
    return json.dumps(records).encode()


def _build_stray_cell_workbook() -> bytes:
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["stock_no", "price"])
        sheet.write_row(1, 0, ["S1", 19_990])
        sheet.write(1_048_575, 18, "x")  # the widest sheet within the limit on spanned cells
    return buffer.getvalue()


def _build_csv(row_count: int) -> bytes:
    header = ["dealer_id", "stock_no", "make", "model", "price", "odometer", "description"]
    rows = [
        ["D1", f"S{index}", "Toyota", "Corolla", "19990", str(index), f"One owner. {index} " * 10]
        for index in range(row_count)
    ]
    return export_table(header, rows, "csv")
