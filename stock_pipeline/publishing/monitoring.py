"""The monitoring table: daily counts of resolved and unresolved listings."""

from datetime import date
from typing import NamedTuple

import polars as pl

from stock_pipeline.publishing.queries import run_query
from stock_pipeline.schemas.declarations import INTEGER, TEXT
from stock_pipeline.schemas.enums import RejectionReason
from stock_pipeline.schemas.published_tables import MONITORING

_GROUP_COLUMNS = ("dealer_id", "key_source", "resolution_method")


class ResolutionTotals(NamedTuple):
    listing_count: int
    resolved_count: int
    unresolved_count: int

    @property
    def unresolved_share(self) -> float:
        return self.unresolved_count / (self.listing_count or 1)


def is_monitored() -> pl.Expr:
    """Match the live listings, which have a resolution method, unless an override excludes them."""
    has_method = pl.col("resolution_method").is_not_null()
    return has_method & pl.col("reason").ne_missing(RejectionReason.EXCLUDED)


def build_monitoring_rows(listings: pl.DataFrame, day: date) -> pl.DataFrame:
    """Aggregate one provider's `listings`, in which each unresolved row has a `reason`."""
    unresolved_count = pl.count("reason").cast(INTEGER)
    counts = run_query(
        listings[[*_GROUP_COLUMNS, "reason"]]
        .lazy()
        .filter(is_monitored())
        .group_by(_GROUP_COLUMNS)
        .agg(listings=pl.len().cast(INTEGER), unresolved=unresolved_count)
        .sort(_GROUP_COLUMNS)
        .with_columns(
            day=day,
            provider=pl.lit(listings["provider"].first(), TEXT),
            resolved=pl.col("listings") - pl.col("unresolved"),
        )
    )
    return MONITORING.conform_frame(counts)


def get_monitoring_part_name(day: date) -> str:
    """Return the part that stores `day`. Monthly parts bound the history that a run rewrites."""
    return f"{MONITORING.name}.{day:%Y-%m}"


def compute_totals(monitoring_rows: pl.DataFrame) -> ResolutionTotals:
    names = ("listings", "resolved", "unresolved")
    return ResolutionTotals(*(int(monitoring_rows[name].sum()) for name in names))


def compute_unresolved_shares(monitoring_rows: pl.DataFrame, *group_columns: str) -> pl.DataFrame:
    """Return the counts and the unresolved `share` of each group, sorted by `group_columns`."""
    return run_query(
        monitoring_rows.lazy()
        .group_by(group_columns)
        .agg(pl.sum("listings", "resolved", "unresolved"))
        .with_columns(share=pl.col("unresolved") / pl.col("listings"))
        .sort(group_columns)
    )
