"""Building `stock_daily` from the event log."""

from datetime import date

import polars as pl

from stock_pipeline.feeds.row_validation import is_invalid
from stock_pipeline.publishing.queries import run_query
from stock_pipeline.schemas.declarations import TEXT
from stock_pipeline.schemas.enums import EventType
from stock_pipeline.schemas.frames import build_null_column, conform_frame
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY
from stock_pipeline.schemas.published_tables import STOCK_DAILY

# The lake also stores `key_source`, so that the monitoring table can be built from a stored day.
DAILY_SCHEMA = pl.Schema({**STOCK_DAILY.schema, "key_source": TEXT})
NO_LISTINGS_REASON = "no_listings"


def to_daily_rows(rows: pl.DataFrame, day: date) -> pl.DataFrame:
    """Select DAILY_SCHEMA from `rows`, with nulls for the columns that it lacks."""
    present = {"day", *rows.columns}
    missing = [build_null_column(n, dtype) for n, dtype in DAILY_SCHEMA.items() if n not in present]
    return conform_frame(rows.with_columns(*missing, day=day), DAILY_SCHEMA)


def select_daily_rejections(rejected: pl.DataFrame, day: date) -> pl.DataFrame:
    """Return the `stock_daily` rows for `rejected`: one per listing, and none for invalid rows."""
    names = [name for name in DAILY_SCHEMA if name in rejected and name != "redbook_vehicle_key"]
    valid_rows = rejected[names].lazy().filter(~is_invalid())
    listings = valid_rows.unique(LISTING_KEY, keep="last", maintain_order=True)
    return to_daily_rows(run_query(listings), day)


def build_empty_day_row(provider: str, day: date) -> pl.DataFrame:
    """Return the row that distinguishes a recorded `day` without listings from a missing one."""
    return to_daily_rows(pl.DataFrame({"provider": provider, "reason": NO_LISTINGS_REASON}), day)


def apply_events(listings: pl.DataFrame, events: pl.DataFrame, day: date) -> pl.DataFrame:
    """Return the published daily rows `listings` after `events`, which are in log order."""
    last_events = events.unique("listing_id", keep="last", maintain_order=True)
    unchanged = listings.join(last_events, on="listing_id", how="anti", maintain_order="left")
    changed = last_events.filter(pl.col("event") != EventType.DELISTED)
    return pl.concat([unchanged.with_columns(day=day), to_daily_rows(changed, day)])
