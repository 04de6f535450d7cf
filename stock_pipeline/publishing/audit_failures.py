"""The audit's warnings, stored per dealer so that they outlast the run that found them.

Each stays until a later file of its feed, or a `release` of its dealer, clears it.
"""

import json
import re
from functools import lru_cache

import polars as pl

from stock_pipeline.feeds.headers import normalize_header
from stock_pipeline.feeds.row_validation import is_excluded, is_invalid, is_live
from stock_pipeline.publishing.diff import get_old
from stock_pipeline.publishing.feed_changes import FeedChanges
from stock_pipeline.publishing.queries import build_time_literal, find_indexes, run_query
from stock_pipeline.publishing.state import (
    AUDIT_FAILURES_SCHEMA,
    CommitInputs,
    PublishedState,
    is_released,
)
from stock_pipeline.schemas.declarations import TEXT
from stock_pipeline.schemas.enums import CheckName, DelistingCause, RejectionReason
from stock_pipeline.settings.operations import CheckSettings

# These describe a change between two commits, so they cannot be derived from the current files.
_CHANGE_CHECKS = [CheckName.LISTING_COUNT_DROP.value, CheckName.SCHEMA_CHANGE.value]
_UNCOUNTED_CAUSES = [RejectionReason.EXCLUDED.value, DelistingCause.EXPIRED.value]
_NO_FAILURES = AUDIT_FAILURES_SCHEMA.to_frame()
_PRICE_LIKE_HEADER = re.compile(r"price|retail|amount|driveaway|asking|^(?:dap|egc|rrp)$")


def update_audit_failures(
    diff: pl.DataFrame, previous: PublishedState, inputs: CommitInputs, feeds: FeedChanges
) -> pl.DataFrame:
    """Return the failures that are still active in `previous`, and those that this commit has."""
    new_failures = [
        _find_count_drops(diff, inputs.settings.checks),
        _find_expired_feeds(previous, inputs, feeds),
        _find_schema_changes(inputs, feeds),
    ]
    content_failures = _find_content_failures(inputs)
    if all(rows.is_empty() for rows in (previous.audit_failures, *new_failures, content_failures)):
        return _NO_FAILURES
    active_file_id = feeds.get_active_file_id(pl.col("feed"))
    carried_over = previous.audit_failures.filter(
        pl.col("check").is_in(_CHANGE_CHECKS), pl.col("file_id").eq_missing(active_file_id)
    )
    change_failures = pl.concat(new_failures, how="diagonal_relaxed").with_columns(
        file_id=active_file_id, failed_at=build_time_literal(inputs.now)
    )
    failures = [_NO_FAILURES, carried_over, change_failures, content_failures]
    return (
        pl.concat(failures, how="diagonal_relaxed")
        .select(AUDIT_FAILURES_SCHEMA.names())
        .filter(
            ~is_released(pl.col("failed_at"), inputs.hold_releases),
            ~is_excluded(inputs.settings.get_provider(inputs.provider)),
        )
        .with_columns(pl.col("is_error").fill_null(False))
        .unique(["check", "dealer_id", "feed", "is_error"], keep="last")
        .sort("check", "dealer_id", "feed", "is_error")
    )


def is_price_outlier(settings: CheckSettings) -> pl.Expr:
    return ~pl.col("price").is_between(settings.min_price, settings.max_price)


def _find_content_failures(inputs: CommitInputs) -> pl.DataFrame:
    """Return the failures that the rows of a dealer in an active file show on their own."""
    feeds, checks = inputs.settings.feeds, inputs.settings.checks
    is_outlier = is_live() & is_price_outlier(checks)
    flags = inputs.listings.select(
        "file_id",
        "dealer_id",
        live_count=is_live(),
        unpriced_count=is_live() & pl.col("price").is_null(),
        outlier_count=is_outlier,
        invalid_count=is_invalid(),
        outlier_price=pl.when(is_outlier).then("price"),
    )
    if (
        flags["unpriced_count"].sum() < feeds.hold_min_cars
        and flags["invalid_count"].sum() < checks.invalid_row_min_count
        and not flags["outlier_count"].any()
    ):
        return _NO_FAILURES
    files = inputs.files.select("file_id", "feed", "unmapped_headers", failed_at="received_at")
    statistics = (
        flags.group_by("file_id", "dealer_id")
        .agg(pl.col("^.*_count$").sum(), pl.min("outlier_price"), row_count=pl.len())
        .join(files, on="file_id")
    )
    return pl.concat(_describe_content_failures(statistics, inputs))


