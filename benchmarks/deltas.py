"""Benchmarks of a 10-row delta against one small snapshot, for a provider of 100,000 listings."""

import random
import time
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from benchmarks.harness import BenchmarkHarness, get_past_time, open_harness, print_timing
from benchmarks.market import create_market
from stock_pipeline.factories import open_state_database
from stock_pipeline.resolution.codes import VIN_ALPHABET
from stock_pipeline.settings.loader import load_settings
from stock_pipeline_tests.support.exports import export_table
from stock_pipeline_tests.support.step_runner import StepRunner

_PROVIDER = "dms"
_HEADER = ["dealer_id", "stock_no", "vin", "redbook", "make", "model", "bay", "price"]
_DEALER_COUNT, _LISTINGS_PER_DEALER = 1_000, 100
_CHANGED_ROW_COUNT = 10
_DAILY_SALE_COUNT, _DAILY_REPRICING_COUNT = 500, 1_000
_DAY_COUNT = 365
_REPEAT_COUNT = 2

type Row = list[str]


class _Cost(NamedTuple):
    run_seconds: float  # wall-clock time of the command
    step_cpu_seconds: float  # CPU time of the same work, without Dagster and imports


class _Stock:
    """The rows of one provider, dealer by dealer. Every row has a key, so none needs a lookup."""

    def __init__(self, harness: BenchmarkHarness) -> None:
        self._harness, self._rng = harness, random.Random(0)
        self._serial_number = 0
        self.rows = [
            self._create_row(f"D{index // _LISTINGS_PER_DEALER}")
            for index in range(_DEALER_COUNT * _LISTINGS_PER_DEALER)
        ]

    def write_snapshot(self, dealer_index: int, timestamp: datetime) -> None:
        start = dealer_index * _LISTINGS_PER_DEALER
        rows = self.rows[start : start + _LISTINGS_PER_DEALER]
        self._write_file(f"D{dealer_index}", timestamp, _HEADER, rows)

    def write_delta(self, rows: Iterable[Row], timestamp: datetime) -> None:
        self._write_file("changes", timestamp, ["action", *_HEADER], rows)

    def reprice_rows(self, indexes: Iterable[int]) -> list[Row]:
        """Reduce the prices at `indexes`, and return the delta rows."""
        rows = [self.rows[index] for index in indexes]
        for row in rows:
            row[-1] = str(int(row[-1]) - 100)
        return [["U", *row] for row in rows]

    def simulate_day(self) -> list[Row]:
        """Replace some vehicles and reprice others, and return the delta rows."""
        count = _DAILY_SALE_COUNT + _DAILY_REPRICING_COUNT
        indexes = self._rng.sample(range(len(self.rows)), count)
        changes = self.reprice_rows(indexes[_DAILY_SALE_COUNT:])
        for index in indexes[:_DAILY_SALE_COUNT]:
            sold_row = self.rows[index]
            self.rows[index] = self._create_row(sold_row[0])
            changes += [["D", *sold_row], ["A", *self.rows[index]]]
        return changes

    def _create_row(self, dealer_id: str) -> Row:
        self._serial_number += 1
        vehicle = self._rng.choice(self._harness.market.catalogue.vehicles)
        vin = "6T1" + "".join(self._rng.sample(VIN_ALPHABET, 14))
        stock_no, bay = f"S{self._serial_number}", str(self._rng.randrange(40))
        return [dealer_id, stock_no, vin, vehicle.key, vehicle.make, vehicle.model, bay, "30000"]

    def _write_file(
        self, stem: str, timestamp: datetime, header: Sequence[str], rows: Iterable[Row]
    ) -> None:
        path = self._harness.home / "inbox" / _PROVIDER / f"{stem}_{timestamp:%Y%m%d_%H%M%S}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(export_table(header, rows, "csv"))


def measure_deltas() -> None:
    """Time 10 changed prices among 100,000 listings, in one dealer's snapshot and in a delta."""
    changed_indexes = range(_CHANGED_ROW_COUNT)

    def deliver_snapshot() -> None:
        stock.reprice_rows(changed_indexes)
        stock.write_snapshot(0, get_past_time(0))

    def deliver_delta() -> None:
        stock.write_delta(stock.reprice_rows(changed_indexes), get_past_time(0))

    with open_harness(create_market(dealer_count=0)) as harness:
        stock = _Stock(harness)
        for dealer_index in range(_DEALER_COUNT):
            stock.write_snapshot(dealer_index, get_past_time(1))
        harness.time_command("run")
        baseline = _measure_cost(harness, deliver_snapshot)
        _print_cost(f"a snapshot of {_LISTINGS_PER_DEALER} rows", baseline, baseline)
        cost = _measure_cost(harness, deliver_delta)
        _print_cost(f"a delta of {_CHANGED_ROW_COUNT} rows", cost, baseline)

    with open_harness(create_market(dealer_count=0)) as harness:
        stock = _Stock(harness)
        stock.write_delta((["A", *row] for row in stock.rows), get_past_time(_DAY_COUNT + 1))
        for days_ago in range(_DAY_COUNT, 0, -1):
            stock.write_delta(stock.simulate_day(), get_past_time(days_ago))
        harness.time_command("run")
        cost = _measure_cost(harness, deliver_delta)
        _print_cost(f"the same, after {_DAY_COUNT} days of only deltas", cost, baseline)


def _measure_cost(harness: BenchmarkHarness, deliver_file: Callable[[], None]) -> _Cost:
    """Return the minimum cost of publishing what `deliver_file` writes, and verify the result."""
    run_samples, cpu_samples, event_numbers = [], [], []
    settings = load_settings(harness.home)
    for _ in range(_REPEAT_COUNT):
        deliver_file()
        run_samples.append(harness.time_command("run"))
        deliver_file()
        with open_state_database(settings) as state:
            started_at = time.process_time()
            published = StepRunner(settings, state).publish_provider(_PROVIDER).state
            cpu_samples.append(time.process_time() - started_at)
        assert published.stock.height == _DEALER_COUNT * _LISTINGS_PER_DEALER
        event_numbers.append(published.last_event_number)
    assert event_numbers[-1] - event_numbers[-2] == 2 * _CHANGED_ROW_COUNT
    return _Cost(min(run_samples), min(cpu_samples))


def _print_cost(label: str, cost: _Cost, baseline: _Cost) -> None:
    print_timing(
        label,
        cost.run_seconds,
        f"{cost.run_seconds / baseline.run_seconds:.2f}x; steps: {cost.step_cpu_seconds:.2f} s of "
        f"CPU, {cost.step_cpu_seconds / baseline.step_cpu_seconds:.2f}x",
    )
