"""What happened to each feed between the last commit and this one."""

import json
from collections.abc import Mapping, Set
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import polars as pl

from stock_pipeline.feeds.files import FileKind, FileStatus, is_active_stock_file, is_valid_file
from stock_pipeline.publishing.queries import is_among, run_query
from stock_pipeline.publishing.state import PublishedState
from stock_pipeline.schemas.declarations import INTEGER

_DELIVERY_KEY = ["path", "received_at"]


class StockFile(NamedTuple):
    """The columns of a snapshot or a delta in the file table that the audit uses."""

    feed: str
    file_id: int
    path: str
    kind: str
    status: str
    rows: int
    headers: str | None
    required_headers: str | None


@dataclass(frozen=True)
class FeedChanges:
    active_file_ids: Mapping[str, int]  # of each feed's newest active file
    # The previous and the active snapshot of each feed that has a new file and had a snapshot.
    replaced_snapshots: Mapping[str, tuple[StockFile, StockFile]]
    new_file_feeds: Set[str]
    rolled_back_feeds: Set[str]
    expired_feeds: Set[str]
    new_delta_ids: Set[int]

    def has_new_file(self, feed: pl.Expr) -> pl.Expr:
        """Match the feeds whose rows changed because a provider delivered a snapshot."""
        return is_among(feed, self.new_file_feeds)

    def has_comparable_file(self, feed: pl.Expr) -> pl.Expr:
        """Match the feeds whose new snapshot has the same last column as the previous one."""
        feeds = (
            name
            for name, (previous, current) in self.replaced_snapshots.items()
            if (header := _get_last_header(current)) is not None
            and header == _get_last_header(previous)
        )
        return is_among(feed, feeds)

    def is_from_new_delta(self) -> pl.Expr:
        """Match the rows that a delta names for the first time in this commit."""
        return is_among(pl.col("file_id"), self.new_delta_ids)

    def is_rolled_back(self, feed: pl.Expr) -> pl.Expr:
        """Match the feeds that a rollback reverted to an earlier file, or left without one."""
        return is_among(feed, self.rolled_back_feeds)

    def has_expired(self, feed: pl.Expr) -> pl.Expr:
        return is_among(feed, self.expired_feeds)

    def get_active_file_id(self, feed: pl.Expr) -> pl.Expr:
        return feed.replace_strict(self.active_file_ids, default=None, return_dtype=INTEGER)


def compare_feeds(published: PublishedState, files: pl.DataFrame) -> FeedChanges:
    """Compare the files that were active in `published` with those that are active in `files`."""
    previous_files = _collect_files(
        published.files.lazy()
        .filter(status=FileStatus.TAKEN)
        .select("feed", *_DELIVERY_KEY)
        .join(files.lazy(), on=_DELIVERY_KEY, how="left", maintain_order="left")
        .filter(pl.col("kind").ne_missing(FileKind.SUPPLEMENT))
    )
    current_files = _collect_files(files.lazy().filter(is_active_stock_file()))
    previous_ids = {file.file_id for file in previous_files}
    activated = [file for file in current_files if file.file_id not in previous_ids]
    rolled_back_feeds = _find_rolled_back_feeds(previous_files, published.stock)

    # A file that a rollback activates again is not a delivery.
    delivered = activated
    if rolled_back_feeds or any(file.kind == FileKind.DELTA for file in activated):
        unknown = files.join(published.files.filter(is_valid_file()), on=_DELIVERY_KEY, how="anti")
        unknown_ids = set(unknown["file_id"])
        delivered = [file for file in activated if file.file_id in unknown_ids]
    # A snapshot that arrives together with a rollback is audited like any other.
    rolled_back_feeds -= _index_snapshots(delivered).keys()
    new_file_feeds = _index_snapshots(activated).keys() - rolled_back_feeds

    active_file_ids = {
        file.feed: file.file_id for file in sorted(current_files, key=attrgetter("file_id"))
    }
    expired_feeds = {file.feed for file in previous_files} - {*active_file_ids, *rolled_back_feeds}
    if expired_feeds:
        expired_feeds &= set(files["feed"].filter(files["is_expired"]))
    previous, current = _index_snapshots(previous_files), _index_snapshots(current_files)
    return FeedChanges(
        active_file_ids,
        {feed: (previous[feed], current[feed]) for feed in new_file_feeds if feed in previous},
        new_file_feeds,
        rolled_back_feeds,
        expired_feeds,
        {file.file_id for file in delivered if file.kind == FileKind.DELTA},
    )


def _collect_files(files: pl.LazyFrame) -> list[StockFile]:
    return [StockFile(*row) for row in run_query(files.select(StockFile._fields)).rows()]


def _index_snapshots(files: list[StockFile]) -> dict[str, StockFile]:
    """Return the last snapshot of each feed in `files`."""
    return {file.feed: file for file in files if file.kind == FileKind.SNAPSHOT}


def _find_rolled_back_feeds(previous_files: list[StockFile], stock: pl.DataFrame) -> set[str]:
    rolled_back = [file for file in previous_files if file.status == FileStatus.ROLLED_BACK]
    feeds = {file.feed for file in rolled_back}
    # The rows of a delta are in the feeds of their dealers' snapshots.
    if delta_paths := [file.path for file in rolled_back if file.kind == FileKind.DELTA]:
        feeds.update(stock["feed"].filter(stock["source_file"].is_in(delta_paths)).unique())
    return feeds


def _get_last_header(file: StockFile) -> str | None:
    headers: list[str] = json.loads(file.headers or "[]")
    return headers[-1] if headers else None
