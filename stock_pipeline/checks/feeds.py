"""Checks on a provider's files and feeds."""

from datetime import datetime, timedelta

import polars as pl

from stock_pipeline.checks.results import CheckResult, format_truncated_list
from stock_pipeline.feeds.files import FileKind, FileStatus, is_active_stock_file
from stock_pipeline.feeds.row_validation import is_excluded
from stock_pipeline.feeds.snapshot import Snapshot
from stock_pipeline.feeds.supplements import match_supplement_rows
from stock_pipeline.schemas.enums import CheckName
from stock_pipeline.settings.models import Settings


def check_refused_files(snapshot: Snapshot, refused_files: pl.DataFrame) -> CheckResult:
    """Fail for each of `refused_files`, the outstanding refusals of `snapshot`.

    An active file of which a sheet or list was not read is only a warning.
    """
    refused = _drop_excluded_feeds(refused_files, snapshot)
    partly_read = _drop_excluded_feeds(
        snapshot.files.filter(pl.col("warnings").is_not_null(), status=FileStatus.TAKEN), snapshot
    )
    notes_by_feed = {
        feed: f" The previous file stays active until {_format_expiry(at, snapshot.settings)}."
        for feed, at in (snapshot.get_feed_times().iter_rows() if refused.height else ())
    }
    lines = [
        f"{snapshot.provider}/{path} refused: {detail}.{notes_by_feed.get(feed, '')}"
        for path, detail, feed in refused.select("path", "detail", "feed").iter_rows()
    ]
    lines += [
        f"{snapshot.provider}/{path}: {warnings}."
        for path, warnings in partly_read.select("path", "warnings").iter_rows()
    ]
    fix = " Resend the file, or remove it from the inbox." if refused.height else ""
    file_id = pl.concat_str("path", "sha256", separator=" ", ignore_nulls=True)
    # A feed's later files have the same unread sheet, and must not be notified again.
    affected_ids = [*refused.select(file_id).to_series(), *partly_read["feed"]]
    return CheckResult.from_count(
        CheckName.REFUSED_FILES,
        "refused_file_count",
        len(lines),
        format_truncated_list(lines, " ") + fix,
        affected_ids,
        is_error=bool(refused.height),
    )


def check_late_feeds(snapshot: Snapshot, now: datetime) -> CheckResult:
    settings = snapshot.settings
    late_hours = settings.get_late_hours(snapshot.provider)
    late = snapshot.get_feed_times().filter(pl.col("at") <= now - timedelta(hours=late_hours))
    rows = _drop_excluded_feeds(late, snapshot).sort("at", "feed").rows()
    paths_by_feed = _get_latest_paths(snapshot) if rows else {}
    feeds = [
        f"{feed} (last file {paths_by_feed[feed]}, dated {settings.format_time(at)}; "
        f"expires {_format_expiry(at, settings)})"
        for feed, at in rows
    ]
    # Sent notifications store these ids, so changing their form would repeat each alert.
    affected_ids = [f"{feed} (last on {at:%Y-%m-%d})" for feed, at in rows]
    message = (
        f"No valid file is newer than late_hours={late_hours:g} for "
        f"{format_truncated_list(feeds)}. Contact the provider: a feed's listings are delisted "
        f"when it expires, after feeds.expire_days={settings.feeds.expire_days:g}."
    )
    return CheckResult.from_count(
        CheckName.LATE_FEEDS, "late_feed_count", len(feeds), message, affected_ids
    )


def check_unmatched_supplements(snapshot: Snapshot, listings: pl.DataFrame) -> CheckResult:
    """Fail for each active supplement of which no row matches one of `listings`."""
    supplements = snapshot.files.filter(
        pl.col("rows") > 0, status=FileStatus.TAKEN, kind=FileKind.SUPPLEMENT
    )
    matches = match_supplement_rows(listings, snapshot.rows, snapshot.files)
    unmatched = _drop_excluded_feeds(supplements.join(matches, on="file_id", how="anti"), snapshot)
    paths = [f"{snapshot.provider}/{path}" for path in unmatched["path"]]
    message = (
        f"No row of {format_truncated_list(paths)} matches a listing by VIN, or by dealer and "
        "stock number. A file with URLs but no price, make or key only supplements a stock file."
    )
    return CheckResult.from_count(
        CheckName.UNMATCHED_SUPPLEMENTS, "file_count", len(paths), message, unmatched["feed"]
    )


def _get_latest_paths(snapshot: Snapshot) -> dict[str, str]:
    files = snapshot.files.filter(is_active_stock_file()).sort("dated_at")
    return dict(files.select("feed", "path").iter_rows())


def _format_expiry(feed_time: datetime, settings: Settings) -> str:
    return settings.format_time(feed_time + timedelta(days=settings.feeds.expire_days))


def _drop_excluded_feeds(frame: pl.DataFrame, snapshot: Snapshot) -> pl.DataFrame:
    """Remove from `frame` the feeds that have only excluded dealers, which raise no alert."""
    provider_settings = snapshot.settings.get_provider(snapshot.provider)
    if provider_settings.exclude or frame.is_empty():
        return frame.clear()
    if not provider_settings.exclude_dealers:
        return frame
    excluded_feeds = (
        snapshot.rows.select("feed", "dealer_id", "stock_no")
        .drop_nulls()
        .group_by("feed")
        .agg(is_excluded=is_excluded(provider_settings).all())
        .filter("is_excluded")
    )
    return frame.join(excluded_feeds, on="feed", how="anti", maintain_order="left")
