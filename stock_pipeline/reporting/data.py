"""The report's data, as frames."""

from dataclasses import dataclass
from datetime import date, datetime

import polars as pl

from stock_pipeline.publishing.monitoring import (
    ResolutionTotals,
    compute_totals,
    compute_unresolved_shares,
    is_monitored,
)
from stock_pipeline.schemas.declarations import INTEGER, TEXT
from stock_pipeline.schemas.enums import LiteralEnum, RejectionReason

# One row in a Redbook table fixes every listing with the same code, at any dealer.
_MAPPING_REASONS = [
    RejectionReason.KEY_NOT_IN_CATALOGUE.value,
    RejectionReason.LEGACY_KEY_UNMAPPED.value,
    RejectionReason.NVIC_UNMAPPED.value,
    RejectionReason.AMBIGUOUS_MAPPING.value,
]
# One action fixes every listing with these reasons.
_GLOBAL_PROBLEMS = {
    RejectionReason.DECRYPT_FAILED.value: "No cipher key decrypts these keys.",
    RejectionReason.LOOKUP_PENDING.value: "These Autograb lookups are pending.",
}
LISTINGS_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("provider", "dealer_id", "stock_no", "registration", "vin"), TEXT),
        "year": INTEGER,
        **dict.fromkeys(("make", "model", "badge", "series", "supplied_key", "nvic_code"), TEXT),
        **dict.fromkeys(("resolution_method", "status", "reason", "detail", "source_file"), TEXT),
        "source_row": INTEGER,
        "code": TEXT,  # the code that a Redbook table lacks, where it is known
        "remediation": TEXT,
        "suggestions": TEXT,  # one key per line
    }
)


class ListingStatus(LiteralEnum):
    REJECTED = "Rejected"
    HELD = "Held"
    RETAINED = "Retained key"


@dataclass(frozen=True)
class ReportData:
    scope: str
    day: date
    created_at: datetime
    is_for_dealer: bool
    monitoring_rows: pl.DataFrame  # for the days of the chart
    latest_rows: pl.DataFrame  # for each provider's last published day
    listings: pl.DataFrame  # LISTINGS_SCHEMA: the rejected, held and retained ones, not exclusions
    refused_files: pl.DataFrame
    late_feeds: pl.DataFrame  # one row per feed and dealer
    usage: pl.DataFrame  # autograb_usage, for this month and the previous one

    @property
    def totals(self) -> ResolutionTotals:
        return compute_totals(self.latest_rows)

    @property
    def rejected(self) -> pl.DataFrame:
        return self.listings.filter(status=ListingStatus.REJECTED)

    @property
    def invalid_row_count(self) -> int:
        return self.rejected.filter(~is_monitored()).height

    @property
    def month_usage(self) -> pl.DataFrame:
        """Return the rows of `usage` in the month of `created_at`."""
        return self.usage.filter(pl.col("day") >= self.created_at.date().replace(day=1))

    def count_listings(self, status: ListingStatus) -> int:
        return int((self.listings["status"] == status).sum())

    def summarize_listings(self) -> dict[str, int | float]:
        """Return the figures at the top of the page."""
        return {
            "listing_count": self.totals.listing_count,
            "unresolved_count": self.totals.unresolved_count,
            "invalid_row_count": self.invalid_row_count,
            "held_count": self.count_listings(ListingStatus.HELD),
            "retained_key_count": self.count_listings(ListingStatus.RETAINED),
            "refused_file_count": self.refused_files.height,
            "late_feed_count": self.rank_late_feeds().height,
            "month_billable_call_count": int(self.month_usage.filter("billable")["calls"].sum()),
            "month_cost": float(self.month_usage["cost"].sum()),
        }

    def describe_totals(self) -> str:
        return (
            "Unresolved listings: {unresolved_count:,} of {listing_count:,}. Held: {held_count:,}. "
            "Refused files: {refused_file_count:,}. Late feeds: {late_feed_count:,}. "
            "Autograb cost this month: {month_cost:,.2f}."
        ).format_map(self.summarize_listings())

    def rank_late_feeds(self) -> pl.DataFrame:
        """Return one row per late feed, the oldest first."""
        return (
            self.late_feeds.group_by("provider", "feed", "last_file_at", "expires_at")
            .agg(pl.sum("listing_count"))
            .sort("last_file_at", "provider", "feed")
        )

    def sum_usage(self) -> pl.DataFrame:
        """Return the Autograb requests and their cost by month and provider, the latest first."""
        return (
            self.usage.group_by("provider", month=pl.col("day").dt.month_start())
            .agg(pl.sum("calls", "cost"), billable_calls=pl.col("calls").filter("billable").sum())
            .sort("month", "billable_calls", "provider", descending=[True, True, False])
        )

    def rank_fixes(self) -> pl.DataFrame:
        """Return one row per action, sorted by the number of listings that it would resolve."""
        reason = pl.col("reason")
        problem = (
            pl.when(reason.is_in(_MAPPING_REASONS)).then("detail")
            .when(reason.is_in(list(_GLOBAL_PROBLEMS))).then(reason.replace(_GLOBAL_PROBLEMS))
            .otherwise("reason")
        )  # fmt: skip
        dealer = pl.format("{}/{}", "provider", "dealer_id")
        is_shared = reason.is_in([*_MAPPING_REASONS, *_GLOBAL_PROBLEMS])
        return (
            self.rejected.with_columns(
                dealer=dealer, problem=problem, owner=pl.when(~is_shared).then(dealer)
            )
            .group_by("reason", "remediation", "problem", "owner")
            .agg(
                pl.min("code", "provider", "dealer_id"),
                listing_count=pl.len(),
                dealer_count=pl.n_unique("dealer"),
            )
            .sort("listing_count", "problem", "owner", descending=[True, False, False])
        )

    def rank_risks(self) -> pl.DataFrame:
        """Return one row per dealer and cause of a hold or a retained key, the largest first."""
        keys = ["provider", "dealer_id", "status", "reason", "detail", "remediation"]
        at_risk = self.listings.filter(pl.col("status") != ListingStatus.REJECTED)
        counts = at_risk.group_by(keys).agg(listing_count=pl.len())
        return counts.sort(-pl.col("listing_count").cast(pl.Int64), *keys)

    def rank_missing_mappings(self) -> pl.DataFrame:
        return self.rank_fixes().filter(pl.col("reason").is_in(_MAPPING_REASONS))

    def rank_dealers(self) -> pl.DataFrame:
        """Return the dealers that have unresolved listings, the most affected first."""
        shares = compute_unresolved_shares(self.latest_rows, "provider", "dealer_id")
        affected = shares.filter(pl.col("unresolved") > 0)
        return affected.sort("unresolved", descending=True, maintain_order=True)
