"""Benchmarks of publishing by diff, with 100,000 listings in 1,000 files from 3 providers."""

import contextlib
import logging
import time
import uuid
import warnings
from collections.abc import Iterator
from datetime import UTC, datetime
from unittest.mock import patch

import psutil
from fakesnow.engine import Session
from fakesnow.types import QueryResult, UploadSpec

from benchmarks.harness import BenchmarkHarness, open_harness, print_timing
from benchmarks.market import create_market
from benchmarks.production import use_snowflake
from stock_pipeline.demo.market import Market
from stock_pipeline.factories import create_lake
from stock_pipeline.publishing.commit import compute_commit
from stock_pipeline.publishing.state import CommitInputs, PublishedState
from stock_pipeline.schemas import datasets
from stock_pipeline.schemas.intermediate_tables import RESOLVED
from stock_pipeline.schemas.reference_tables import OVERRIDES, VEHICLES
from stock_pipeline.settings.loader import load_settings
from stock_pipeline.storage.lake.published_parts import read_published_state


def measure_diff_share() -> None:
    """Compare the diff and audit, and the history job, with the next day's refresh."""
    with open_harness(_create_market()) as harness:
        _load_first_day(harness)
        previous_states = _read_states(harness)
        harness.market.advance_day()
        harness.deliver_feeds()
        cpu_seconds_before = _get_system_cpu_seconds()
        refresh_seconds = harness.time_command("run")
        cpu_seconds = _get_system_cpu_seconds() - cpu_seconds_before
        print_timing("refresh", refresh_seconds, f"{cpu_seconds:.2f} s of CPU")
        diff_seconds = sum(_time_commit(harness, *item) for item in previous_states.items())
        print_timing("diff and audit, CPU", diff_seconds, f"{diff_seconds / cpu_seconds:.1%}")
        today = str(load_settings(harness.home).get_today())
        history_seconds = harness.time_command("run", "--from", today, "--to", today)
        print_timing("history job", history_seconds, f"{history_seconds / refresh_seconds:.2f}x")


def measure_one_change() -> None:
    """Count the events, and the statements and rows in fakesnow, for one changed price."""
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    with open_harness(_create_market()) as harness, use_snowflake(harness):
        _load_first_day(harness)
        event_count = _count_events(harness)
        dealer = harness.market.dealers[0]
        listing = next(
            listing
            for listing in dealer.listings
            if listing.fields["status"] != "Sold"
            and listing.expected_outcome == listing.vehicle.key
        )
        listing.fields["price"] = str(int(listing.fields["price"]) - 500)
        harness.market.dealers = [dealer]
        harness.deliver_feeds()
        with _record_statements() as statements:
            seconds = harness.time_command("run")
        print_timing(
            "one changed price",
            seconds,
            f"{_count_events(harness) - event_count} events, {len(statements)} statements",
        )
        for sql, result in statements:
            if sql.startswith("INSERT"):
                print(f"    {result.rowcount:,} rows inserted into {sql.split()[2]}")


def _create_market() -> Market:
    return create_market(listings_per_dealer=100, dealer_count=1_000)


def _load_first_day(harness: BenchmarkHarness) -> None:
    harness.deliver_feeds(days_ago=1)
    harness.autograb.latency_seconds = 0
    harness.time_command("run")


def _read_states(harness: BenchmarkHarness) -> dict[str, PublishedState]:
    lake = create_lake(load_settings(harness.home))
    published = lake.read_provider_datasets(datasets.PUBLISHED_DATASET)
    return {provider: read_published_state(dataset) for provider, dataset in published.items()}


def _count_events(harness: BenchmarkHarness) -> int:
    return sum(state.last_event_number for state in _read_states(harness).values())


def _get_system_cpu_seconds() -> float:
    """Return the CPU time of all processes, because `getrusage` omits a fork server's workers."""
    times = psutil.cpu_times()
    return times.user + times.system


def _time_commit(harness: BenchmarkHarness, provider: str, previous: PublishedState) -> float:
    """Return the CPU seconds to compute the last commit of `provider` again, from `previous`."""
    settings = load_settings(harness.home)
    lake, specs = create_lake(settings), datasets.ASSET_DATASETS
    listings = lake.require_dataset(datasets.LISTINGS_DATASET, provider)
    inputs = CommitInputs(
        provider,
        settings,
        datetime.now(UTC),
        uuid.uuid4().hex,
        listings.rows,
        listings.read_part("files"),
        lake.require_dataset(specs[RESOLVED.name], provider).rows,
        lake.require_dataset(specs[VEHICLES.name]).rows,
        lake.require_dataset(specs[OVERRIDES.name]).rows,
    )
    started_at = time.process_time()
    compute_commit(previous, inputs)
    return time.process_time() - started_at


@contextlib.contextmanager
def _record_statements() -> Iterator[list[tuple[str, QueryResult | UploadSpec]]]:
    """Yield a list that receives the SQL and the result of each statement that fakesnow runs."""
    statements, execute = [], Session.execute

    def execute_and_record(session: Session, sql: str, *arguments, **options) -> object:
        result = execute(session, sql, *arguments, **options)
        statements.append((sql, result))
        return result

    with patch.object(Session, "execute", execute_and_record):
        yield statements
