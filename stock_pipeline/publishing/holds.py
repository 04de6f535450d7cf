"""Applying a hold: the listing keeps its last published row, subject to overrides."""

import polars as pl

from stock_pipeline.feeds.private_columns import PrivateColumns
from stock_pipeline.feeds.row_validation import is_excluded
from stock_pipeline.publishing.diff import IDENTIFIER_COLUMNS, get_old
from stock_pipeline.publishing.state import CommitInputs
from stock_pipeline.resolution.catalogue import index_catalogue
from stock_pipeline.resolution.codes import normalize_code
from stock_pipeline.resolution.overrides import apply_overrides
from stock_pipeline.schemas.declarations import TEXT
from stock_pipeline.schemas.enums import RejectionReason, ResolutionMethod
from stock_pipeline.schemas.frames import build_null_column
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY

_HOLD_COLUMNS = ("hold_cause", "held_since", "hold_file_id")


def apply_holds(diff: pl.DataFrame, inputs: CommitInputs) -> pl.DataFrame:
    """Replace the candidate columns of each row that has a `hold_cause` with the published ones."""
    diff = diff.with_columns(
        build_null_column(name, TEXT) for name in ("key_before_override", "method_before_override")
    )
    if not diff["hold_cause"].count():
        return diff
    is_held = pl.col("hold_cause").is_not_null()
    held = diff.filter(is_held)
    names = [name for name in diff.columns if f"old_{name}" in diff and name not in _HOLD_COLUMNS]
    restored = held.with_columns(
        *(get_old(name).alias(name) for name in names),
        reason=pl.lit(None, TEXT),
        is_same_vehicle=True,
    )
    # The published row may predate a change of `feeds.private_columns`, or an upgrade.
    private_columns = PrivateColumns(inputs.settings.feeds.private_columns)
    restored = restored.with_columns(private_columns.redact_json(restored["extra"]))
    restored = _apply_overrides(restored, inputs).select(diff.columns)
    # If an override delists the published row, nothing is left to hold, so the file's row applies.
    is_ended = pl.col("is_present") & pl.col("reason").is_not_null()
    ended = held.join(restored.filter(is_ended), on=LISTING_KEY, how="semi").with_columns(
        **dict.fromkeys(_HOLD_COLUMNS), is_operator_action=True
    )
    frames = [diff.filter(~is_held), restored.filter(~is_ended), ended]
    return pl.concat(frames, how="vertical_relaxed")


def _apply_overrides(held: pl.DataFrame, inputs: CommitInputs) -> pl.DataFrame:
    """Apply the current overrides and exclusions, which delist a row by setting its `reason`."""
    matches = apply_overrides(
        held.select(*LISTING_KEY, *IDENTIFIER_COLUMNS), inputs.provider, inputs.overrides
    )
    has_override, key = pl.col("override").is_not_null(), pl.col("redbook_vehicle_key")
    method = pl.col("resolution_method")
    when_not_overridden = pl.when(method != ResolutionMethod.OVERRIDE)
    own_key = pl.coalesce("key_before_override", when_not_overridden.then(key))
    own_method = pl.coalesce("method_before_override", when_not_overridden.then(method))
    held = held.hstack(matches.select("override", "override_key")).with_columns(
        new_key=pl.when(has_override).then("override_key").otherwise(pl.coalesce(own_key, key)),
        resolution_method=pl.when(has_override)
        .then(ResolutionMethod.OVERRIDE.lit)
        .otherwise(pl.coalesce(own_method, method)),
        key_before_override=pl.when(has_override).then(own_key),
        method_before_override=pl.when(has_override).then(own_method),
    )
    code = normalize_code(pl.col("new_key"))
    is_rekeyed = code.ne_missing(normalize_code(key))
    catalogue = index_catalogue(inputs.vehicles)
    rekeyed = (
        held.filter(is_rekeyed)
        .drop(catalogue.columns, strict=False)
        .with_columns(code=code)
        .join(catalogue, on="code", how="left")
    )
    is_excluded_dealer = is_excluded(inputs.settings.get_provider(inputs.provider))
    reason = (
        pl.when(is_excluded_dealer | pl.col("new_key").is_null())
        .then(RejectionReason.EXCLUDED.lit)
        .when(key.is_null())
        .then(RejectionReason.KEY_NOT_IN_CATALOGUE.lit)
    )
    return (
        pl.concat([held.filter(~is_rekeyed), rekeyed], how="diagonal_relaxed")
        # Only an override or an exclusion can delist a held row.
        .with_columns(reason=reason, is_operator_action=reason.is_not_null())
        .with_columns(pl.when(pl.col("reason").is_null()).then(key))
    )
