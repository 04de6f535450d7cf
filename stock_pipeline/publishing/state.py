"""The inputs of one commit, and the frames that it carries over to the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

import polars as pl

from stock_pipeline.publishing.queries import build_time_literal
from stock_pipeline.schemas.declarations import FLAG, INTEGER, TEXT, TIME, Table
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY, STOCK_LISTINGS
from stock_pipeline.schemas.published_tables import (
    FEED_FILES,
    INTERNAL_STOCK_SCHEMA,
    STOCK_DEALERS,
    STOCK_EVENTS,
    STOCK_INT,
    STOCK_REJECTED,
)
from stock_pipeline.settings.models import Settings

# Maps a dealer_id to the time of its latest `release`. The key None applies to all dealers.
type ReleaseTimes = Mapping[str | None, datetime]

STOCK_SCHEMA = pl.Schema({**STOCK_INT.schema, **INTERNAL_STOCK_SCHEMA})
DEALERS_SCHEMA = pl.Schema({**STOCK_DEALERS.schema, "feed": TEXT})
FORMER_LISTINGS_SCHEMA = pl.Schema(
    {
        **{name: STOCK_SCHEMA[name] for name in (*LISTING_KEY, "listing_id", "first_seen_at")},
        **{name: STOCK_SCHEMA[name] for name in ("last_valid_vin", "make", "model", "held_since")},
        "delisted_at": TIME,
    }
)
AUDIT_FAILURES_SCHEMA = pl.Schema(
    {
        "check": TEXT,
        "dealer_id": TEXT,
        "feed": TEXT,
        "file_id": INTEGER,  # the feed's active file at the time; null if it had none
        "failed_at": TIME,
        "is_error": FLAG,
        "cause": TEXT,
    }
)


@dataclass(frozen=True)
class PublishedState:
    """One provider's published frames. The default is that of a new provider."""

    stock: pl.DataFrame = field(default_factory=STOCK_SCHEMA.to_frame)
    rejected: pl.DataFrame = field(default_factory=STOCK_REJECTED.create_empty_frame)
    files: pl.DataFrame = field(default_factory=FEED_FILES.create_empty_frame)
    dealers: pl.DataFrame = field(default_factory=DEALERS_SCHEMA.to_frame)
    former_listings: pl.DataFrame = field(default_factory=FORMER_LISTINGS_SCHEMA.to_frame)
    audit_failures: pl.DataFrame = field(default_factory=AUDIT_FAILURES_SCHEMA.to_frame)
    last_event_number: int = 0

    def count_rows(self) -> dict[Table, int]:
        return {
            STOCK_INT: self.stock.height,
            STOCK_REJECTED: self.rejected.height,
            STOCK_EVENTS: self.last_event_number,
            STOCK_DEALERS: self.dealers.height,
            FEED_FILES: self.files.height,
        }


@dataclass(frozen=True)
class CommitInputs:
    provider: str
    settings: Settings
    now: datetime
    commit_id: str
    listings: pl.DataFrame
    files: pl.DataFrame
    resolved: pl.DataFrame
    vehicles: pl.DataFrame
    overrides: pl.DataFrame
    # The previous files under the current parser settings, if those changed since the last commit.
    reparsed_listings: pl.DataFrame | None = None
    hold_releases: ReleaseTimes = field(default_factory=dict)
    key_releases: ReleaseTimes = field(default_factory=dict)
    # The rows of deltas and supplements, and the snapshot rows that deltas replace.
    merged_sources: pl.DataFrame = field(default_factory=STOCK_LISTINGS.create_empty_frame)


def is_released(since: pl.Expr, release_times: ReleaseTimes) -> pl.Expr:
    """Return whether the row's dealer has a release at or after the time `since`."""
    if not release_times:
        return pl.lit(False)
    conditions = (
        (since <= build_time_literal(released_at))
        & (pl.lit(True) if dealer is None else pl.col("dealer_id") == dealer)
        for dealer, released_at in release_times.items()
    )
    return pl.any_horizontal(conditions).fill_null(False)
