"""Recording an operator's decisions, which the provider's next run applies."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import polars as pl

from stock_pipeline.checks.results import format_truncated_list
from stock_pipeline.errors import UsageError
from stock_pipeline.feeds.files import FileStatus
from stock_pipeline.ids import is_dealer
from stock_pipeline.schemas.datasets import LISTINGS_DATASET, PUBLISHED_DATASET, RAW_FILES_DATASET
from stock_pipeline.schemas.published_tables import STOCK_INT
from stock_pipeline.storage.lake.lake import Lake
from stock_pipeline.storage.lake.published_parts import AUDIT_FAILURES_PART
from stock_pipeline.storage.state.database import StateDatabase
from stock_pipeline.storage.state.invalidations import mark_stale
from stock_pipeline.storage.state.releases import ReleaseKind, record_release
from stock_pipeline.storage.state.rollbacks import record_rollbacks


class ReleaseCounts(NamedTuple):
    listing_count: int
    warning_count: int


class Rollback(NamedTuple):
    path: str
    received_at: datetime


def request_release(
    provider: str, dealer_id: str | None, kind: ReleaseKind, lake: Lake, state: StateDatabase
) -> ReleaseCounts:
    """Record a release for `dealer_id`, or for every dealer, if there is anything to release."""
    if (published := lake.read_dataset(PUBLISHED_DATASET, provider)) is None:
        return ReleaseCounts(0, 0)
    is_selected = is_dealer(dealer_id)
    since = "held_since" if kind is ReleaseKind.HOLDS else "retained_since"
    stock = published.read_part(STOCK_INT.name, ["dealer_id", since]).filter(is_selected)
    warnings = published.read_part(AUDIT_FAILURES_PART).filter(is_selected)
    counts = ReleaseCounts(
        stock[since].count(), warnings.height if kind is ReleaseKind.HOLDS else 0
    )
    if any(counts):
        # A release is matched exactly, so record the stored spelling of `dealer_id`.
        stored_ids = {*stock["dealer_id"], *warnings["dealer_id"]} if dealer_id else {None}
        for stored_id in stored_ids:
            record_release(state, provider, stored_id, kind)
    return counts


def request_rollback(
    provider: str, candidate_paths: Sequence[str], lake: Lake, state: StateDatabase
) -> Rollback:
    """Roll back the latest remaining delivery of the first of `candidate_paths` ever delivered.

    Each is relative to the provider's directory. It can name a zip, or one member of a zip.
    """
    listings = lake.read_dataset(LISTINGS_DATASET, provider)
    raw_files = lake.read_dataset(RAW_FILES_DATASET, provider)
    if not (listings and raw_files):
        raise UsageError(f"Provider {provider!r} has no ingested files. Run `stock-pipeline run`.")
    files = listings.read_part("files")
    known_paths = {*files["path"], *raw_files.rows["path"]}
    path = next((path for path in candidate_paths if path in known_paths), candidate_paths[0])
    files = files.filter(pl.col("status") != FileStatus.ROLLED_BACK)
    arrival_ids = raw_files.rows.filter(path=path)["arrival_id"].implode()
    matches = files.filter((pl.col("path") == path) | pl.col("arrival_id").is_in(arrival_ids))
    if matches.is_empty():
        active_paths = files.filter(status=FileStatus.TAKEN)["path"].to_list()
        raise UsageError(
            f"--file {path} has no delivery to roll back for provider {provider!r}. Pass a `path` "
            f"from feed_files. Active files: {format_truncated_list(active_paths) or 'none'}."
        )
    delivery = matches.filter(pl.col("arrival_id") == pl.max("arrival_id"))
    record_rollbacks(state, provider, delivery)
    mark_stale(state, provider)
    return Rollback(path, delivery.item(0, "received_at"))
