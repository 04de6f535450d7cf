"""The time from which a file's lateness and expiry count."""

from collections.abc import Sequence
from datetime import UTC, datetime, time, timedelta
from operator import attrgetter
from typing import NamedTuple
from zoneinfo import ZoneInfo

import polars as pl

from stock_pipeline.feeds.files import FeedFile, FileKind, is_delta_file, is_valid_file


class _Delivery(NamedTuple):
    arrival_id: int
    sha256: str | None
    dated_at: datetime


def assign_file_dates(
    files: Sequence[FeedFile], known_files: pl.DataFrame, timezone: ZoneInfo
) -> None:
    """Set `dated_at` of the new `files`. `known_files` has the earlier deliveries of their paths.

    A rewritten path counts from its arrival, because tools such as rsync and unzip preserve old
    modification times. Only a copy of the same bytes under a dated name is no fresher.
    """
    paths = pl.lit([file.path for file in files], pl.List(pl.String))
    previous_rows = (
        known_files["path", *_Delivery._fields]
        .filter(pl.col("path").is_in(paths), pl.col("sha256").is_not_null())
        .unique("path", keep="last")
    )
    previous_by_path = {path: _Delivery(*row) for path, *row in previous_rows.iter_rows()}
    for file in sorted(files, key=attrgetter("arrival_id")):
        previous = previous_by_path.get(file.path)
        if previous is None or previous.arrival_id >= file.arrival_id:
            file.dated_at = min(_get_own_timestamp(file, timezone), file.received_at)
        elif file.filename_timestamp and file.sha256 == previous.sha256:
            file.dated_at = previous.dated_at
        else:
            file.dated_at = file.received_at
        if file.sha256:
            previous_by_path[file.path] = _Delivery(file.arrival_id, file.sha256, file.dated_at)


def compute_feed_times(files: pl.DataFrame, is_counted: pl.Expr) -> pl.DataFrame:
    """Return each `feed` with a file that `is_counted`, and the time `at` of its newest such file.

    Deltas and snapshots of one dealer can be in different feeds, and each then refreshes the other.
    """
    times = files.filter(is_counted).group_by("feed").agg(at=pl.max("dated_at"))
    is_delta = is_delta_file()
    if len(times) < 2 or FileKind.DELTA not in files["kind"]:
        return times
    links = (
        files.filter(is_valid_file(), pl.col("kind") != FileKind.SUPPLEMENT)
        .explode("dealers", empty_as_null=False)
        .group_by("feed", "dealers")
        .agg(has_deltas=is_delta.any())
        .join(times, on="feed")
    )
    # One snapshot feed does not refresh another: a dealer's new and used stock age separately.
    newest = pl.col("at").filter(pl.col("has_deltas")).max().over("dealers")
    linked_time = pl.when("has_deltas").then(pl.max("at").over("dealers")).otherwise(newest)
    linked_times = links.select("feed", at=linked_time)
    return pl.concat([times, linked_times]).group_by("feed").agg(pl.max("at"))


def is_date_only(timestamp: datetime, timezone: ZoneInfo) -> bool:
    """Return whether the filename `timestamp` is a date without a time of day."""
    return timestamp.astimezone(timezone).time() == time.min


def _get_own_timestamp(file: FeedFile, timezone: ZoneInfo) -> datetime:
    if not (timestamp := file.filename_timestamp):
        return file.modified_at
    if is_date_only(timestamp, timezone):
        return (timestamp.astimezone(timezone) + timedelta(days=1, seconds=-1)).astimezone(UTC)
    return timestamp
