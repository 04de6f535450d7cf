"""Retry unresolved listings with one identifier at a time, when `resolve.recover` is set."""

import polars as pl

from stock_pipeline.resolution.catalogue import join_catalogue
from stock_pipeline.resolution.tiers import is_tier
from stock_pipeline.schemas.declarations import TEXT
from stock_pipeline.schemas.enums import RejectionReason, ResolutionMethod
from stock_pipeline.schemas.intermediate_tables import RESOLVED, ROW_KEY

_RESOLUTION_INPUTS = {"supplied_key", "agvi", "vin", "nvic_code", "override", "override_key"}


def select_unresolved(resolved: pl.DataFrame, vehicles: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `resolved` with no key in `vehicles` that are eligible for a fallback.

    A pending lookup may still succeed and an override is final, so neither is eligible.
    """
    is_final = pl.col("reason") != RejectionReason.LOOKUP_PENDING
    return join_catalogue(resolved, vehicles).filter(is_final & ~is_tier(ResolutionMethod.OVERRIDE))


def keep_only_identifier(identifier_column: str, listings: pl.DataFrame) -> pl.DataFrame:
    """Return the `listings` that have `identifier_column`, with every other identifier null."""
    selected = listings.select(*ROW_KEY, "dealer_id", "stock_no", identifier_column)
    return selected.drop_nulls(identifier_column).with_columns(
        pl.lit(None, TEXT).alias(column) for column in _RESOLUTION_INPUTS - {identifier_column}
    )


def apply_fallback_results(
    resolved: pl.DataFrame,
    fallback_results: pl.DataFrame,
    vehicles: pl.DataFrame,
    recovered_by: str,
) -> pl.DataFrame:
    """Update `resolved` with the `fallback_results` whose key is in `vehicles`.

    Those rows are tagged with `recovered_by`. A fallback whose lookup is pending marks its listing
    as pending. A fallback that fails leaves the original result, and so the original reason.
    """
    results = join_catalogue(fallback_results, vehicles).with_columns(
        recovered_by=pl.lit(recovered_by)
    )
    recovered = RESOLVED.conform_frame(results.filter(pl.col("reason").is_null()))
    pending = results.filter(reason=RejectionReason.LOOKUP_PENDING)
    return resolved.update(
        # `keep_only_identifier` set one of these columns to null, so retain the original values.
        recovered.drop("vin", "nvic_code"),
        on=ROW_KEY,
        include_nulls=True,
    ).update(pending.select(*ROW_KEY, "lookup_failure"), on=ROW_KEY)
