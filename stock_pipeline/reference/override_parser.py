"""The parser of the overrides file, which has overrides of listings and replacements of keys."""

from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from stock_pipeline.feeds.formats.raw_table import ROW_NUMBER_COLUMN
from stock_pipeline.feeds.value_parsers import remove_null_marker
from stock_pipeline.reference.parsers import InvalidRowError, TableFile, read_table
from stock_pipeline.resolution.codes import clean_key, normalize_code
from stock_pipeline.resolution.overrides import TARGET_COLUMNS, normalize_targets
from stock_pipeline.resolution.retired_keys import get_current_key
from stock_pipeline.schemas.reference_tables import OVERRIDES

_MIN_VIN_LENGTH = 6


class _RowRule(NamedTuple):
    name: str
    is_violated: pl.Expr
    message: str


def read_overrides(source: TableFile) -> pl.DataFrame:
    """Read the overrides in `source`. One invalid row rejects all, to avoid a partial update.

    A `vehicle_key` that another row replaces is returned as its final successor.
    """
    file_rows = read_table(source, ["vehicle_key"], known=OVERRIDES.names, numbered=True)
    # `read_table` does not split a header such as `ReplacesKey` into words.
    file_rows = file_rows.rename({"replaceskey": "replaces_key"}, strict=False)
    rows = (
        pl.concat([OVERRIDES.create_empty_frame(), file_rows], how="diagonal")
        # A null marker stays in `vehicle_key`, where null would exclude the listing on purpose.
        .with_columns(
            remove_null_marker(pl.col(name)) for name in (*TARGET_COLUMNS, "replaces_key")
        )
        .with_columns(
            normalize_code(pl.col("vin")),
            vehicle_key=clean_key(pl.col("vehicle_key")),
            replaces_key=normalize_code(clean_key(pl.col("replaces_key"))),
        )
    )
    target = pl.struct(*normalize_targets(), "replaces_key")
    for rule in _build_rules(target):
        row_numbers = rows.filter(rule.is_violated)[ROW_NUMBER_COLUMN]
        if not row_numbers.is_empty():
            raise InvalidRowError(row_numbers[0], rule.name, rule.message)
    rows = _follow_chains(rows.filter(target.is_first_distinct()))
    return OVERRIDES.conform_frame(rows).with_columns(rows[ROW_NUMBER_COLUMN])


def _build_rules(target: pl.Expr) -> Iterable[_RowRule]:
    vin, is_replacement = pl.col("vin"), pl.col("replaces_key").is_not_null()
    listing_value_count = pl.sum_horizontal(
        pl.col("provider", "dealer_id", "stock_no").is_not_null()
    )
    has_no_listing = listing_value_count == 0
    has_no_target = has_no_listing & vin.is_null()
    is_placeholder_vin = ~vin.str.contains("[1-9]") | (vin.str.len_chars() < _MIN_VIN_LENGTH)
    return [
        _RowRule(
            "scoped_replacement",
            is_replacement & ~has_no_target,
            "replaces_key applies to every listing. Leave vin, provider, dealer_id and stock_no "
            "empty, or remove replaces_key",
        ),
        _RowRule(
            "missing_successor",
            is_replacement & remove_null_marker(pl.col("vehicle_key")).is_null(),
            "replaces_key has no successor. Set vehicle_key",
        ),
        _RowRule(
            "incomplete_identifier",
            listing_value_count.is_in([1, 2]) | (has_no_target & ~is_replacement),
            "the vehicle is not identified. Set vin, or all of provider, dealer_id and stock_no",
        ),
        _RowRule(
            "placeholder_vin",
            has_no_listing & is_placeholder_vin,
            "vin is a placeholder that could match many vehicles. "
            "Set provider, dealer_id and stock_no",
        ),
        _RowRule(
            "conflicting_keys",
            normalize_code(pl.col("vehicle_key")).n_unique().over(target) > 1,
            "another row sets a different vehicle_key for the same vehicle or replaces_key. "
            "Remove one of them",
        ),
    ]


def _follow_chains(rows: pl.DataFrame) -> pl.DataFrame:
    """Replace each retired `vehicle_key` in `rows` with its final successor, or reject a cycle."""
    key, retired_keys = pl.col("vehicle_key"), rows["replaces_key"].drop_nulls()
    # Each pass doubles the number of replacements that a row has followed.
    for _ in range(len(retired_keys).bit_length()):
        rows = rows.with_columns(vehicle_key=get_current_key(key, rows))
    in_cycle = rows.drop_nulls("replaces_key").filter(
        normalize_code(key).is_in(retired_keys.implode())
    )
    if not in_cycle.is_empty():
        message = "its replaces_key leads to a cycle of replacements. Remove one row of the cycle"
        raise InvalidRowError(in_cycle[ROW_NUMBER_COLUMN][0], "replacement_cycle", message)
    return rows
