"""Reconstructing end-of-day listings from the archive, for the days before the event log."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from functools import partial
from itertools import zip_longest

import polars as pl

from stock_pipeline.feeds.active_files import split_latest_snapshot
from stock_pipeline.feeds.files import (
    FeedFile,
    FileKind,
    from_frame,
    is_delta_file,
    is_valid_file,
)
from stock_pipeline.feeds.held_rows import select_updated_rows
from stock_pipeline.feeds.reader import ArchiveReader
from stock_pipeline.feeds.row_validation import is_live, validate_rows
from stock_pipeline.feeds.snapshot import Snapshot
from stock_pipeline.publishing.audit import is_hold_continued, is_majority, select_held_rows
from stock_pipeline.publishing.audit_flags import is_hold_over
from stock_pipeline.publishing.state import ReleaseTimes
from stock_pipeline.schemas.additional_columns import conform_listings
from stock_pipeline.schemas.declarations import TEXT, TIME
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY
from stock_pipeline.settings.models import Settings

# Returns the hold releases that were recorded up to a time in epoch seconds.
type ReleaseTimesGetter = Callable[[float], ReleaseTimes]

_DEALER_IN_FEED = ("feed", "dealer_id")


def replay_days(
    provider: str,
    settings: Settings,
    files: pl.DataFrame,
    read_archive: ArchiveReader,
    days: Sequence[date],
    get_release_times: ReleaseTimesGetter,
) -> Iterator[tuple[date, pl.DataFrame]]:
    """Yield each of the ascending `days` with the validated and held rows at the end of that day.

    `files` has the feed assignments of the live pipeline, so feed names and default dealers match
    the published ones. Of the audit's conditions, only the omission of most listings is applied.
    """
    # Start early enough to see the file before any hold that is active on the first day.
    first_day = days[0] - timedelta(days=math.ceil(settings.feeds.hold_hours / 24))
    pending_files = _sort_by_effective_time(files, settings.get_day_end(first_day), settings)
    snapshot = Snapshot(provider, settings)
    rows = _select_current_rows(snapshot)
    for offset in range((days[-1] - first_day).days + 1):
        day = first_day + timedelta(days=offset)
        end_of_day = min(settings.get_day_end(day) - timedelta(microseconds=1), datetime.now(UTC))
        new_files = defaultdict[str | None, list[FeedFile]](list)
        while pending_files and pending_files[-1].received_at <= end_of_day:
            file = pending_files.pop()
            new_files[file.feed].append(file)
        if offset:
            # Batch n has each feed's nth file, because a hold keeps the previous file's rows.
            batches = [list(filter(None, batch)) for batch in zip_longest(*new_files.values())]
        else:  # no hold that starts before the end of `first_day` lasts
            batches = [[f for group in new_files.values() for f in _select_latest(group, settings)]]
        batches = batches or [[]]
        for batch in batches:
            now = end_of_day if batch is batches[-1] else min(file.received_at for file in batch)
            read_held_rows = partial(_read_held_rows, rows, settings)
            snapshot = snapshot.activate_files(batch, read_archive, read_held_rows)
            snapshot = replace(
                snapshot.expire_feeds(now),
                delisted=snapshot.delisted,
                held_rows=select_updated_rows(snapshot.held_rows, snapshot.rows),
            )
            held_rows = _carry_over_rows(rows, snapshot, now, get_release_times(now.timestamp()))
            rows = pl.concat([_select_current_rows(snapshot), held_rows])
        if day in days:
            yield day, rows


def _sort_by_effective_time(
    files: pl.DataFrame, start: datetime, settings: Settings
) -> list[FeedFile]:
    """Return the valid `files` that can be active from `start` on, the newest first.

    In the result, `received_at` is the time from which the file applies.
    """
    own_time = pl.min_horizontal(pl.coalesce("filename_timestamp", "modified_at"), "received_at")
    # A later delivery of a path cannot apply before an earlier one.
    is_out_of_order = own_time < own_time.cum_max().over("path")
    effective_time = pl.when(is_out_of_order).then("received_at").otherwise(own_time)
    # A delta can apply for longer than `expire_days`, and keep an older snapshot active.
    has_deltas = is_delta_file().any()
    is_recent = pl.col("received_at") >= start - timedelta(days=settings.feeds.expire_days)
    return from_frame(
        files.filter(is_valid_file(), pl.col("kind") != FileKind.SUPPLEMENT)
        .with_columns(received_at=effective_time, dated_at=effective_time)
        .filter(is_recent | has_deltas)
        .sort("received_at", "modified_at", "file_id", descending=True)
    )


def _select_latest(files: list[FeedFile], settings: Settings) -> list[FeedFile]:
    """Return the latest snapshot among one feed's `files`, and all of its deltas."""
    snapshots = [file for file in files if file.kind == FileKind.SNAPSHOT]
    deltas = [file for file in files if file.kind == FileKind.DELTA]
    return split_latest_snapshot(snapshots, settings)[1] + deltas


def _select_current_rows(snapshot: Snapshot) -> pl.DataFrame:
    rows = conform_listings(validate_rows(snapshot), snapshot.settings.custom_fields)
    return rows.with_columns(held_since=pl.lit(None, TIME))


def _read_held_rows(
    previous_rows: pl.DataFrame,
    settings: Settings,
    snapshot_rows: pl.DataFrame,
    new_feeds: Collection[str],
) -> pl.DataFrame:
    """Implement `HeldRowReader` for `previous_rows`, whose live listings count as published."""
    stock = previous_rows.filter(is_live())
    held_rows = select_held_rows(stock, stock.clear(), snapshot_rows, new_feeds, settings.feeds)
    return held_rows.drop("held_since").with_columns(action=pl.lit(None, TEXT))


def _carry_over_rows(
    previous_rows: pl.DataFrame, snapshot: Snapshot, now: datetime, release_times: ReleaseTimes
) -> pl.DataFrame:
    """Return the live listings of `previous_rows` that `snapshot` omits and that are held."""
    settings, held_since = snapshot.settings.feeds, pl.col("held_since")
    is_omitted, was_held = pl.col("is_present").is_null(), held_since.is_not_null()
    is_held = is_hold_continued(is_omitted, was_held, pl.lit(True), _DEALER_IN_FEED) | (
        is_omitted & is_majority(is_omitted, _DEALER_IN_FEED, settings)
    )
    present = snapshot.rows.select(LISTING_KEY).unique().with_columns(is_present=True)
    return (
        previous_rows.filter(is_live())
        .join(present, on=LISTING_KEY, how="left", maintain_order="left")
        .filter(is_held)
        .join(snapshot.get_feed_times(), on="feed", maintain_order="left")
        .with_columns(held_since.fill_null(pl.col("at")))
        .filter(~is_hold_over(held_since, now, release_times, settings))
        .drop("is_present", "at")
    )
