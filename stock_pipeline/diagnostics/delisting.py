"""When and why a listing left its feed."""

from datetime import datetime

import polars as pl

from stock_pipeline.diagnostics.search import ListingMatch
from stock_pipeline.feeds.files import (
    FeedFile,
    FileKind,
    FileStatus,
    from_frame,
    is_later,
    is_valid_file,
    sort_oldest_first,
)
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY
from stock_pipeline.settings.models import Settings
from stock_pipeline.storage.lake.published_parts import FORMER_LISTINGS_PART


def describe_delisting(match: ListingMatch, last_file: FeedFile, settings: Settings) -> str:
    """Return the outcome of the delisted `match`, whose last row is from `last_file`."""
    # A delisted row does not store its action.
    cause = "Sold or deleted by a delta" if last_file.kind == FileKind.DELTA else "Sold"
    event = f"{cause}, and removed" if match.row["sold"] else "Delisted"
    delisted_at = settings.format_time(match.row["delisted_at"])
    if last_file.status == FileStatus.ROLLED_BACK:
        return f"{event} on {delisted_at}, because {last_file.path} was rolled back."
    if last_file.is_expired or not (next_file := _find_next_file(match, last_file)):
        return f"{event} on {delisted_at}, because its feed expired."
    if hold_end := _find_hold_end(match):
        ended_at = settings.format_time(hold_end)
        return f"{event} on {ended_at}, when its hold ended: {next_file.path} omitted it."
    omitted_at = settings.format_time(next_file.filename_timestamp or next_file.received_at)
    return f"{event} on {omitted_at}: {next_file.path} omitted it."


def _find_next_file(match: ListingMatch, last_file: FeedFile) -> FeedFile | None:
    feed_files = match.listings.read_part("files").filter(is_valid_file(), feed=last_file.feed)
    later_files = (file for file in from_frame(feed_files) if is_later(file, last_file))
    return next(iter(sort_oldest_first(later_files)), None)


def _find_hold_end(match: ListingMatch) -> datetime | None:
    """Return when the hold of `match` ended, if it was recently delisted from one."""
    key = {name: match.row[name] for name in LISTING_KEY}
    holds = match.published.read_part(FORMER_LISTINGS_PART).filter(
        pl.col("held_since") >= match.row["delisted_at"], **key
    )
    return next(iter(holds["delisted_at"]), None)
