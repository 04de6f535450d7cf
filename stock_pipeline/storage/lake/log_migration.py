"""Migration of a version 1 published dataset, which gains listing ids and starts its event log.

Every value is derived from stored data, so each process that reads the dataset gets the same.
"""

import hashlib
from collections.abc import Callable, Mapping
from datetime import date, tzinfo
from functools import cache

import polars as pl

from stock_pipeline.publishing import state
from stock_pipeline.publishing.daily import select_daily_rejections
from stock_pipeline.publishing.events import number_events
from stock_pipeline.schemas.additional_columns import select_additional_columns
from stock_pipeline.schemas.declarations import MONEY
from stock_pipeline.schemas.enums import EventType, HoldCause
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY
from stock_pipeline.schemas.published_tables import (
    AUTOGRAB_USAGE,
    STOCK_DEALERS,
    STOCK_EVENTS,
    STOCK_INT,
    STOCK_REJECTED,
)
from stock_pipeline.storage.lake.dataset import Part, scan_part
from stock_pipeline.storage.lake.event_log import get_segment_name
from stock_pipeline.storage.lake.published_parts import (
    AUDIT_FAILURES_PART,
    FORMER_LISTINGS_PART,
    get_rejected_daily_name,
)

type PartsReader = Callable[[], Mapping[str, Part]]


def derive_commit_id(files: Mapping[str, str]) -> str:
    """Return the commit id of a version 1 manifest, from the random names of its `files`."""
    return hashlib.sha256(" ".join(sorted(files.values())).encode()).hexdigest()[:32]


def migrate_published_parts(
    parts: Mapping[str, Part],
    commit_id: str,
    day: date,
    read_daily_parts: PartsReader,
    timezone: tzinfo,
) -> dict[str, Part]:
    """Return `parts` in the current format. Nothing is read until a part is scanned."""

    @cache
    def scan_stock() -> pl.LazyFrame:
        stock = scan_part(parts[STOCK_INT.name]).collect()
        return _migrate_stock(stock, commit_id, read_daily_parts(), timezone).lazy()

    def scan_events() -> pl.LazyFrame:
        if (stock := scan_stock().collect()).is_empty():
            return STOCK_EVENTS.create_empty_frame().lazy()
        events = pl.concat(
            [
                STOCK_EVENTS.create_empty_frame(),
                stock.with_columns(event=EventType.LISTED.lit),
            ],
            how="diagonal",
        )
        provider, published_at = stock.select("provider", "published_at").row(0)
        return number_events(events, provider, commit_id, published_at, 0).lazy()

    def scan_rejected() -> pl.LazyFrame:
        empty_rows = STOCK_REJECTED.create_empty_frame().lazy()
        return pl.concat([empty_rows, scan_part(parts[STOCK_REJECTED.name])], how="diagonal")

    def scan_rejections() -> pl.LazyFrame:
        rejected = scan_part(parts[STOCK_REJECTED.name]).collect()
        return select_daily_rejections(rejected, day).lazy()

    def scan_usage() -> pl.LazyFrame:
        return scan_part(parts[AUTOGRAB_USAGE.name]).with_columns(
            billable=pl.col("outcome").is_in(["found", "not_found", "failed"]),
            cost=pl.lit(None, MONEY),
        )

    return {
        **parts,
        AUTOGRAB_USAGE.name: scan_usage,
        STOCK_INT.name: scan_stock,
        STOCK_REJECTED.name: scan_rejected,
        get_segment_name(1): scan_events,
        get_rejected_daily_name(day): scan_rejections,
        STOCK_DEALERS.name: state.DEALERS_SCHEMA.to_frame(),
        FORMER_LISTINGS_PART: state.FORMER_LISTINGS_SCHEMA.to_frame(),
        AUDIT_FAILURES_PART: state.AUDIT_FAILURES_SCHEMA.to_frame(),
    }


def _migrate_stock(
    stock: pl.DataFrame, commit_id: str, daily_parts: Mapping[str, Part], timezone: tzinfo
) -> pl.DataFrame:
    first_day = pl.col("first_day").cast(pl.Datetime("us"))
    day_start = first_day.dt.replace_time_zone(
        str(timezone), ambiguous="earliest", non_existent="null"
    )
    stock = stock.join(
        _find_first_days(stock, daily_parts),
        on=LISTING_KEY,
        how="left",
        maintain_order="left",
    ).with_columns(
        listing_id=commit_id[:24] + pl.int_range(1, pl.len() + 1).cast(pl.String).str.zfill(8),
        first_seen_at=pl.min_horizontal(day_start.dt.convert_time_zone("UTC"), "published_at"),
        updated_at="published_at",
        last_valid_vin=pl.when("vin_is_valid").then("vin"),
        hold_cause=pl.when(pl.col("held_since").is_not_null()).then(HoldCause.MOST_OMITTED.lit),
    )
    columns = [*state.STOCK_SCHEMA, *select_additional_columns(stock.columns)]
    return pl.concat([state.STOCK_SCHEMA.to_frame(), stock], how="diagonal").select(columns)


def _find_first_days(stock: pl.DataFrame, daily_parts: Mapping[str, Part]) -> pl.DataFrame:
    """Return the `first_day` on which `stock_daily` has each listing of `stock` as published.

    Stock numbers are reused, so a day counts only if every later one has that vehicle too.
    """
    remaining = stock.select(*LISTING_KEY, "vin")
    first_days = remaining.clear().select(*LISTING_KEY, first_day=pl.lit(None, pl.Date))
    is_same_vehicle = (pl.col("vin") == pl.col("vin_right")).fill_null(True)
    for name in sorted(daily_parts, reverse=True):
        rows = scan_part(daily_parts[name]).select(*LISTING_KEY, "vin", "day", "reason").collect()
        matches = remaining.join(rows, on=LISTING_KEY).filter(is_same_vehicle)
        published = matches.filter(pl.col("reason").is_null()).select(*LISTING_KEY, first_day="day")
        first_days = pl.concat([first_days, published]).unique(LISTING_KEY, keep="last")
        if (remaining := matches.select(*LISTING_KEY, "vin")).is_empty():
            break
    return first_days