def _describe_content_failures(
    statistics: pl.DataFrame, inputs: CommitInputs
) -> list[pl.DataFrame]:
    feeds, checks = inputs.settings.feeds, inputs.settings.checks
    unpriced_count, invalid_count = pl.col("unpriced_count"), pl.col("invalid_count")
    price_range = f"{checks.min_price:,} to {checks.max_price:,}"
    unpriced = statistics.filter(
        unpriced_count > (feeds.hold_share * pl.col("live_count")).round(9),
        unpriced_count >= feeds.hold_min_cars,
    )
    hints = pl.Series(map(_suggest_price_columns, unpriced["unmapped_headers"]), dtype=TEXT)
    invalid = statistics.filter(
        invalid_count > (checks.invalid_row_share * pl.col("row_count")).round(9),
        invalid_count >= checks.invalid_row_min_count,
    )
    return [
        unpriced.with_columns(
            check=CheckName.PRICE_COVERAGE.lit,
            cause=pl.format(
                "{} of {} listings have no price{}", unpriced_count, "live_count", pl.lit(hints)
            ),
        ),
        statistics.filter(pl.col("outlier_count") > 0).with_columns(
            check=CheckName.PRICE_OUTLIERS.lit,
            cause=pl.format(
                f"{{}} prices are outside {price_range}, such as {{}}",
                "outlier_count",
                "outlier_price",
            ),
        ),
        invalid.with_columns(
            check=CheckName.INVALID_ROWS.lit,
            cause=pl.format(
                "{} of {} rows are malformed, duplicated or without an identifier",
                invalid_count,
                "row_count",
            ),
        ),
    ]


def _suggest_price_columns(unmapped_json: str | None) -> str:
    headers = json.loads(unmapped_json or "[]")
    candidates = [name for name in headers if _PRICE_LIKE_HEADER.search(normalize_header(name))]
    return (
        f" (unmapped columns that look like prices: {', '.join(candidates)})" if candidates else ""
    )


def _find_count_drops(diff: pl.DataFrame, settings: CheckSettings) -> pl.DataFrame:
    cause, count = pl.col("cause"), pl.col("count")
    is_counted = ~pl.col("is_operator_action") & ~cause.is_in(_UNCOUNTED_CAUSES)
    delisted = diff[["dealer_id", "old_feed", "cause"]][find_indexes(diff, is_counted)]
    if not (delisted["dealer_id"].unique_counts() >= settings.count_drop_min_listings).any():
        return _NO_FAILURES
    published_counts = diff.lazy().group_by("dealer_id").agg(pl.sum("was_published"))
    return run_query(
        delisted.lazy()
        .group_by("dealer_id")
        .agg(
            count=pl.len(),
            feed=get_old("feed").mode().min(),
            causes=cause.unique().sort().str.join(", "),
        )
        .join(published_counts, on="dealer_id")
        .filter(
            count >= settings.count_drop_min_listings,
            count >= (settings.count_drop_share * pl.col("was_published")).round(9),
        )
        .select(
            "dealer_id",
            "feed",
            check=CheckName.LISTING_COUNT_DROP.lit,
            cause=pl.format(
                "{} of {} listings were delisted ({})", count, "was_published", "causes"
            ),
        )
    )


def _find_expired_feeds(
    previous: PublishedState, inputs: CommitInputs, feeds: FeedChanges
) -> pl.DataFrame:
    """Return an error for each dealer of each feed that expires in this commit."""
    if not feeds.expired_feeds:
        return _NO_FAILURES
    expired = pl.DataFrame({"feed": list(feeds.expired_feeds)}, {"feed": TEXT})
    rows = pl.concat(
        [
            previous.stock.select("feed", "dealer_id", count=1),
            previous.rejected.select("feed", "dealer_id", count=0),
            previous.dealers.select("feed", "dealer_id", count=0),
        ]
    ).filter(feeds.has_expired(pl.col("feed")))
    counts = rows.group_by("feed", "dealer_id").agg(pl.sum("count"))
    days = inputs.settings.feeds.expire_days
    return expired.join(counts, on="feed", how="left").select(
        "feed",
        dealer_id=pl.coalesce("dealer_id", "feed"),
        check=CheckName.LISTING_COUNT_DROP.lit,
        is_error=True,
        cause=pl.format(
            f"the feed expired after feeds.expire_days={days:g}, and {{}} listings were delisted",
            pl.col("count").fill_null(0),
        ),
    )


def _find_schema_changes(inputs: CommitInputs, feeds: FeedChanges) -> pl.DataFrame:
    causes = {
        feed: cause
        for feed, (previous, current) in feeds.replaced_snapshots.items()
        # An empty JSON or XML file has no columns, which is not a change of schema.
        if current.rows and previous.headers and previous.headers != current.headers
        if (cause := _describe_missing_columns(previous.required_headers, current.headers))
    }
    if not causes:
        return _NO_FAILURES
    files = inputs.files[["file_id", "feed"]].filter(pl.col("feed").is_in(list(causes)))
    return run_query(
        inputs.listings[["file_id", "dealer_id"]]
        .lazy()
        .join(files.lazy(), on="file_id")
        .unique(["feed", "dealer_id"])
        .with_columns(
            check=CheckName.SCHEMA_CHANGE.lit, cause=pl.col("feed").replace_strict(causes)
        )
    )


@lru_cache  # many feeds share a layout
def _describe_missing_columns(previous_json: str, current_json: str) -> str | None:
    current = set(map(normalize_header, json.loads(current_json)))
    previous = dict.fromkeys(json.loads(previous_json))
    missing = [header for header in previous if normalize_header(header) not in current]
    return f"mapped columns are missing: {', '.join(missing)}" if missing else None
