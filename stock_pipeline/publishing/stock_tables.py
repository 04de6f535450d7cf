"""The candidate rows that enter the diff, and the published and rejected rows that leave it."""

from collections.abc import Sequence

import polars as pl

from stock_pipeline.feeds.row_validation import is_invalid
from stock_pipeline.publishing.change_log import find_changed_keys
from stock_pipeline.publishing.diff import get_old, is_listed
from stock_pipeline.publishing.queries import build_time_literal, find_indexes, run_query
from stock_pipeline.publishing.state import STOCK_SCHEMA, CommitInputs
from stock_pipeline.resolution.catalogue import join_catalogue
from stock_pipeline.schemas.additional_columns import (
    CATALOGUE_PREFIX,
    CUSTOM_PREFIX,
    remove_custom_prefix,
    select_additional_columns,
)
from stock_pipeline.schemas.declarations import TIME
from stock_pipeline.schemas.enums import RejectionReason
from stock_pipeline.schemas.frames import build_null_column, compact_null_columns, conform_frame
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY, ROW_KEY
from stock_pipeline.schemas.published_tables import DECLARED_NAMES, STOCK_REJECTED

_RESOLUTION_COLUMNS = (
    "key_source",
    "resolution_method",
    "recovered_by",
    "resolved_key",
    "replaced_key",
)


def join_resolution_results(
    listings: pl.DataFrame, resolved: pl.DataFrame, vehicles: pl.DataFrame
) -> pl.DataFrame:
    """Return `listings`, each with its catalogue columns or its rejection reason unless sold."""
    results = join_catalogue(resolved, vehicles)
    catalogue_names = [name for name in results.columns if name.startswith(CATALOGUE_PREFIX)]
    results = results[[*ROW_KEY, *_RESOLUTION_COLUMNS, *catalogue_names, "reason", "detail"]]
    rows = (
        compact_null_columns(listings)
        .join(results, on=ROW_KEY, how="left", maintain_order="left")
        .with_columns(pl.coalesce(name, f"{name}_right") for name in ("reason", "detail"))
    )
    return rows[
        [name for name in rows.columns if name not in {"reason_right", "detail_right", "raw_text"}]
    ]


def split_candidates(results: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return one row of `results` per listing key, and the other rows, which are all rejected."""
    is_other = is_invalid()
    # An exclusion takes precedence over deduplication, so excluded keys can repeat.
    if (results["reason"] == RejectionReason.EXCLUDED).any():
        is_excluded = pl.col("reason").eq_missing(RejectionReason.EXCLUDED)
        is_other |= is_excluded & ~pl.struct(LISTING_KEY).is_last_distinct()
    other_indexes = find_indexes(results, is_other)
    if other_indexes.is_empty():
        return results, results.clear()
    return results.filter(~is_other), results[other_indexes]


def find_changed_dealers(
    diff: pl.DataFrame, previous_columns: Sequence[str], inputs: CommitInputs
) -> pl.Series:
    """Return the dealers whose rows are written: all of them if a custom column comes or goes."""
    previous_names = [name for name in previous_columns if name not in DECLARED_NAMES]
    has_same_columns = inputs.settings.fields.keys() == {
        name
        for name in previous_names
        if name in inputs.settings.fields
        or not (name.startswith(CATALOGUE_PREFIX) or diff[CUSTOM_PREFIX + name].count())
    }
    is_changed = pl.col("is_row_changed") | (is_listed() & (not has_same_columns))
    return diff.select(pl.col("dealer_id").filter(is_changed).unique()).to_series()


def select_stock_columns(
    diff: pl.DataFrame, changed_dealers: pl.Series, inputs: CommitInputs
) -> pl.DataFrame:
    """Return the stored columns of `stock_int`, with the custom and additional ones last."""
    is_changed = pl.col("dealer_id").is_in(changed_dealers.implode())
    published_at = (
        pl.when(is_changed).then(build_time_literal(inputs.now)).otherwise(get_old("published_at"))
    )
    current_names = {
        *inputs.listings.columns,
        *(CATALOGUE_PREFIX + n for n in inputs.vehicles.columns),
    }
    # A column that has lost its source remains only while a held or retained row has a value.
    additional_columns = [
        name
        for name in select_additional_columns(diff.columns)
        if name in current_names or diff[name].count()
    ]
    rows = diff.with_columns(provider=pl.lit(inputs.provider), published_at=published_at)
    schema = {**STOCK_SCHEMA, **{name: diff[name].dtype for name in additional_columns}}
    return remove_custom_prefix(conform_frame(rows, schema))


def select_rejected(
    diff: pl.DataFrame, other_rows: pl.DataFrame, previous: pl.DataFrame, inputs: CommitInputs
) -> tuple[pl.DataFrame, pl.Series]:
    """Return `stock_rejected`, and the dealers whose rows differ from those in `previous`.

    This is not the complement of `is_listed`, so that a row with neither a key nor a reason
    fails the reconciliation.
    """
    is_rejected = pl.col("reason").is_not_null() & ~pl.col("sold")
    custom_names = [name for name in other_rows.columns if name.startswith(CUSTOM_PREFIX)]
    names = [*(name for name in STOCK_REJECTED.names if name in other_rows), *custom_names]
    names += ["file_id", "resolved_key"]
    indexes = find_indexes(diff, is_rejected & pl.col("hold_cause").is_null())
    rows = (
        pl.concat([diff[names][indexes], other_rows[names][find_indexes(other_rows, is_rejected)]])
        .sort(ROW_KEY)
        .with_columns(
            build_null_column("held_since", TIME),
            provider=pl.lit(inputs.provider),
            redbook_vehicle_key="resolved_key",
            published_at=build_time_literal(inputs.now),
        )
    )
    custom_columns = [rows[name] for name in custom_names]
    rows = remove_custom_prefix(STOCK_REJECTED.conform_frame(rows).hstack(custom_columns))
    changed_dealers = find_changed_keys(STOCK_REJECTED, previous, rows)
    times = run_query(
        previous[["dealer_id", "published_at"]]
        .lazy()
        .filter(~pl.col("dealer_id").is_in(changed_dealers.implode()))
        .unique("dealer_id")
    )
    published_at = pl.col("dealer_id").replace_strict(
        times["dealer_id"], times["published_at"], default=pl.col("published_at")
    )
    return rows.with_columns(published_at=published_at), changed_dealers
