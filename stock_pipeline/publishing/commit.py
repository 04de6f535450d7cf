"""Computing one commit: diff the candidates with what is published, audit, and log the result."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import polars as pl

from stock_pipeline.feeds.supplements import fill_from_supplements, match_supplement_rows
from stock_pipeline.publishing.audit import audit_diff
from stock_pipeline.publishing.audit_failures import is_price_outlier, update_audit_failures
from stock_pipeline.publishing.change_log import ChangedKeys, find_changed_keys
from stock_pipeline.publishing.dealers import build_dealers
from stock_pipeline.publishing.diff import align_published_rows, build_diff, is_listed
from stock_pipeline.publishing.events import build_events, classify_changes
from stock_pipeline.publishing.feed_changes import compare_feeds
from stock_pipeline.publishing.holds import apply_holds
from stock_pipeline.publishing.identity import (
    assign_listing_ids,
    match_vehicles,
    update_former_listings,
)
from stock_pipeline.publishing.key_retention import retain_keys
from stock_pipeline.publishing.reconciliation import reconcile_row_counts
from stock_pipeline.publishing.state import CommitInputs, PublishedState
from stock_pipeline.publishing.stock_tables import (
    find_changed_dealers,
    join_resolution_results,
    select_rejected,
    select_stock_columns,
    split_candidates,
)
from stock_pipeline.resolution.mismatches import append_warnings, apply_mismatch_rules
from stock_pipeline.resolution.retired_keys import replace_kept_keys
from stock_pipeline.schemas.datasets import RowCounts
from stock_pipeline.schemas.published_tables import (
    FEED_FILES,
    STOCK_DEALERS,
    STOCK_INT,
    STOCK_REJECTED,
)
from stock_pipeline.settings.models import Settings


@dataclass(frozen=True)
class Commit:
    state: PublishedState
    events: pl.DataFrame
    changed_keys: ChangedKeys
    row_counts: RowCounts
    changed_fields: list[str]  # the frames of `state` that differ from the previous state's


def compute_commit(previous: PublishedState, inputs: CommitInputs) -> Commit:
    """Return the change from `previous` that `inputs` require, or raise ReconciliationError."""
    settings, now = inputs.settings, inputs.now
    matches = match_supplement_rows(inputs.listings, inputs.merged_sources, inputs.files)
    listings = fill_from_supplements(inputs.listings, matches)
    candidates, invalid_rows = split_candidates(
        join_resolution_results(listings, inputs.resolved, inputs.vehicles)
    )
    feeds = compare_feeds(previous, inputs.files)

    # Each frame of listings is freed once it is copied, so that few copies exist at a time.
    previous_columns = previous.stock.columns
    old_rows = align_published_rows(candidates, previous.stock)
    previous = replace(previous, stock=previous.stock[["feed", "dealer_id"]])
    diff = build_diff(candidates, old_rows)
    del candidates, old_rows

    diff = match_vehicles(diff, settings.autograb.placeholder_vin_prefixes)
    diff = retain_keys(diff, inputs, feeds)
    diff = apply_mismatch_rules(diff, inputs.vehicles)
    outlier_warning = pl.format("price_outlier: {}", "price")
    diff = append_warnings(diff, pl.when(is_price_outlier(settings.checks)).then(outlier_warning))
    diff = audit_diff(diff, previous.rejected, inputs, feeds)
    diff = apply_holds(diff, inputs)
    diff = replace_kept_keys(diff, inputs.overrides, inputs.vehicles)
    diff = assign_listing_ids(diff, previous.former_listings, inputs.commit_id, now)
    diff = classify_changes(diff, inputs, feeds)

    changed_dealers = find_changed_dealers(diff, previous_columns, inputs)
    rejected, changed_rejections = select_rejected(diff, invalid_rows, previous.rejected, inputs)
    events = build_events(diff, inputs.provider, inputs.commit_id, now, previous.last_event_number)
    former_listings = update_former_listings(previous.former_listings, diff, now)
    audit_failures = update_audit_failures(diff, previous, inputs, feeds)
    held_row_count = diff["hold_cause"].filter(diff["is_present"]).count()
    stock = select_stock_columns(diff, changed_dealers, inputs)
    del diff
    stock = stock.filter(is_listed())

    row_counts = reconcile_row_counts(inputs, matches, stock, rejected, held_row_count)
    files = inputs.files.with_columns(
        provider=pl.lit(inputs.provider), detail=pl.coalesce("detail", "warnings")
    )
    state = PublishedState(
        stock,
        rejected,
        FEED_FILES.conform_frame(files),
        build_dealers(stock, rejected, previous.dealers, inputs),
        former_listings,
        audit_failures,
        previous.last_event_number + events.height,
    )
    changed_keys = {
        STOCK_INT: changed_dealers,
        STOCK_REJECTED: changed_rejections,
        STOCK_DEALERS: find_changed_keys(STOCK_DEALERS, previous.dealers, state.dealers),
        FEED_FILES: find_changed_keys(FEED_FILES, previous.files, state.files),
    }
    changed_fields = [
        name
        for name, rows in vars(state).items()
        if name != "stock"
        and isinstance(rows, pl.DataFrame)
        and not rows.equals(getattr(previous, name))
    ]
    # The stock is too large to compare, and its row order varies.
    if len(changed_dealers) or (stock.is_empty() and stock.columns != previous_columns):
        changed_fields.append("stock")
    return Commit(state, events, changed_keys, row_counts, changed_fields)


def get_next_deadline(stock: pl.DataFrame, settings: Settings, now: datetime) -> datetime | None:
    """Return the first time after `now` at which a hold or a retained key in `stock` expires."""
    periods = {
        "held_since": timedelta(hours=settings.feeds.hold_hours),
        "retained_since": timedelta(days=settings.resolve.retain_key_days),
    }
    deadlines = (
        since + period
        for name, period in periods.items()
        if stock[name].count()
        for since in stock[name].drop_nulls().unique()
    )
    return min((deadline for deadline in deadlines if deadline > now), default=None)
