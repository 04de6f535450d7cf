"""Benchmarks of `explain`, `report` and the report's search, with a year of history."""

import resource
import shutil
import time
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import polars as pl
from playwright.sync_api import sync_playwright

from benchmarks.harness import BenchmarkHarness, open_harness, print_timing
from benchmarks.market import create_market
from stock_pipeline.factories import create_lake
from stock_pipeline.feeds.delisted import DELISTED_SCHEMA
from stock_pipeline.publishing.monitoring import get_monitoring_part_name
from stock_pipeline.schemas.datasets import LISTINGS_DATASET, PUBLISHED_DATASET
from stock_pipeline.schemas.published_tables import STOCK_EVENTS, STOCK_INT, STOCK_REJECTED
from stock_pipeline.settings.loader import load_settings
from stock_pipeline.storage.lake.dataset import Part
from stock_pipeline.storage.lake.event_log import get_segment_name, scan_events
from stock_pipeline.storage.lake.lake import Lake

_DAY_COUNT = 365
_DAYS_PER_SEGMENT = 3  # about 5,000 events, as in a real log
# The daily rates of `Market.advance_day`: 2% listed, 2% delisted and 5% repriced.
_DAILY_EVENT_SHARE, _DAILY_DELISTED_SHARE = 0.09, 0.02
_UNRESOLVED_INTERVAL = 7  # with the market's own faults, this gives over 50,000 rejected rows
_SEARCH_SCRIPT = """async (text) => {
  const input = document.getElementById("search"), start = performance.now();
  input.value = text;
  input.dispatchEvent(new Event("input"));
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return performance.now() - start;
}"""


def measure_diagnostics() -> None:
    """Time `explain`, `report` and a search at 300,000 listings with a year of events."""
    market = create_market(listings_per_dealer=102, dealer_count=3_000, provider_count=12)
    for dealer in market.dealers:
        for listing in dealer.listings[1::_UNRESOLVED_INTERVAL]:
            listing.fields |= dict.fromkeys(("key", "nvic", "agvi"), "")
            listing.fields["vin"] = listing.fields["vin"][:11]
    with open_harness(market) as harness:
        harness.deliver_feeds()
        harness.populate_response_cache()
        harness.autograb.latency_seconds = 0
        harness.time_command("run")
        lake = create_lake(load_settings(harness.home))
        for provider in lake.read_provider_datasets(PUBLISHED_DATASET):
            _add_history(lake, provider)
            _add_monitoring_days(lake, provider)
        _time_commands(harness, lake)
        _time_page(harness.home / "report.html")


def _add_history(lake: Lake, provider: str) -> None:
    """Prepend a year of events and delisted rows, generated from the current listings.

    Every current listing dates from the first day, so `explain` must read the provider's whole log.
    """
    published = lake.require_dataset(PUBLISHED_DATASET, provider)
    listings = lake.require_dataset(LISTINGS_DATASET, provider)
    first_events, rows = scan_events(published).collect(), listings.rows
    now = first_events.item(0, "event_at")
    started_at = now - timedelta(days=_DAY_COUNT)
    segments: dict[str, Part] = {
        get_segment_name(1): first_events.with_columns(event_at=pl.lit(started_at))
    }
    event_count = first_events.height
    for day in range(_DAYS_PER_SEGMENT, _DAY_COUNT + 1, _DAYS_PER_SEGMENT):
        events = first_events.sample(fraction=_DAILY_EVENT_SHARE * _DAYS_PER_SEGMENT, seed=day)
        segments[get_segment_name(event_count + 1)] = events.with_columns(
            event_number=event_count + 1 + pl.int_range(pl.len()),
            event_at=pl.lit(started_at + timedelta(days=day)),
            event=pl.lit("updated"),
            changed_columns=pl.lit("price"),
            previous_price="price",
        ).lazy()
        event_count += events.height
    stock = published.scan_part(STOCK_INT.name).with_columns(first_seen_at=pl.lit(started_at))
    parts = {**published.parts, **segments, STOCK_INT.name: stock}
    metadata = published.metadata.model_copy(update={"last_event_number": event_count})
    lake.commit_dataset(
        PUBLISHED_DATASET, provider, replace(published, parts=parts, metadata=metadata)
    )

    delisted = {
        f"delisted.{started_at + timedelta(days=month * 31):%Y-%m}": rows.select(*DELISTED_SCHEMA)
        .sample(fraction=_DAILY_DELISTED_SHARE * _DAY_COUNT / 12, seed=month)
        .with_columns(
            pl.col("stock_no") + f"-{month}",
            pl.col("vin").str.reverse(),
            delisted_at=pl.lit(now),
        )
        for month in range(12)
    }
    lake.commit_dataset(
        LISTINGS_DATASET, provider, replace(listings, parts={**listings.parts, **delisted})
    )


def _add_monitoring_days(lake: Lake, provider: str) -> None:
    """Repeat today's monitoring rows for each day of the past year."""
    published = lake.require_dataset(PUBLISHED_DATASET, provider)
    today = published.metadata.day
    rows = published.read_part(get_monitoring_part_name(today)).drop("day")
    days = pl.date_range(today - timedelta(days=_DAY_COUNT), today, eager=True).to_frame("day")
    parts = {
        get_monitoring_part_name(month): month_days.join(rows, how="cross")
        for (month,), month_days in days.group_by(month=pl.col("day").dt.month_start())
    }
    lake.commit_dataset(
        PUBLISHED_DATASET, provider, replace(published, parts={**published.parts, **parts})
    )


def _time_commands(harness: BenchmarkHarness, lake: Lake) -> None:
    *_, published = publications = lake.read_provider_datasets(PUBLISHED_DATASET).values()
    event_count = sum(dataset.metadata.last_event_number for dataset in publications)
    print(f"  {harness.count_listings():,} listings, {event_count:,} rows in {STOCK_EVENTS.name}")
    listing = published.read_part(STOCK_INT.name).row(-1, named=True)
    rejected = published.read_part(STOCK_REJECTED.name).row(-1, named=True)
    for label, arguments in {
        "explain a published stock number": ["explain", listing["stock_no"]],
        "explain a listing_id": ["explain", listing["listing_id"]],
        "explain a rejected stock number": ["explain", rejected["stock_no"]],
        "explain 10 listings that share a key": ["explain", listing["redbook_vehicle_key"]],
        "report": ["report", "--out", str(harness.home / "report.html")],
    }.items():
        cpu_seconds_before = _get_child_cpu_seconds()
        seconds = harness.time_command(*arguments)
        print_timing(
            label, seconds, f"{_get_child_cpu_seconds() - cpu_seconds_before:.2f} s of CPU"
        )


def _time_page(path: Path) -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        started_at = time.perf_counter()
        page.goto(path.as_uri())
        details = f"{page.inner_text('#match-count')} rows, {path.stat().st_size / 2**20:.0f} MiB"
        print_timing("open the page", time.perf_counter() - started_at, details)
        texts = ("t", "toyota hilux 2020", "6t1", "absent", "")
        milliseconds = max(page.evaluate(_SEARCH_SCRIPT, text) for text in texts)
        print_timing(f"slowest of {len(texts)} searches, until painted", milliseconds / 1_000)


def _get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
