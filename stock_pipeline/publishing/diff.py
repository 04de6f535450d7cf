"""The diff: one join of the candidate rows with the published rows, by dealer and stock number.

Identity, key retention, the audit and the events each add columns to this frame. A candidate's
columns have their own names, and the published row's have the prefix `old_`.
"""

from collections.abc import Sequence

import polars as pl

from stock_pipeline.publishing.queries import find_indexes
from stock_pipeline.schemas.additional_columns import (
    CATALOGUE_PREFIX,
    add_custom_prefix,
    select_additional_columns,
)
from stock_pipeline.schemas.frames import build_null_column, compact_null_columns
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY

IDENTIFIER_COLUMNS = ("supplied_key", "agvi", "vin", "nvic_code")


def align_published_rows(candidates: pl.DataFrame, stock: pl.DataFrame) -> pl.DataFrame:
    """Return the row of `stock` for each of `candidates`, or nulls, followed by its other rows.

    Both have at most one row per listing key. The result's columns have the prefix `old_`.
    """
    # In a first load, every cell of the result is null.
    stock = add_custom_prefix(compact_null_columns(stock) if stock.is_empty() else stock)
    keys = list(LISTING_KEY)
    published_keys = stock[keys].with_row_index()
    matched = candidates[keys].join(
        published_keys, on=keys, how="left", validate="m:1", maintain_order="left"
    )["index"]
    is_omitted = pl.repeat(True, stock.height, eager=True).scatter(matched.drop_nulls(), False)
    indexes = pl.concat([matched, is_omitted.arg_true()], rechunk=True)
    return add_old_prefix(stock[indexes])


def build_diff(candidates: pl.DataFrame, old_rows: pl.DataFrame) -> pl.DataFrame:
    """Join `candidates` and `old_rows`, the result of `align_published_rows`, by position.

    `is_present` marks the listings in the current files, and `was_published` the published ones.
    """
    if omitted_count := old_rows.height - candidates.height:
        indexes = pl.int_range(candidates.height, dtype=pl.get_index_type(), eager=True)
        candidates = candidates[indexes.extend_constant(None, omitted_count).rechunk()]
    diff = pl.concat([candidates, old_rows], how="horizontal")
    # The catalogue or `[fields]` may have gained or lost columns, so give both sides all of them.
    old_names = [name.removeprefix("old_") for name in old_rows.columns]
    for name in select_additional_columns([*candidates.columns, *old_names]):
        if name not in diff:
            diff = diff.with_columns(build_null_column(name, diff[f"old_{name}"].dtype))
        elif name not in old_names:
            diff = diff.with_columns(build_null_column(f"old_{name}", diff[name].dtype))
    return diff.with_columns(
        *(pl.coalesce(name, get_old(name)) for name in LISTING_KEY),
        pl.col("sold").fill_null(False),
        is_present=pl.col("file_id").is_not_null(),
        was_published=pl.col("old_listing_id").is_not_null(),
    )


def get_old(name: str) -> pl.Expr:
    return pl.col(f"old_{name}")


def add_old_prefix(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.clone()
    rows.columns = [f"old_{name}" for name in rows.columns]
    return rows


def select_old_rows(diff: pl.DataFrame, names: Sequence[str], condition: pl.Expr) -> pl.DataFrame:
    """Return the published columns `names`, unprefixed, of the rows that satisfy `condition`."""
    rows = diff[[f"old_{name}" for name in names]][find_indexes(diff, condition)]
    rows.columns = list(names)
    return rows


def has_changed(*names: str, prefix: str = "old_") -> pl.Expr:
    changes = (pl.col(name).ne_missing(pl.col(prefix + name)) for name in names)
    return pl.any_horizontal(False, *changes)


def is_listed() -> pl.Expr:
    """Match the rows that will be in `stock_int`."""
    return pl.col("redbook_vehicle_key").is_not_null()


def is_delisted() -> pl.Expr:
    """Match the rows whose published listing ends in this commit."""
    return pl.col("cause").is_not_null()


def get_catalogue_columns(diff: pl.DataFrame) -> list[str]:
    return [name for name in diff.columns if name.startswith(CATALOGUE_PREFIX)]
