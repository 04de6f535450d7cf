"""Checks on the share of a provider's published stock that is unresolved."""

import polars as pl

from stock_pipeline.checks.results import CheckResult, format_command, format_truncated_list
from stock_pipeline.publishing.monitoring import compute_totals, compute_unresolved_shares
from stock_pipeline.publishing.queries import (
    run_query,
)
from stock_pipeline.schemas.enums import CheckName
from stock_pipeline.schemas.published_tables import STOCK_REJECTED
from stock_pipeline.settings.operations import CheckSettings

_MAX_NAMED_ITEMS = 3


def check_unresolved_share(
    latest_rows: pl.DataFrame, reasons: pl.Series, settings: CheckSettings
) -> CheckResult:
    """Check one day's monitoring rows. `reasons` has the reason of each unresolved listing."""
    totals = compute_totals(latest_rows)
    share, metrics = totals.unresolved_share, {"unresolved_share": totals.unresolved_share}
    message = (
        f"{totals.unresolved_count:,} of {totals.listing_count:,} listings ({share:.1%}) "
        "are unresolved."
    )
    is_error = share > settings.unresolved_error_share
    is_too_high = is_error or share > settings.unresolved_warn_share
    if totals.listing_count < settings.min_listings or not is_too_high:
        return CheckResult(CheckName.UNRESOLVED_SHARE, True, message, is_error, metrics)

    worst = (
        compute_unresolved_shares(latest_rows, "dealer_id")
        .filter(pl.col("unresolved") > 0)
        .sort("unresolved", "dealer_id", descending=[True, False])
        .head(_MAX_NAMED_ITEMS)
    )
    dealers = ", ".join(
        f"{dealer} ({unresolved_count:,} of {listing_count:,}; "
        f"run {_format_report(latest_rows, dealer)})"
        for dealer, unresolved_count, listing_count in worst[
            "dealer_id", "unresolved", "listings"
        ].iter_rows()
    )
    reason_counts = reasons.value_counts(sort=True).head(_MAX_NAMED_ITEMS).iter_rows()
    main_reasons = ", ".join(f"{reason} ({count:,})" for reason, count in reason_counts)
    message += (
        f" Most affected dealers: {dealers}. Main reasons: {main_reasons}. "
        f"See {STOCK_REJECTED.name} for each listing."
    )
    return CheckResult(
        CheckName.UNRESOLVED_SHARE, False, message, is_error, metrics, worst["dealer_id"].to_list()
    )


def check_dealer_share_rise(
    latest_rows: pl.DataFrame, previous_week_rows: pl.DataFrame, settings: CheckSettings
) -> CheckResult:
    """Compare each dealer's unresolved share in `latest_rows` with `previous_week_rows`."""
    latest = compute_unresolved_shares(latest_rows, "dealer_id").lazy()
    previous = compute_unresolved_shares(previous_week_rows, "dealer_id").lazy()
    rise = (pl.col("share") - pl.col("share_previous")).round(9)
    risen = run_query(
        latest.filter(pl.col("unresolved") >= settings.dealer_rise_min_listings)
        .join(previous, on="dealer_id", suffix="_previous")
        .filter((rise >= settings.dealer_rise_share) & (rise > 0))
        .sort(rise, descending=True)
        .select("dealer_id", "share_previous", "share")
    )
    dealers = [
        f"{dealer} ({old:.0%} to {new:.0%}; run {_format_report(latest_rows, dealer)})"
        for dealer, old, new in risen.iter_rows()
    ]
    message = (
        f"The unresolved share has risen since last week for {format_truncated_list(dealers)}. "
        "Check whether the dealer's export has changed."
    )
    return CheckResult.from_count(
        CheckName.DEALER_SHARE_RISE, "dealer_count", len(dealers), message, risen["dealer_id"]
    )


def _format_report(rows: pl.DataFrame, dealer_id: str) -> str:
    """Return the command that exports the rejected listings of `dealer_id`, a dealer in `rows`."""
    return format_command("report", "--provider", rows.item(0, "provider"), "--dealer", dealer_id)
