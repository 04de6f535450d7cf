"""Benchmarks of what a run writes to the lake, and of how its cost changes as a home ages."""

import random
import shutil
import statistics
from datetime import datetime
from pathlib import Path

import time_machine

from benchmarks.harness import BenchmarkHarness, get_past_time, open_harness, print_timing
from benchmarks.market import create_market
from stock_pipeline.factories import open_state_database
from stock_pipeline.resolution.codes import VIN_ALPHABET
from stock_pipeline.settings.loader import load_settings
from stock_pipeline_tests.support.exports import export_table
from stock_pipeline_tests.support.step_runner import StepRunner

_PROVIDER = "dms"
_HEADER = ["dealer_id", "stock_no", "vin", "redbook", "make", "model", "price"]
_DAY_COUNT, _DAYS_PER_RUN = 365, 5
_REPEAT_COUNT = 8


class _Provider:
    """Dealers whose rows all have keys, so that a run needs no lookup."""

    def __init__(self, harness: BenchmarkHarness, dealer_count: int, listing_count: int) -> None:
        self._harness, self._rng = harness, random.Random(0)
        self.directory = harness.home / "inbox" / _PROVIDER
        self.rows_by_dealer = [
            [self._create_row(f"D{index}") for _ in range(listing_count)]
            for index in range(dealer_count)
        ]

    def write_file(self, dealer_index: int, timestamp: datetime) -> Path:
        """Replace one of the dealer's vehicles and reprice two, and write its file."""
        rows = self.rows_by_dealer[dealer_index]
        replaced, *repriced = self._rng.sample(range(len(rows)), 3)
        rows[replaced] = self._create_row(rows[replaced][0])
        for index in repriced:
            rows[index][-1] = str(int(rows[index][-1]) - 10)
        self.directory.mkdir(parents=True, exist_ok=True)
        path = self.directory / f"D{dealer_index}_{timestamp:%Y%m%d_%H%M%S}.csv"
        path.write_bytes(export_table(_HEADER, rows, "csv"))
        return path

    def write_files(self, timestamp: datetime) -> list[Path]:
        return [self.write_file(index, timestamp) for index in range(len(self.rows_by_dealer))]

    def _create_row(self, dealer_id: str) -> list[str]:
        vehicle = self._rng.choice(self._harness.market.catalogue.vehicles)
        vin = "6T1" + "".join(self._rng.sample(VIN_ALPHABET, 14))
        return [dealer_id, vin[-8:], vin, vehicle.key, vehicle.make, vehicle.model, "30000"]


def measure_home_age() -> None:
    """Publish one file of 200 dealers, in a new home and after 73,000 files in a year."""
    costs = []
    for day_count in (0, _DAY_COUNT):
        with open_harness(create_market(dealer_count=0)) as harness:
            provider = _Provider(harness, dealer_count=200, listing_count=50)
            _simulate_days(harness, provider, day_count)
            provider.write_files(get_past_time(0))
            harness.time_command("run")
            samples = []
            for index in range(_REPEAT_COUNT):
                provider.write_file(index, get_past_time(0))
                samples.append(_measure_run(harness))
            seconds, byte_counts = zip(*samples, strict=True)
            costs.append((statistics.median(seconds), statistics.mean(byte_counts)))
    for label, (seconds, byte_count) in zip(("new home", "after a year"), costs, strict=True):
        ratios = f"{seconds / costs[0][0]:.2f}x; bytes {byte_count / costs[0][1]:.2f}x"
        print_timing(label, seconds, f"{byte_count / 1e6:.2f} MB; time {ratios}")


def measure_written_bytes() -> None:
    """Send an unchanged file again at 100,000 listings, and compare the archive with the inbox."""
    for dealer_count in (1_000, 1):
        with open_harness(create_market(dealer_count=0)) as harness:
            provider = _Provider(harness, dealer_count, 100_000 // dealer_count)
            path, *_ = provider.write_files(get_past_time(0))
            harness.time_command("run")
            path.write_bytes(path.read_bytes())
            seconds, byte_count = _measure_run(harness)
            print_timing(f"one of {dealer_count:,} files", seconds, f"{byte_count / 1e6:.2f} MB")
    with open_harness(create_market(dealer_count=300)) as harness:
        harness.populate_response_cache()
        harness.deliver_feeds()
        harness.time_command("run")
        archive_bytes, inbox_bytes = (
            sum(_list_file_sizes(directory).values())
            for directory in (harness.home / ".stock/lake/raw", harness.home / "inbox")
        )
        print(f"  The archive is {archive_bytes / inbox_bytes:.2f}x the size of the files.")


def _simulate_days(harness: BenchmarkHarness, provider: _Provider, day_count: int) -> None:
    """Publish `day_count` past days of files, and expire them from the inbox."""
    settings = load_settings(harness.home)
    for first_day in range(day_count, 0, -_DAYS_PER_RUN):
        timestamps = [get_past_time(first_day - offset) for offset in range(_DAYS_PER_RUN)]
        for timestamp in timestamps:
            provider.write_files(timestamp)
        with time_machine.travel(timestamps[-1]), open_state_database(settings) as state:
            runner = StepRunner(settings, state)
            if first_day == day_count:
                runner.refresh_references()
            runner.publish_provider(_PROVIDER)
        shutil.rmtree(provider.directory)


def _measure_run(harness: BenchmarkHarness) -> tuple[float, int]:
    """Return the seconds that `run` takes, and the bytes of the lake files that it writes."""
    lake_directory = harness.home / ".stock/lake"
    previous_sizes = _list_file_sizes(lake_directory)
    seconds, sizes = harness.time_command("run"), _list_file_sizes(lake_directory)
    return seconds, sum(size for key, size in sizes.items() if key not in previous_sizes)


def _list_file_sizes(directory: Path) -> dict[tuple[Path, int], int]:
    """Return the size of each file under `directory`, by its path and modification time."""
    stats = ((path, path.stat()) for path in directory.rglob("*") if path.is_file())
    return {(path, stat.st_mtime_ns): stat.st_size for path, stat in stats}
