"""Which files of a feed are active: the latest one, or all parts of the latest snapshot.

Snapshots and supplements supersede only their own kind. `delta_order.py` covers deltas.
"""

from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta

import polars as pl

from stock_pipeline.feeds.file_age import is_date_only
from stock_pipeline.feeds.file_overlaps import FileOverlaps, RowLoader
from stock_pipeline.feeds.files import FeedFile, FileKind, FileStatus, is_later, sort_oldest_first
from stock_pipeline.settings.models import Settings

_LISTING = pl.when(pl.col("stock_no").is_not_null()).then(pl.struct("dealer_id", "stock_no"))


class ActiveFiles:
    """The active files of each feed, updated one file at a time."""

    def __init__(self, files: Iterable[FeedFile], load_rows: RowLoader, settings: Settings) -> None:
        """Start from the active `files`. `load_rows` gives their rows and those of added files."""
        self._listings = FileOverlaps(load_rows, _LISTING)
        self._settings = settings
        self._files = defaultdict[tuple[str | None, str], list[FeedFile]](list)
        for file in files:
            self._files[file.feed, file.kind].append(file)

    def get_snapshot_files(self, feed: str | None) -> list[FeedFile]:
        return self._files.get((feed, FileKind.SNAPSHOT), [])

    def add_file(self, file: FeedFile) -> list[FeedFile]:
        """Add `file` to its feed, and return the files that become superseded, possibly itself."""
        if file.kind == FileKind.DELTA:
            return []
        parts = self._files[file.feed, file.kind]
        if any(is_within_part_window(file, part, self._settings) for part in parts):
            conflicts = [part for part in parts if self._has_overlap(file, part)]
        else:
            conflicts = list(parts)
        for conflict in conflicts:
            if is_later(conflict, file) or self._is_obsolete(file, conflict):
                file.status, file.detail = FileStatus.SUPERSEDED, f"Older than {conflict.path}."
                return [file]
        for conflict in conflicts:
            conflict.status, conflict.detail = FileStatus.SUPERSEDED, f"Replaced by {file.path}."
        parts[:] = [part for part in (*parts, file) if part.status == FileStatus.TAKEN]
        return conflicts

    def _is_obsolete(self, file: FeedFile, conflict: FeedFile) -> bool:
        """Return whether `file` had expired when it arrived, while `conflict` had not."""
        cutoff = file.received_at - timedelta(days=self._settings.feeds.expire_days)
        return bool(
            file.dated_at and conflict.dated_at and file.dated_at <= cutoff < conflict.dated_at
        )

    def _has_overlap(self, file: FeedFile, other: FeedFile) -> bool:
        listings, other_listings = (self._listings.get_keys(f).shared for f in (file, other))
        return file.path == other.path or not listings.isdisjoint(other_listings)


def is_within_part_window(file: FeedFile, other: FeedFile, settings: Settings) -> bool:
    """Return whether the times in the names of `file` and `other` could be those of two parts."""
    timestamp, other_timestamp = file.filename_timestamp, other.filename_timestamp
    if not (timestamp and other_timestamp):
        return False
    if timestamp == other_timestamp and is_date_only(timestamp, settings.timezone):
        return False
    return abs(timestamp - other_timestamp).total_seconds() <= settings.feeds.part_window_seconds


def split_latest_snapshot(
    files: Iterable[FeedFile], settings: Settings
) -> tuple[list[FeedFile], list[FeedFile]]:
    """Split one feed's `files` into the earlier ones, and the latest with its possible parts."""
    ordered = sort_oldest_first(files)
    index = max(len(ordered) - 1, 0)
    while index and is_within_part_window(ordered[index - 1], ordered[index], settings):
        index -= 1
    return ordered[:index], ordered[index:]
