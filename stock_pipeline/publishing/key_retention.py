"""Key retention: a published listing keeps its vehicle key through a temporary failure."""

from datetime import timedelta

import polars as pl

from stock_pipeline.publishing.diff import (
    IDENTIFIER_COLUMNS,
    get_catalogue_columns,
    get_old,
    has_changed,
)
from stock_pipeline.publishing.feed_changes import FeedChanges
from stock_pipeline.publishing.queries import build_time_literal, flag_rows
from stock_pipeline.publishing.state import STOCK_SCHEMA, CommitInputs, is_released
from stock_pipeline.resolution.codes import clean_key, normalize_code
from stock_pipeline.schemas.enums import RejectionReason, ResolutionMethod
from stock_pipeline.schemas.frames import build_null_column

PREVIOUS_KEY = "previous_key"
WAITING_REASONS = [RejectionReason.DECRYPT_FAILED.value, RejectionReason.LOOKUP_PENDING.value]


def retain_keys(diff: pl.DataFrame, inputs: CommitInputs, feeds: FeedChanges) -> pl.DataFrame:
    """Give each eligible unresolved row of `diff` its published key and catalogue columns."""
    is_unresolved = pl.col("is_same_vehicle") & pl.col("resolution_method").is_not_null()
    is_unresolved &= pl.col("reason").is_not_null()
    is_retained = flag_rows(diff, is_unresolved, lambda: _is_eligible(inputs, feeds))
    if not is_retained.any():
        names = ("retained_since", "retention_reason", "has_lost_key_source")
        return diff.with_columns(build_null_column(name, STOCK_SCHEMA[name]) for name in names)
    when_retained = pl.when(is_retained)
    replacements = {
        **{name: get_old(name) for name in get_catalogue_columns(diff)},
        "recovered_by": pl.lit(PREVIOUS_KEY),
        "reason": pl.lit(None),
        "detail": pl.lit(None),
    }
    return diff.with_columns(
        retained_since=when_retained.then(_get_retained_since(inputs)),
        retention_reason=when_retained.then("reason"),
        has_lost_key_source=when_retained.then(_has_lost_key_source()),
        **{name: when_retained.then(value).otherwise(name) for name, value in replacements.items()},
    )


def _get_retained_since(inputs: CommitInputs) -> pl.Expr:
    return get_old("retained_since").fill_null(build_time_literal(inputs.now))


def _is_eligible(inputs: CommitInputs, feeds: FeedChanges) -> pl.Expr:
    period = timedelta(days=inputs.settings.resolve.retain_key_days)
    return (
        _has_temporary_failure()
        & _is_confirmed_vehicle()
        & (_get_retained_since(inputs) > build_time_literal(inputs.now - period))
        & ~is_released(get_old("retained_since"), inputs.key_releases)
        # An operator who removes an override, or rolls a file back, is withdrawing that key.
        & (get_old("resolution_method") != ResolutionMethod.OVERRIDE)
        & ~feeds.is_rolled_back(get_old("feed"))
    )


def _has_temporary_failure() -> pl.Expr:
    reason = pl.col("reason")
    is_waiting = reason.is_in(WAITING_REASONS)
    is_key_retired = (
        (reason == RejectionReason.KEY_NOT_IN_CATALOGUE)
        & ~has_changed(*IDENTIFIER_COLUMNS)
        # A mapping that now gives another key takes effect at once.
        & (normalize_code(pl.col("resolved_key")) == normalize_code(get_old("redbook_vehicle_key")))
    )
    is_override = pl.col("resolution_method") == ResolutionMethod.OVERRIDE
    return (is_waiting | _has_lost_key_source() | is_key_retired) & ~is_override


def _has_lost_key_source() -> pl.Expr:
    had_key_source = _has_key_source("old_") | get_old("has_lost_key_source").fill_null(False)
    return had_key_source & ~_has_key_source("")


def _has_key_source(prefix: str) -> pl.Expr:
    """Return whether the columns with `prefix` have a key, an agvi or an NVIC."""
    key, agvi, nvic = (pl.col(prefix + name) for name in ("supplied_key", "agvi", "nvic_code"))
    return pl.coalesce(clean_key(key), agvi, nvic).is_not_null()


def _is_confirmed_vehicle() -> pl.Expr:
    """Require the same valid VIN or, without one, the same non-null make, model and year."""
    has_same_description = (
        (normalize_code(pl.col("make")) == normalize_code(get_old("make")))
        & (normalize_code(pl.col("model")) == normalize_code(get_old("model")))
        & (pl.col("year") == get_old("year"))
    )
    vin, old_vin = pl.col("last_valid_vin"), get_old("last_valid_vin")
    return pl.coalesce(vin == old_vin, has_same_description)
