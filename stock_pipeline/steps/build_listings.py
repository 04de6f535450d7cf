"""`stock_listings`: apply the unparsed files, and the passage of time, to the previous snapshot."""

import hashlib
import logging
import uuid
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import polars as pl

from stock_pipeline.checks.results import format_truncated_list
from stock_pipeline.feeds.files import FileStatus
from stock_pipeline.feeds.held_rows import select_updated_rows
from stock_pipeline.feeds.reader import PARSER_VERSION, ArchiveReader
from stock_pipeline.feeds.row_validation import is_live, select_merged_sources, validate_rows
from stock_pipeline.feeds.snapshot import Snapshot
from stock_pipeline.publishing.audit import HOLD_INPUT_COLUMNS, select_held_rows
from stock_pipeline.publishing.audit_flags import AUDITED_COLUMNS
from stock_pipeline.schemas.additional_columns import add_custom_prefix, conform_listings
from stock_pipeline.schemas.datasets import (
    LISTINGS_DATASET,
    PUBLISHED_DATASET,
    ListingsMetadata,
    RawFilesMetadata,
)
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY, STOCK_LISTINGS
from stock_pipeline.schemas.published_tables import FEED_FILES, STOCK_INT, STOCK_REJECTED
from stock_pipeline.settings.models import Settings
from stock_pipeline.steps.input_versions import InputName, get_day_versions, get_settings_versions
from stock_pipeline.steps.parse_recovery import ParseRecovery
from stock_pipeline.storage.lake.dataset import Dataset, Part, append_rows, merge_input_versions
from stock_pipeline.storage.lake.lake import Lake
from stock_pipeline.storage.state.database import StateDatabase
from stock_pipeline.storage.state.rollbacks import ROLLBACK_KEY, read_rollbacks

logger = logging.getLogger(__name__)

# The active files as last reparsed, before any new file. The audit uses it as its baseline.
REPARSED_PART = "reparsed"
_MERGED_SOURCES_PART = "merged_sources"
_HELD_ROWS_PART = "held_rows"
_MAX_BYTES_PER_BATCH = 2**28  # bounds memory during a long backlog
_MAX_BYTES_PER_BATCH_AFTER_CRASH = 2**24  # the size of the batch may have caused the crash
_TYPICAL_COMPRESSION_RATIO = 10


def build_listings(
    provider: str,
    raw_files: Dataset[RawFilesMetadata],
    settings: Settings,
    lake: Lake,
    state: StateDatabase,
    read_archive: ArchiveReader,
    recovery: ParseRecovery | None = None,
) -> Dataset[ListingsMetadata]:
    """Return the current listings of `provider`. `read_archive` supplies the files' content.

    Without `recovery`, nothing is written. A damaged previous version is rebuilt from the archive.
    """
    now, raw_rows = datetime.now(UTC), raw_files.rows
    previous = lake.read_intact_dataset(LISTINGS_DATASET, provider)
    snapshot = (
        to_snapshot(provider, previous, settings) if previous else Snapshot(provider, settings)
    )
    parts = dict(previous.parts) if previous else {}
    parser_version = _compute_parser_version(provider, settings)
    needs_reparse = previous is not None and previous.metadata.parser_version != parser_version
    parsed_files = snapshot.files
    if needs_reparse:
        refused_files = snapshot.select_outstanding_refusals(raw_rows)
        parsed_files = parsed_files.join(refused_files, on="arrival_id", how="anti")
    unparsed_files = raw_rows.join(parsed_files, on="arrival_id", how="anti")
    if recovery:
        paths_by_digest = dict(unparsed_files.select("sha256", "path").drop_nulls().iter_rows())
        if needs_reparse:
            active_files = snapshot.files.filter(status=FileStatus.TAKEN)
            paths_by_digest.update(active_files.select("archive_sha256", "path").iter_rows())
        recovery.start_parsing(paths_by_digest)
    if needs_reparse:
        snapshot = snapshot.reparse_files(read_archive).drop_files(refused_files)
        parts[REPARSED_PART] = _build_audit_baseline(snapshot, lake)

    read_held_rows = partial(_read_held_rows, provider, settings, lake)
    follows_crash = recovery is not None and recovery.follows_crash
    max_bytes = _MAX_BYTES_PER_BATCH_AFTER_CRASH if follows_crash else _MAX_BYTES_PER_BATCH
    for index, batch in enumerate(_split_into_batches(unparsed_files, max_bytes)):
        if index and recovery:
            # A checkpoint lacks the other input versions, so its provider stays stale.
            checkpoint = _to_dataset(snapshot, parts, raw_rows, now, parsed_file_count=0)
            parts = dict(recovery.commit_checkpoint(checkpoint).parts)
            snapshot = replace(snapshot, delisted=snapshot.delisted.clear())
        snapshot = snapshot.apply_files(batch, read_archive, read_held_rows)
    if file_ids := _find_pending_rollbacks(snapshot.files, read_rollbacks(state, provider)):
        snapshot = snapshot.roll_back_files(file_ids, read_archive)
    snapshot = snapshot.restore_feeds(now, read_archive).expire_feeds(now)
    _log_expired_arrivals(snapshot, unparsed_files)

    listings = _to_dataset(snapshot, parts, raw_rows, now, unparsed_files.height)
    if recovery:
        recovery.finish_parsing()
    input_versions = merge_input_versions(
        raw_files.input_versions,
        get_settings_versions(settings, provider),
        get_day_versions(settings),
        listings.input_versions,
    )
    return replace(listings, input_versions=input_versions)


