"""Listing identity: whether two rows are the same vehicle, and the ids that follow from it."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import polars as pl

from stock_pipeline.publishing.diff import (
    add_old_prefix,
    get_old,
    has_changed,
    is_delisted,
    is_listed,
    select_old_rows,
)
from stock_pipeline.publishing.queries import build_time_literal, find_indexes, flag_rows
from stock_pipeline.publishing.state import FORMER_LISTINGS_SCHEMA
from stock_pipeline.resolution.codes import is_valid_vin
from stock_pipeline.resolution.vehicle_identity import is_same_vehicle
from stock_pipeline.schemas.enums import EventType
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY

# A vehicle that returns to its feed within this period gets its id back.
_FORMER_LISTING_RETENTION = timedelta(days=30)
_IDENTITY_COLUMNS = ("listing_id", "first_seen_at", "last_valid_vin")


def match_vehicles(diff: pl.DataFrame, placeholder_prefixes: Sequence[str]) -> pl.DataFrame:
    """Add `vin_is_valid`, `last_valid_vin` and `is_same_vehicle` to `diff`."""
    diff = diff.with_columns(vin_is_valid=is_valid_vin(pl.col("vin"), placeholder_prefixes))
    diff = diff.with_columns(last_valid_vin=pl.when("vin_is_valid").then("vin"))
    is_comparable = pl.col("is_present") & pl.col("was_published")
    is_changed = has_changed("last_valid_vin", "make", "model")
    is_other_vehicle = flag_rows(diff, is_comparable & is_changed, lambda: ~is_same_vehicle())
    return diff.with_columns(is_same_vehicle=is_comparable & ~is_other_vehicle)


def assign_listing_ids(
    diff: pl.DataFrame, former_listings: pl.DataFrame, commit_id: str, now: datetime
) -> pl.DataFrame:
    """Add `listing_id` and `first_seen_at` from the published row, a former listing, or anew."""
    indexes = find_indexes(diff, is_listed() & ~pl.col("is_same_vehicle"))
    new_rows = diff[[*LISTING_KEY, "last_valid_vin", "make", "model"]][indexes].hstack([indexes])
    serial_number = pl.int_range(1, pl.len() + 1).cast(pl.String).str.zfill(8)
    assigned = _join_former_listings(new_rows, former_listings).select(
        listing_id=get_old("listing_id").fill_null(commit_id[:24] + serial_number),
        first_seen_at=get_old("first_seen_at").fill_null(build_time_literal(now)),
        last_valid_vin=pl.coalesce("last_valid_vin", get_old("last_valid_vin")),
    )
    when_same = pl.when("is_same_vehicle")
    inherited = diff.select(
        listing_id=when_same.then(get_old("listing_id")),
        first_seen_at=when_same.then(get_old("first_seen_at")),
        last_valid_vin=pl.coalesce("last_valid_vin", when_same.then(get_old("last_valid_vin"))),
    )
    return diff.with_columns(column.scatter(indexes, assigned[column.name]) for column in inherited)


def update_former_listings(
    former_listings: pl.DataFrame, diff: pl.DataFrame, now: datetime
) -> pl.DataFrame:
    """Add the listings that `diff` delists, and drop those that returned or left long ago."""
    new_ids = diff["listing_id"].filter(diff["event"] == EventType.LISTED)
    former_listings = former_listings.filter(~pl.col("listing_id").is_in(new_ids.implode()))
    # Whole days expire, so that the other commits only append to the stored rows.
    is_expired = pl.col("delisted_at").dt.date() < (now - _FORMER_LISTING_RETENTION).date()
    if len(expired_indexes := find_indexes(former_listings, is_expired)):
        # A rejected listing keeps its id for as long as it stays in its feed.
        rejected = diff[[*LISTING_KEY, "reason"]].drop_nulls("reason")
        still_rejected = former_listings[expired_indexes].join(rejected, on=LISTING_KEY, how="semi")
        former_listings = pl.concat([still_rejected, former_listings.filter(~is_expired)])
    delisted = select_old_rows(diff, FORMER_LISTINGS_SCHEMA.names()[:-1], is_delisted())
    return former_listings.vstack(delisted.with_columns(delisted_at=build_time_literal(now)))


def _join_former_listings(new_rows: pl.DataFrame, former_listings: pl.DataFrame) -> pl.DataFrame:
    """Add to `new_rows` the `old_*` identity of the last former listing of the same vehicle."""
    old_key = [f"old_{name}" for name in LISTING_KEY]
    matches = new_rows.join(add_old_prefix(former_listings), left_on=LISTING_KEY, right_on=old_key)
    if not matches.is_empty():
        matches = matches.filter(is_same_vehicle()).sort("old_delisted_at")
        matches = matches.unique("index", keep="last")
    identities = matches[["index", *(f"old_{name}" for name in _IDENTITY_COLUMNS)]]
    return new_rows.join(identities, on="index", how="left", maintain_order="left")
