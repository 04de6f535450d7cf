"""The last known values of the listings that leave a snapshot, for `explain`."""

from collections.abc import Iterable

import polars as pl

from stock_pipeline.feeds.file_kinds import is_supplement_row
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY, ROW_KEY, STOCK_LISTINGS

DELISTED_SCHEMA = pl.Schema(
    (column.name, column.dtype)
    for column in STOCK_LISTINGS.select_columns(
        *ROW_KEY, *LISTING_KEY, "vin", "supplied_key", "registration", "sold"
    )
)
_VEHICLE_KEY = (*LISTING_KEY, "vin")


def select_delisted_rows(
    previous_frames: Iterable[pl.DataFrame], rows: pl.DataFrame
) -> pl.DataFrame:
    """Return the listings of `previous_frames` whose vehicles are not in `rows`."""
    previous_rows = pl.concat(frame[*DELISTED_SCHEMA, "action"] for frame in previous_frames)
    is_listing = pl.col("stock_no").is_not_null() & ~is_supplement_row()
    previous_rows = previous_rows.filter(is_listing).drop("action")
    if previous_rows.is_empty():
        return previous_rows
    current_rows = rows[*_VEHICLE_KEY, "action"].filter(~is_supplement_row())
    return previous_rows.join(current_rows, on=_VEHICLE_KEY, how="anti", nulls_equal=True)
