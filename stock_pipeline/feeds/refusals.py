"""Which refused files still need attention."""

from datetime import timedelta

import polars as pl

from stock_pipeline.feeds.files import FILES_SCHEMA, FileStatus, is_delta_file, is_valid_file
from stock_pipeline.schemas.declarations import TEXT
from stock_pipeline.settings.feeds import FeedSettings

_NO_REFUSALS = pl.DataFrame(schema=FILES_SCHEMA | {"inbox_path": TEXT})


def select_outstanding_refusals(
    files: pl.DataFrame, raw_files: pl.DataFrame, settings: FeedSettings
) -> pl.DataFrame:
    """Return the refused `files` that are not replaced and that `raw_files` has in the inbox.

    The added column `inbox_path` is the path of the file, or of the zip that contains it.
    """
    if FileStatus.REFUSED not in files["status"]:
        return _NO_REFUSALS
    files = files.filter(pl.col("status") == FileStatus.REFUSED, ~_is_replaced(settings))
    inbox_files = (
        raw_files.filter("in_inbox")
        .unique("path", keep="last")
        .select("arrival_id", inbox_path="path")
    )
    return files.join(inbox_files, on="arrival_id", maintain_order="left")


def _is_replaced(settings: FeedSettings) -> pl.Expr:
    def has_later_file(condition: pl.Expr, group: pl.Expr | str) -> pl.Expr:
        arrival_id = pl.col("arrival_id")
        return (arrival_id.filter(condition).max().over(group) > arrival_id).fill_null(False)

    # A delta does not contain the changes of an earlier one.
    is_complete = is_valid_file() & ~is_delta_file()
    # A zip that could not be opened has no feed, so a later zip with its stem replaces it.
    is_unopened_archive = (pl.col("stem") == pl.col("archive_stem")) & pl.col("feed").is_null()
    # One part of a snapshot does not replace another.
    timestamp = pl.col("filename_timestamp")
    gap = timestamp.filter(is_valid_file()).max().over("stem") - timestamp
    window = timedelta(seconds=settings.part_window_seconds)
    is_missing_part = gap.is_between(timedelta(0), window, "right").fill_null(False)
    is_replaced_in_feed = has_later_file(is_complete, pl.coalesce("feed", "stem")) | (
        is_unopened_archive & has_later_file(is_complete, "archive_stem")
    )
    return has_later_file(is_valid_file(), "path") | (is_replaced_in_feed & ~is_missing_part)
