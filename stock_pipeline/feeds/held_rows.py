"""The published rows of held listings, as the rows that deltas update.

A listing that its snapshot omits has no source row, but can stay published under a hold. A delta
that names it ends the hold, and must not clear the columns that the delta lacks.
"""

from collections.abc import Callable, Collection, Sequence

import polars as pl

from stock_pipeline.feeds.file_kinds import is_delta_row
from stock_pipeline.feeds.files import FeedFile, FileKind, is_valid_file
from stock_pipeline.feeds.private_columns import PrivateColumns
from stock_pipeline.schemas.additional_columns import conform_listings
from stock_pipeline.schemas.enums import RowAction
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY, ROW_KEY
from stock_pipeline.settings.models import Settings

# Takes the rows of the active snapshots, and the feeds whose snapshot is new. Returns the published
# rows that are held, or that those snapshots would hold, with the columns of `stock_listings`.
type HeldRowReader = Callable[[pl.DataFrame, Collection[str]], pl.DataFrame]


def update_held_rows(
    held_rows: pl.DataFrame,
    rows: pl.DataFrame,
    new_files: Sequence[FeedFile],
    read_held_rows: HeldRowReader,
) -> pl.DataFrame:
    """Drop the `held_rows` of the feeds with a new snapshot, and add those that deltas may update.

    `rows` are those of all active files, and `new_files` are the files that have become active.
    """
    new_feeds = [str(file.feed) for file in new_files if file.kind == FileKind.SNAPSHOT]
    if new_feeds and not held_rows.is_empty():
        held_rows = held_rows.filter(~pl.col("feed").is_in(new_feeds))
    has_new_delta = any(file.kind == FileKind.DELTA for file in new_files)
    # A snapshot may arrive after a delta that is newer.
    if not (has_new_delta or (new_feeds and rows.select(is_delta_row().any()).item())):
        return held_rows
    snapshot_rows = rows.select(*LISTING_KEY, *ROW_KEY, "feed", "raw_text", "action").filter(
        pl.col("action").is_null()
    )
    frames = [held_rows, read_held_rows(snapshot_rows, new_feeds)]
    return pl.concat(frames, how="diagonal_relaxed").unique(
        LISTING_KEY, keep="last", maintain_order=True
    )


def select_updated_rows(held_rows: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Return the `held_rows` that a delta in `rows` updates, and that no other row replaces."""
    if held_rows.is_empty():
        return held_rows
    valid_rows = rows.select(*LISTING_KEY, "action", "reason").filter(pl.col("reason").is_null())
    is_replacement = pl.col("action").is_null() | (pl.col("action") == RowAction.DELETE)
    return held_rows.join(
        valid_rows.filter(is_delta_row()), on=LISTING_KEY, how="semi", maintain_order="left"
    ).join(valid_rows.filter(is_replacement), on=LISTING_KEY, how="anti", maintain_order="left")


def prepend_held_rows(
    rows: pl.DataFrame, held_rows: pl.DataFrame, files: pl.DataFrame, settings: Settings
) -> pl.DataFrame:
    """Return `rows` after those `held_rows` that they update, which act as snapshot rows."""
    if (updated_rows := select_updated_rows(held_rows, rows)).is_empty():
        return rows
    # The merge reads the columns of a row's file, which are those of its feed's last snapshot.
    last_files = (
        files.filter(is_valid_file(), pl.col("rows") > 0)
        .sort(pl.col("kind") == FileKind.SNAPSHOT, "file_id")
        .unique("feed", keep="last")
    )
    file_id = pl.col("feed").replace_strict(last_files["feed"], last_files["file_id"], default=None)
    # The published row may predate a change of `feeds.private_columns`.
    extra = PrivateColumns(settings.feeds.private_columns).redact_json(updated_rows["extra"])
    base_rows = updated_rows.with_columns(extra, file_id=file_id, sold=False).drop_nulls("file_id")
    return pl.concat([conform_listings(base_rows, settings.custom_fields), rows])