def _log_expired_arrivals(snapshot: Snapshot, raw_files: pl.DataFrame) -> None:
    """Name those of the new `raw_files` that are too old to publish, which fails no check."""
    if not snapshot.files["is_expired"].any():
        return
    expired_files = snapshot.files.filter("is_expired").join(raw_files, on="arrival_id", how="semi")
    if paths := [f"{snapshot.provider}/{path}" for path in expired_files["path"]]:
        logger.warning(
            "Archived but not published, because the date in the name, or else the modification "
            f"time, is over feeds.expire_days={snapshot.settings.feeds.expire_days:g} ago: "
            f"{format_truncated_list(paths)}."
        )


def _to_dataset(
    snapshot: Snapshot,
    previous_parts: Mapping[str, Part],
    raw_rows: pl.DataFrame,
    now: datetime,
    parsed_file_count: int,
) -> Dataset[ListingsMetadata]:
    settings = snapshot.settings
    rows, deadline = validate_rows(snapshot), snapshot.get_next_deadline(now)
    refused_files = snapshot.select_outstanding_refusals(raw_rows)
    parts = {**previous_parts, "rows": rows, "files": snapshot.files, "refused": refused_files}
    optional_parts = {
        _MERGED_SOURCES_PART: select_merged_sources(snapshot, rows),
        _HELD_ROWS_PART: select_updated_rows(snapshot.held_rows, snapshot.rows),
    }
    parts = {name: part for name, part in parts.items() if name not in optional_parts}
    parts |= {name: frame for name, frame in optional_parts.items() if not frame.is_empty()}
    if not snapshot.delisted.is_empty():
        # Monthly parts bound the history that a run rewrites.
        delisted = snapshot.delisted.with_columns(delisted_at=now)
        parts = append_rows(parts, f"delisted.{now:%Y-%m}", delisted)
    counts = rows.select(live_count=is_live().sum(), sold_count=pl.sum("sold"))
    metadata = ListingsMetadata(
        parser_version=_compute_parser_version(snapshot.provider, settings),
        next_deadline=deadline.timestamp() if deadline else None,
        parsed_file_count=parsed_file_count,
        has_unreadable_files=_has_unreadable_files(refused_files, raw_rows, settings),
        multipart_stems=snapshot.list_multipart_stems(),
        **counts.row(0, named=True),
    )
    return Dataset(parts, metadata, {InputName.LISTINGS: uuid.uuid7().hex})


def _has_unreadable_files(
    refused_files: pl.DataFrame, raw_rows: pl.DataFrame, settings: Settings
) -> bool:
    """Return whether any of `refused_files` could not be fetched, although its size is allowed."""
    if refused_files.is_empty():
        return False
    is_unreadable = pl.col("sha256").is_null() & (pl.col("size") <= settings.feeds.max_file_bytes)
    return not raw_rows.filter(is_unreadable).join(refused_files, on="arrival_id").is_empty()


def to_snapshot(provider: str, listings: Dataset[ListingsMetadata], settings: Settings) -> Snapshot:
    rows = listings.rows
    if not (merged_sources := read_merged_sources(listings)).is_empty():
        rows = pl.concat([rows.filter(pl.col("action").is_null()), merged_sources])
    held_rows = _read_optional_rows(listings, _HELD_ROWS_PART)
    return Snapshot(provider, settings, rows, listings.read_part("files"), held_rows=held_rows)


