"""`enriched_with_vin`: find each listing's key in its feed, the response cache or Autograb."""

import time

import polars as pl

from stock_pipeline.autograb.models import LookupStats
from stock_pipeline.autograb.service import AutograbService
from stock_pipeline.feeds.row_validation import is_live
from stock_pipeline.publishing.diff import IDENTIFIER_COLUMNS
from stock_pipeline.resolution.lookup import (
    classify_listings,
    join_lookup_results,
    select_initial_lookups,
)
from stock_pipeline.resolution.overrides import apply_overrides
from stock_pipeline.schemas.datasets import ListingsMetadata, LookupMetadata, ReferenceMetadata
from stock_pipeline.schemas.enums import KeySource, RejectionReason
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY, ROW_KEY
from stock_pipeline.settings.models import Settings
from stock_pipeline.steps.input_versions import get_settings_versions
from stock_pipeline.storage.lake.dataset import Dataset, merge_input_versions

RESOLUTION_INPUT_COLUMNS = (*LISTING_KEY, *IDENTIFIER_COLUMNS)
_LOOKUP_SHARE_OF_TIMEOUT = 0.8  # the rest of the step's timeout is for reading and writing frames


def enrich_listings(
    provider: str,
    listings: Dataset[ListingsMetadata],
    overrides: Dataset[ReferenceMetadata],
    settings: Settings,
    autograb: AutograbService,
) -> Dataset[LookupMetadata]:
    identifiers = apply_overrides(select_identifiers(listings.rows), provider, overrides.rows)
    rows, metadata = look_up_keys(provider, identifiers, settings, autograb, cache_only=False)
    counts = rows.select(
        (pl.col("key_source") == source).sum().alias(source) for source in KeySource
    )
    return Dataset(
        {"rows": rows},
        metadata.model_copy(
            update={
                "listing_counts": counts.row(0, named=True),
                "quota_usage": autograb.read_quota_usage(),
            }
        ),
        merge_input_versions(
            listings.input_versions,
            overrides.input_versions,
            get_settings_versions(settings, provider),
        ),
    )


def select_identifiers(listings: pl.DataFrame) -> pl.DataFrame:
    """Return the identifiers of each live row of `listings`."""
    rows = listings.select(*ROW_KEY, *RESOLUTION_INPUT_COLUMNS, is_live=is_live())
    return rows.filter("is_live").drop("is_live")


def look_up_keys(
    provider: str,
    identifiers: pl.DataFrame,
    settings: Settings,
    autograb: AutograbService,
    *,
    cache_only: bool,
) -> tuple[pl.DataFrame, LookupMetadata]:
    """Return one row per row of `identifiers`. If Autograb fails, its lookup is pending.

    With `cache_only`, no request is made, so nothing is billed.
    """
    deadline = time.monotonic() + _LOOKUP_SHARE_OF_TIMEOUT * settings.limits.op_timeout_seconds
    classified = classify_listings(identifiers, settings.autograb.placeholder_vin_prefixes)
    plan = autograb.plan_lookups(select_initial_lookups(classified))
    stats = LookupStats()
    if not cache_only:
        stats = autograb.execute_plan(provider, plan, deadline - time.monotonic())
    rows = join_lookup_results(classified, plan.results)
    pending_count = rows.select(is_pending().sum()).item()
    stop_reason = stats.stop_reason if pending_count else None
    return rows, LookupMetadata(
        pending_count=pending_count,
        request_count=stats.request_counts.total(),
        pending_cause=stop_reason.cause if stop_reason else None,
        pending_message=stop_reason.message if stop_reason else None,
    )


def is_pending() -> pl.Expr:
    return pl.col("lookup_failure") == RejectionReason.LOOKUP_PENDING
