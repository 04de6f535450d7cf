"""Benchmarks of other input sizes and shapes, and of the lookup rate."""

import time
from collections import Counter
from collections.abc import Callable
from typing import override

from benchmarks.harness import LATENCY_SECONDS, BenchmarkHarness, open_harness, print_timing
from benchmarks.market import create_market
from stock_pipeline.demo.catalogue import encrypt_key
from stock_pipeline.demo.market import Market
from stock_pipeline.settings.operations import LimitSettings
from stock_pipeline.settings.resolution import AutograbSettings


def measure_input_shapes() -> None:
    """Time a first load with a warm cache, for each shape at one size and at 10 times that size."""
    _time_two_sizes("one file of {:,} listings", 30_000, lambda n: create_market(n, 1, 1))
    _time_two_sizes("{:,} files of 3 listings", 3_000, lambda n: create_market(3, n, 1))
    _time_two_sizes("{:,} providers of 100 listings", 20, lambda n: create_market(100, n, n))
    _time_two_sizes("{:,} listings with encrypted keys", 30_000, _create_encrypted_market)


def measure_scaling() -> None:
    """Time the next day's refresh with a warm cache, of 300,000 listings and of 3,000,000."""
    durations = []
    for market_count in (1, 10):
        with open_harness(create_market(listings_per_dealer=0, dealer_count=0)) as harness:
            harness.autograb.latency_seconds = 0
            _deliver_markets(harness, market_count, is_next_day=False)
            harness.time_command("run")
            _deliver_markets(harness, market_count, is_next_day=True)
            durations.append(harness.time_command("run", sample_memory=True))
            print_timing(
                f"{harness.count_listings():,} unsold listings",
                durations[-1],
                f"{durations[-1] / durations[0]:.1f}x the time, {harness.peak_memory_gib:.1f} GiB",
            )


def measure_lookup_rate() -> None:
    """Compare one run's lookup rate, from first to last response, with the theoretical maximum."""
    market = create_market(listings_per_dealer=12_000, dealer_count=1)
    for listing in market.dealers[0].listings:
        listing.fields["key"] = ""
        vehicle = {"id": listing.vehicle.agvi, "redbook_code": listing.vehicle.key}
        body = {"success": True, "confidence": "standard", "vehicle": vehicle}
        market.responses[f"/v2/vehicles/vins/{listing.fields['vin']}"] = body
    with open_harness(market) as harness:
        harness.autograb.billed_requests = requests = _TimestampedCounter()
        harness.deliver_feeds()
        harness.time_command("run")
    seconds = requests.last_updated_at - requests.first_updated_at + LATENCY_SECONDS
    max_in_flight = AutograbSettings().max_in_flight * LimitSettings().max_concurrent_runs
    min_seconds = requests.total() * LATENCY_SECONDS / max_in_flight
    print_timing(
        f"{requests.total():,} lookups", seconds, f"{min_seconds / seconds:.0%} of the maximum rate"
    )


class _TimestampedCounter(Counter[str]):
    """A Counter that records the times of its first and last update."""

    first_updated_at = last_updated_at = 0.0

    @override
    def __setitem__(self, key: str, count: int) -> None:
        self.last_updated_at = time.perf_counter()
        self.first_updated_at = self.first_updated_at or self.last_updated_at
        super().__setitem__(key, count)


def _time_two_sizes(label: str, base_size: int, create: Callable[[int], Market]) -> None:
    durations = []
    for size in (base_size, 10 * base_size):
        with open_harness(create(size)) as harness:
            harness.deliver_feeds()
            harness.populate_response_cache()
            durations.append(harness.time_command("run"))
        print_timing(label.format(size), durations[-1], f"{durations[-1] / durations[0]:.1f}x")


def _create_encrypted_market(listing_count: int) -> Market:
    """Return a market of one dealer, whose `listing_count` listings all have an encrypted key."""
    market = create_market(listing_count, dealer_count=1, provider_count=1)
    cipher_keys = market.catalogue.cipher_keys
    for index, listing in enumerate(market.dealers[0].listings):
        cipher_key = cipher_keys[index % len(cipher_keys)]
        listing.fields["key"] = encrypt_key(listing.vehicle.key, cipher_key)
    return market


def _deliver_markets(harness: BenchmarkHarness, market_count: int, *, is_next_day: bool) -> None:
    # Generate one market at a time, to bound this process's memory.
    for seed in range(market_count):
        harness.market = _create_market_with_unique_dealers(seed)
        if is_next_day:
            harness.market.advance_day()
        harness.deliver_feeds(days_ago=0 if is_next_day else 1)
        harness.populate_response_cache()


def _create_market_with_unique_dealers(seed: int) -> Market:
    """Return a market of 300,000 listings whose dealer ids end in `seed`."""
    market = create_market(
        listings_per_dealer=100, dealer_count=3_000, provider_count=12, seed=seed
    )
    for index, dealer in enumerate(market.dealers):
        dealer_id = f"{dealer.dealer_id}-s{seed}"
        market.dealers[index] = dealer._replace(dealer_id=dealer_id)
        for listing in dealer.listings:
            listing.fields["dealer"] = dealer_id
    return market
