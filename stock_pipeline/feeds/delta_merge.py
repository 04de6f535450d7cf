"""Merging the delta rows of each listing with its snapshot row."""

import json
from collections.abc import Sequence

import polars as pl

from stock_pipeline.feeds.file_kinds import is_delta_row
from stock_pipeline.feeds.prices import TYPED_PRICE_COLUMNS, fill_typed_prices
from stock_pipeline.resolution.codes import is_valid_vin
from stock_pipeline.resolution.vehicle_identity import is_same_vehicle
from stock_pipeline.schemas.declarations import TEXT
from stock_pipeline.schemas.enums import RowAction
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY, ROW_KEY

# These describe the source row, so a merged row has those of its last delta.
_ROW_COLUMNS = {
    *ROW_KEY,
    *LISTING_KEY,
    *("feed", "source_file", "warnings", "reason", "detail", "raw_text", "last_cell", "action"),
    "extra",
}
_PRICE_COLUMNS = ("price_type", "currency")  # these change together with `price`


def merge_deltas(
    rows: pl.DataFrame, files: pl.DataFrame, placeholder_prefixes: Sequence[str]
) -> pl.DataFrame:
    """Return `rows`, as `order_deltas` orders them, with one row per listing that a delta names.

    A deleted listing is marked as `sold`. Rows that have a `reason` are returned unchanged.
    """
    is_valid = pl.col("reason").is_null()
    if not rows.select((is_delta_row() & is_valid).any()).item():
        return rows
    # Valid snapshot rows are unique, so a repeated key has a delta. A single row needs no merge.
    is_merged = rows.select(is_valid & (is_valid.sum().over(LISTING_KEY) > 1)).to_series()
    file_columns = files.select("file_id", "columns", "headers", "is_sparse")
    chains = rows.filter(is_merged).join(file_columns, on="file_id", maintain_order="left")
    chains = _select_last_vehicle(chains, placeholder_prefixes).with_columns(
        # A typed price that was only a copy of `price` must not outlive it.
        pl.when(pl.col("columns").list.contains(pl.lit(name))).then(name)
        for name in TYPED_PRICE_COLUMNS.values()
    )
    merged = chains.group_by(LISTING_KEY, maintain_order=True).agg(
        *(_merge_column(name) for name in rows.columns if name not in LISTING_KEY),
        extras=pl.struct("extra", "headers", "is_sparse"),
    )
    extra = pl.Series(map(_merge_extras, merged["extras"].to_list()), dtype=TEXT)
    return pl.concat(
        [
            rows.filter(~is_merged),
            merged.with_columns(*fill_typed_prices(), extra=extra).select(rows.columns),
        ]
    ).with_columns(sold=pl.col("sold") | (is_valid & pl.col("action").eq_missing(RowAction.DELETE)))


def _select_last_vehicle(chains: pl.DataFrame, placeholder_prefixes: Sequence[str]) -> pl.DataFrame:
    """Drop each listing's rows before its last deletion or change of vehicle."""
    follows_delete = (pl.col("action") == RowAction.DELETE).shift().fill_null(False)
    valid_vin = pl.when(is_valid_vin(pl.col("vin"), placeholder_prefixes)).then("vin")
    identity = pl.col("last_valid_vin", "make", "model")
    is_first = pl.col("follows_delete") | ~is_same_vehicle()
    return (
        chains.with_columns(
            last_valid_vin=valid_vin, follows_delete=follows_delete.over(LISTING_KEY)
        )
        .with_columns(life=pl.col("follows_delete").cum_sum().over(LISTING_KEY))
        .with_columns(
            identity.forward_fill().shift().over(*LISTING_KEY, "life").name.prefix("old_")
        )
        .with_columns(is_first=is_first)
        .with_columns(vehicle=pl.col("is_first").cum_sum().over(LISTING_KEY))
        .filter(pl.col("vehicle") == pl.max("vehicle").over(LISTING_KEY))
        .with_columns(is_first=pl.struct(LISTING_KEY).is_first_distinct())
    )


def _merge_column(name: str) -> pl.Expr:
    """Return the value of `name` in the last row whose file gives it."""
    if name in _ROW_COLUMNS:
        return pl.last(name)
    source = "price" if name in _PRICE_COLUMNS else name
    # A JSON or XML record gives only the values that it has.
    has_value = pl.col(source).is_not_null()
    is_given = pl.col("columns").list.contains(source) & (has_value | ~pl.col("is_sparse"))
    if name == "sold":
        is_given |= pl.col("action") == RowAction.ADD
    return pl.col(name).filter(is_given | pl.col("is_first")).last()


def _merge_extras(rows: list[dict[str, str]]) -> str | None:
    if len(rows) == 1:
        return rows[0]["extra"]
    merged: dict[str, str] = {}
    for row in rows:
        if not row["is_sparse"]:
            for header in json.loads(row["headers"] or "[]"):
                merged.pop(header.strip(), None)
        merged |= json.loads(row["extra"] or "{}")
    return json.dumps(merged, ensure_ascii=False, separators=(",", ":")) if merged else None
