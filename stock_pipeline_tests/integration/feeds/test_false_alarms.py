"""Ordinary trading starts no hold and fails none of the audit's checks."""

import itertools
import random
from collections import Counter
from datetime import timedelta

import polars as pl

from stock_pipeline.checks.monitoring import check_dealer_share_rise
from stock_pipeline.publishing.monitoring import build_monitoring_rows
from stock_pipeline_tests.unit.publishing.driver import CATALOGUE, PublishingDriver, make_row
from stock_pipeline_tests.unit.resolution.builders import UNMAPPED_LEGACY_KEY

DAY_COUNT, DISCOUNT_DAY = 60, 30
STOCK_SIZES = (5, 8, 12, 25, 50, 120, 500)
# Each of these is a daily probability per vehicle. An old vehicle is priced to sell.
SALE_RATE, OLD_VEHICLE_SALE_RATE, REPRICING_RATE = 0.02, 0.06, 0.05
OLD_VEHICLE_SHARE, UNRESOLVED_SHARE = 0.2, 0.03


class SimulatedDealer:
    """A dealer whose `rows` are sorted by age of stock, with the oldest last."""

    def __init__(self, stock_size, rng, vehicle_numbers):
        self._stock_size, self._rng, self._vehicle_numbers = stock_size, rng, vehicle_numbers
        self.rows = [self._create_row() for _ in range(stock_size)]

    def simulate_day(self):
        rng, first_old_index = self._rng, (1 - OLD_VEHICLE_SHARE) * len(self.rows)
        self.rows = [
            row
            for index, row in enumerate(self.rows)
            if rng.random() > (OLD_VEHICLE_SALE_RATE if index >= first_old_index else SALE_RATE)
        ]
        for row in self.rows:
            if rng.random() < REPRICING_RATE:
                row["price"] = round(row["price"] * rng.uniform(0.9, 1.03))
        arrival_count = rng.binomialvariate(self._stock_size - len(self.rows), 0.5)
        self.rows[:0] = [self._create_row() for _ in range(arrival_count)]

    def export_rows(self, *, is_shuffled, price_factor):
        rows = [row | {"price": round(row["price"] * price_factor)} for row in self.rows]
        return self._rng.sample(rows, len(rows)) if is_shuffled else rows

    def _create_row(self):
        key, price = self._rng.choice(list(CATALOGUE)), self._rng.randrange(5_000, 90_000)
        row = make_row(next(self._vehicle_numbers), key, price=price)
        is_unresolved = self._rng.random() < UNRESOLVED_SHARE
        return row | {"redbook": UNMAPPED_LEGACY_KEY} if is_unresolved else row


def build_monitoring(driver):
    listings = pl.concat([driver.state.stock, driver.state.rejected], how="diagonal")
    return build_monitoring_rows(listings, driver.now.date())


def test_audit_sixty_days_of_ordinary_trading_holds_nothing_and_fails_no_check():
    rng, vehicle_numbers, driver = random.Random(1), itertools.count(), PublishingDriver()
    dealers = {
        f"{order}_{size}": SimulatedDealer(size, rng, vehicle_numbers)
        for order, size in itertools.product(("shuffled", "by_age"), STOCK_SIZES)
    }
    start, monitoring_frames, event_counts = driver.now, [], Counter()
    for day in range(DAY_COUNT):
        driver.feeds.now = start + timedelta(days=day)
        exports = {}
        for name, dealer in dealers.items():
            dealer.simulate_day()
            exports[name] = dealer.export_rows(
                is_shuffled=name.startswith("shuffled"),
                price_factor=0.9 if day == DISCOUNT_DAY else 1,
            )
        driver.publish_dealers(exports)
        assert (driver.count_holds(), driver.get_failed_checks()) == ({}, {}), f"day={day}"
        assert driver.commit.row_counts.input_count == sum(map(len, exports.values()))
        monitoring = build_monitoring(driver)
        previous_week = pl.concat([monitoring.clear(), *monitoring_frames[-7:]])
        assert check_dealer_share_rise(monitoring, previous_week, driver.settings.checks).passed
        monitoring_frames.append(monitoring)
        event_counts.update(driver.commit.events["event"])

    assert min(event_counts[event] for event in ("listed", "updated", "delisted")) > 2_000
    assert driver.state.rejected.height > 10
