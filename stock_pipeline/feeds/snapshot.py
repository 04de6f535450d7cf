"""A provider's current stock: the rows of each feed's active files."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property, partial

import polars as pl

from stock_pipeline.feeds.active_files import ActiveFiles, split_latest_snapshot
from stock_pipeline.feeds.dealer_spellings import unify_dealer_spellings
from stock_pipeline.feeds.delisted import DELISTED_SCHEMA, select_delisted_rows
from stock_pipeline.feeds.delta_order import order_deltas
from stock_pipeline.feeds.expiry import is_restorable, mark_expired_files
from stock_pipeline.feeds.feed_identifiers import FeedIdentifiers
from stock_pipeline.feeds.feed_matching import FeedMatcher
from stock_pipeline.feeds.file_age import assign_file_dates, compute_feed_times
from stock_pipeline.feeds.file_kinds import (
    assign_actions,
    classify_files,
    is_delta_row,
    keep_stock_feeds,
)
from stock_pipeline.feeds.files import (
    FILES_SCHEMA,
    FeedFile,
    FileKind,
    FileStatus,
    from_frame,
    is_active_stock_file,
    is_delta_file,
    is_valid_file,
    sort_oldest_first,
    to_frame,
    upsert_files,
)
from stock_pipeline.feeds.held_rows import HeldRowReader, update_held_rows
from stock_pipeline.feeds.reader import ArchiveReader, open_raw_files, read_files, reopen_files
from stock_pipeline.feeds.refusals import select_outstanding_refusals
from stock_pipeline.schemas.additional_columns import conform_listings
from stock_pipeline.schemas.declarations import INTEGER, TEXT
from stock_pipeline.schemas.intermediate_tables import STOCK_LISTINGS
from stock_pipeline.settings.models import Settings

_ROLLBACK_DETAIL = "Rolled back by an operator."
_REPARSE_WARNING = "the file keeps its earlier listings, because it can no longer be read: {}"


@dataclass(frozen=True)
class Snapshot:
    """The immutable state of one provider's feeds.

    `rows` has the source rows of the active files, which `validate_rows` merges into listings.
    `files` has every file read so far, and `delisted` has the listings removed since the snapshot
    was loaded. `held_rows` has the last published rows that deltas may update.
    """

    provider: str
    settings: Settings
    rows: pl.DataFrame = field(default_factory=STOCK_LISTINGS.create_empty_frame)
    files: pl.DataFrame = field(default_factory=FILES_SCHEMA.to_frame)
    delisted: pl.DataFrame = field(default_factory=DELISTED_SCHEMA.to_frame)
    held_rows: pl.DataFrame = field(default_factory=STOCK_LISTINGS.create_empty_frame)

    def apply_files(
        self,
        raw_files: pl.DataFrame,
        read_archive: ArchiveReader,
        read_held_rows: HeldRowReader | None = None,
    ) -> Snapshot:
        """Return a snapshot with `raw_files`, which are rows of `raw_feed_files`, applied.

        Each file is parsed and assigned to a feed. The latest snapshot of each feed is active.
        `read_held_rows` is called only if there are deltas.
        """
        new_files, new_rows = self._read_new_files(raw_files, read_archive)
        assign_file_dates(new_files, self.files, self.settings.timezone)
        classify_files(new_files, new_rows, self.settings.get_provider(self.provider))
        new_rows = unify_dealer_spellings(new_files, new_rows, self.files)
        load_rows = partial(self._list_parsed_rows, new_rows)
        active_files = ActiveFiles(self._get_active_files(), load_rows, self.settings)
        new_paths = [file.path for file in new_files]
        matcher = FeedMatcher(self.provider, self.files, new_paths, active_files, load_rows)
        identifiers = FeedIdentifiers(self.files, self.rows)
        superseded_files = []
        for file in sort_oldest_first(new_files):
            if file.status == FileStatus.REFUSED:
                file.feed = matcher.match_by_path(file)
            else:
                matcher.assign_feed(file)
                identifiers.add_file(file)
                superseded_files += active_files.add_file(file)

        new_rows = assign_actions(new_files, identifiers.clear_new_identifiers(new_rows))
        previous_frames = [self.rows]
        if skipped_files := [file for file in new_files if file.status == FileStatus.SUPERSEDED]:
            previous_frames.append(self._attach_file_columns(new_rows, skipped_files))
        snapshot = self._update_files(new_files, new_rows, superseded_files, read_held_rows)
        return snapshot._record_delisted(*previous_frames)

    def activate_files(
        self,
        files: Iterable[FeedFile],
        read_archive: ArchiveReader,
        read_held_rows: HeldRowReader | None = None,
    ) -> Snapshot:
        """Parse `files`, which have feeds already, and let each supersede its feed's older files.

        A file that no longer parses keeps its status and any rows. If active, it gets a warning.
        """
        candidates = (
            replace(file, status=FileStatus.TAKEN, detail=None, is_expired=False) for file in files
        )
        opened_files = reopen_files(candidates, read_archive, self.settings)
        reread_files, rows = read_files(opened_files, self.provider, self.settings)
        parsed_files = [file for file in reread_files if file.status == FileStatus.TAKEN]
        rows = unify_dealer_spellings(parsed_files, rows, self.files)
        classify_files(parsed_files, rows, self.settings.get_provider(self.provider))
        keep_stock_feeds(parsed_files, self.files)
        identifiers = FeedIdentifiers(self.files, self.rows)
        for file in parsed_files:
            identifiers.add_file(file)
        rows = assign_actions(parsed_files, identifiers.clear_new_identifiers(rows))
        parsed_ids = {file.file_id for file in parsed_files}
        other_files = [file for file in self._get_active_files() if file.file_id not in parsed_ids]
        active_files = ActiveFiles(
            other_files, partial(self._list_parsed_rows, rows), self.settings
        )
        superseded_files = [
            superseded
            for file in sort_oldest_first(parsed_files)
            for superseded in active_files.add_file(file)
        ]
        snapshot = self._record_reparse_failures(reread_files)
        return snapshot._update_files(parsed_files, rows, superseded_files, read_held_rows)

    def reparse_files(self, read_archive: ArchiveReader) -> Snapshot:
        """Return a snapshot whose active files are reparsed with the current settings."""
        snapshot = self.activate_files(self._get_active_files(), read_archive)
        # A file that is no longer classified as a snapshot does not supersede its predecessors.
        feeds = self._select_snapshot_feeds().join(
            snapshot._select_snapshot_feeds(), on="feed", how="anti"
        )
        return snapshot._rebuild_feeds(feeds["feed"], read_archive)

    def roll_back_files(self, file_ids: Collection[int], read_archive: ArchiveReader) -> Snapshot:
        """Return a snapshot without `file_ids`. Each feed reverts to its latest remaining files."""
        is_selected = pl.col("file_id").is_in(list(file_ids))
        affected_feeds = self.files.filter(
            is_selected, is_valid_file(), (pl.col("status") == FileStatus.TAKEN) | is_delta_file()
        )["feed"]
        files = self.files.with_columns(
            status=pl.when(is_selected).then(FileStatus.ROLLED_BACK.lit).otherwise("status"),
            detail=pl.when(is_selected).then(pl.lit(_ROLLBACK_DETAIL)).otherwise("detail"),
        )
        snapshot = replace(self, rows=self.rows.filter(~is_selected), files=files)
        return snapshot._rebuild_feeds(affected_feeds, read_archive)._record_delisted(self.rows)

    def restore_feeds(self, now: datetime, read_archive: ArchiveReader) -> Snapshot:
        """Undo each expiry that is not due at `now`, as after a correction of the system clock.

        A `dated_at` after `now` has the same cause, so it becomes `now`.
        """
        cutoff = now - timedelta(days=self.settings.feeds.expire_days)
        files = self.files.with_columns(pl.col("dated_at").clip(upper_bound=now))
        if not files["is_expired"].any():
            return replace(self, files=files)
        is_restored = is_restorable(files, cutoff)
        snapshot = replace(self, files=files.with_columns(pl.col("is_expired") & ~is_restored))
        return snapshot._rebuild_feeds(files.filter(is_restored)["feed"], read_archive)

    def drop_files(self, files: pl.DataFrame) -> Snapshot:
        """Return a snapshot without `files`, so that they can be reread. They must have no rows."""
        return replace(self, files=self.files.join(files, on="file_id", how="anti"))

    def expire_feeds(self, now: datetime) -> Snapshot:
        """Return a snapshot without the feeds that have expired at `now`.

        The active files of an expired feed become superseded, with `is_expired` set.
        """
        feed_settings = self.settings.feeds
        cutoff = now - timedelta(days=feed_settings.expire_days)
        expired_feeds = self.get_feed_times().filter(pl.col("at") <= cutoff)["feed"]
        if expired_feeds.is_empty():
            return self
        is_feed_expired = pl.col("feed").is_in(expired_feeds.implode())
        is_file_expired = is_feed_expired & is_active_stock_file()
        files = mark_expired_files(self.files, is_file_expired, feed_settings.expire_days)
        expired_ids = self.files.filter(is_file_expired)["file_id"].implode()
        is_row_expired = pl.col("file_id").is_in(expired_ids) | (is_feed_expired & is_delta_row())
        snapshot = replace(self, rows=self.rows.filter(~is_row_expired), files=files)
        return snapshot._record_delisted(self.rows.filter(is_row_expired))

    def get_feed_times(self) -> pl.DataFrame:
        """Return each active `feed` and the time `at` from which its age counts."""
        return self._feed_times

    def list_multipart_stems(self) -> list[str]:
        """Return the file name stems of the feeds whose last snapshot has several parts."""
        active_files = self.files.filter(status=FileStatus.TAKEN, kind=FileKind.SNAPSHOT)
        return sorted(set(active_files.filter(pl.col("feed").is_duplicated())["archive_stem"]))

    def get_next_deadline(self, now: datetime) -> datetime | None:
        """Return the first time after `now` at which a feed becomes late or expires."""
        ages = (
            timedelta(hours=self.settings.get_late_hours(self.provider)),
            timedelta(days=self.settings.feeds.expire_days),
        )
        deadlines = (at + age for at in self.get_feed_times()["at"] for age in ages)
        return min((deadline for deadline in deadlines if deadline > now), default=None)

    def select_outstanding_refusals(self, raw_files: pl.DataFrame) -> pl.DataFrame:
        return select_outstanding_refusals(self.files, raw_files, self.settings.feeds)

    @cached_property
    def _feed_times(self) -> pl.DataFrame:
        return compute_feed_times(self.files, is_active_stock_file())

    def _select_snapshot_feeds(self) -> pl.DataFrame:
        return self.files.filter(status=FileStatus.TAKEN, kind=FileKind.SNAPSHOT).select("feed")

    def _get_active_files(self) -> list[FeedFile]:
        return from_frame(self.files.filter(status=FileStatus.TAKEN))

    def _rebuild_feeds(self, feeds: pl.Series, read_archive: ArchiveReader) -> Snapshot:
        """Activate the latest snapshot and supplement of each of `feeds`, and the later deltas.

        An older file is used only if the later ones do not parse with the current settings.
        """
        if feeds.is_empty():
            return self
        remaining_files = defaultdict[tuple[str | None, str], list[FeedFile]](list)
        is_selected = pl.col("feed").is_in(feeds.implode())
        for file in from_frame(self.files.filter(is_valid_file(), is_selected, ~is_delta_file())):
            remaining_files[file.feed, file.kind].append(file)
        snapshot = self
        while remaining_files:
            latest_files = []
            for files in remaining_files.values():
                files[:], latest = split_latest_snapshot(files, self.settings)
                latest_files += latest
            snapshot = snapshot.activate_files(latest_files, read_archive)
            active_files = snapshot.files.filter(status=FileStatus.TAKEN)
            active_groups = set(active_files.select("feed", "kind").iter_rows())
            for group, files in list(remaining_files.items()):
                if group in active_groups or not files:
                    del remaining_files[group]
        # The rows of superseded deltas were dropped, and any of them may apply again.
        deltas = snapshot.files.filter(is_valid_file(), is_delta_file(), ~pl.col("is_expired"))
        return (
            snapshot.activate_files(from_frame(deltas), read_archive) if len(deltas) else snapshot
        )

    def _record_reparse_failures(self, reread_files: list[FeedFile]) -> Snapshot:
        """Set the `warnings` of each active file that is refused in `reread_files`."""
        warnings_by_id = {
            file.file_id: _REPARSE_WARNING.format(file.detail)
            for file in reread_files
            if file.status == FileStatus.REFUSED
        }
        if not warnings_by_id:
            return self
        warnings = pl.col("file_id").replace_strict(warnings_by_id, default=pl.col("warnings"))
        when_active = pl.when(pl.col("status") == FileStatus.TAKEN)
        files = self.files.with_columns(warnings=when_active.then(warnings).otherwise("warnings"))
        return replace(self, files=files)

    def _update_files(
        self,
        parsed_files: list[FeedFile],
        rows: pl.DataFrame,
        superseded_files: list[FeedFile],
        read_held_rows: HeldRowReader | None,
    ) -> Snapshot:
        """Store `parsed_files` with the `rows` of the active ones, and `superseded_files`."""
        changed_files = to_frame([*parsed_files, *superseded_files])
        other_rows = self.rows.filter(~pl.col("file_id").is_in(changed_files["file_id"].implode()))
        active_files = [file for file in parsed_files if file.status == FileStatus.TAKEN]
        rows = pl.concat(
            [
                conform_listings(other_rows, self.settings.custom_fields),
                self._attach_file_columns(rows, active_files),
            ]
        )
        held_rows = self.held_rows
        if read_held_rows:
            held_rows = update_held_rows(held_rows, rows, active_files, read_held_rows)
        rows, files = order_deltas(
            self._restore_feed_order(rows),
            upsert_files(self.files, changed_files),
            held_rows,
            self.settings.feeds,
        )
        return replace(self, rows=rows, files=files, held_rows=held_rows)

    def _restore_feed_order(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Order the feeds of `rows` as in `self.rows`, so that the lake can patch stored rows."""
        feeds = self.rows["feed"].unique(maintain_order=True)
        ranks = rows["feed"].replace_strict(feeds, range(len(feeds)), default=len(feeds))
        return rows if ranks.is_sorted() else rows.sort(ranks, maintain_order=True)

    def _read_new_files(
        self, raw_files: pl.DataFrame, read_archive: ArchiveReader
    ) -> tuple[list[FeedFile], pl.DataFrame]:
        """Parse the files and zip members in `raw_files` that are not in `self.files`."""
        first_file_id = self.files.select(pl.max("file_id").fill_null(0)).item() + 1
        # After a settings change, a zip is resubmitted for its refused members only.
        known_files = self.files[["arrival_id", "path"]].join(
            raw_files, on="arrival_id", how="semi"
        )
        known_keys = set(known_files.iter_rows())
        opened_files = open_raw_files(raw_files, read_archive, first_file_id, self.settings)
        unread_files = (
            (file, content)
            for file, content in opened_files
            if (file.arrival_id, file.path) not in known_keys
        )
        return read_files(unread_files, self.provider, self.settings)

    def _record_delisted(self, *previous_frames: pl.DataFrame) -> Snapshot:
        """Return a snapshot whose `delisted` gains the rows of `previous_frames` not in `rows`."""
        delisted_rows = select_delisted_rows(previous_frames, self.rows)
        return replace(self, delisted=pl.concat([self.delisted, delisted_rows]))

    def _list_parsed_rows(self, new_rows: pl.DataFrame) -> list[pl.DataFrame]:
        """Return `rows` as parsed, which is without default dealers, and then `new_rows`."""
        ids_without_dealers = self.files.filter(pl.col("dealers").list.len() == 0)["file_id"]
        has_own_dealer = ~pl.col("file_id").is_in(ids_without_dealers.implode())
        return [self.rows.with_columns(pl.when(has_own_dealer).then("dealer_id")), new_rows]

    def _attach_file_columns(self, rows: pl.DataFrame, files: list[FeedFile]) -> pl.DataFrame:
        """Return the `rows` that belong to `files`, with `feed` and `source_file` set.

        A null `dealer_id` defaults to the provider's `dealer` setting, and then to the feed name.
        """
        file_ids = pl.Series([file.file_id for file in files], dtype=INTEGER)

        def look_up_values(values: list[str | None]) -> pl.Expr:
            return pl.col("file_id").replace_strict(
                file_ids, values, default=None, return_dtype=TEXT
            )

        default_dealer = pl.lit(self.settings.get_provider(self.provider).dealer or None, TEXT)
        # A join would copy every column of `rows`.
        return (
            rows.filter(pl.col("file_id").is_in(file_ids.implode()))
            .with_columns(
                feed=look_up_values([file.feed for file in files]),
                source_file=look_up_values([file.path for file in files]),
            )
            .with_columns(pl.coalesce("dealer_id", default_dealer, "feed"))
        )