def read_merged_sources(listings: Dataset[ListingsMetadata]) -> pl.DataFrame:
    """Return the rows of deltas and supplements, and the snapshot rows that deltas replace."""
    return _read_optional_rows(listings, _MERGED_SOURCES_PART)


def _read_optional_rows(listings: Dataset[ListingsMetadata], part_name: str) -> pl.DataFrame:
    if part_name in listings.parts:
        return listings.read_part(part_name)
    return STOCK_LISTINGS.create_empty_frame()


def _read_held_rows(
    provider: str,
    settings: Settings,
    lake: Lake,
    snapshot_rows: pl.DataFrame,
    new_feeds: Collection[str],
) -> pl.DataFrame:
    """Implement `HeldRowReader` for the published dataset of `provider`."""
    published = lake.read_dataset(PUBLISHED_DATASET, provider)
    if published is None or not (new_feeds or published.metadata.row_counts.carried_count):
        return STOCK_LISTINGS.create_empty_frame()
    held_keys = select_held_rows(
        published.read_part(STOCK_INT.name, HOLD_INPUT_COLUMNS),
        published.read_part(STOCK_REJECTED.name, HOLD_INPUT_COLUMNS),
        snapshot_rows,
        new_feeds,
        settings.feeds,
    )
    if held_keys.is_empty():
        return STOCK_LISTINGS.create_empty_frame()
    held_rows = published.read_part(STOCK_INT.name).join(held_keys, on=LISTING_KEY, how="semi")
    return conform_listings(add_custom_prefix(held_rows), settings.custom_fields)


def _build_audit_baseline(reparsed: Snapshot, lake: Lake) -> pl.DataFrame:
    """Return the `reparsed` rows of the published files, and the published rows of other feeds.

    A failed run can leave an active file unpublished, and that file must not be its own baseline.
    """
    columns, rows = [*LISTING_KEY, *AUDITED_COLUMNS], validate_rows(reparsed)
    if (published := lake.read_dataset(PUBLISHED_DATASET, reparsed.provider)) is None:
        return rows.select(columns)
    published_files = published.read_part(FEED_FILES.name).filter(status=FileStatus.TAKEN)
    unchanged_files = reparsed.files.filter(status=FileStatus.TAKEN).join(
        published_files, on=["path", "received_at"], how="semi"
    )
    is_unchanged = pl.col("feed").is_in(unchanged_files["feed"].implode())
    stock = published.read_part(STOCK_INT.name, ["feed", *columns]).filter(~is_unchanged)
    return pl.concat([rows.filter(is_unchanged).select(columns), stock.select(columns)])


def _find_pending_rollbacks(files: pl.DataFrame, rollbacks: pl.DataFrame) -> list[int]:
    if rollbacks.is_empty():
        return []
    matches = files.join(rollbacks, on=list(ROLLBACK_KEY), how="semi", nulls_equal=True)
    return matches.filter(pl.col("status") != FileStatus.ROLLED_BACK)["file_id"].to_list()


def _split_into_batches(raw_files: pl.DataFrame, max_bytes: int) -> list[pl.DataFrame]:
    """Split `raw_files`, oldest first, by their estimated uncompressed size."""
    is_compressed = pl.col("path").str.contains(r"(?i)\.(?:gz|zip|xlsx)$")
    size = pl.col("size") * pl.when(is_compressed).then(_TYPICAL_COMPRESSION_RATIO).otherwise(1)
    ordered_files = raw_files.sort("modified_at", "arrival_id")
    return ordered_files.with_columns(batch=size.cum_sum() // max_bytes).partition_by(
        "batch", include_key=False
    )


def _compute_parser_version(provider: str, settings: Settings) -> str:
    """Return a digest that changes whenever the same bytes could parse differently."""
    options = settings.get_provider(provider).model_dump_json(
        exclude={"exclude", "exclude_dealers", "late_hours"}
    )
    shared_options = settings.model_dump_json(
        include={"fields": True, "feeds": {"max_file_bytes", "private_columns"}}
    )
    text = f"{PARSER_VERSION}{options}{shared_options}"
    return hashlib.sha256(text.encode()).hexdigest()[:16]
