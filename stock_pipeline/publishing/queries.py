"""Polars idioms with a low fixed cost. A commit runs many queries, and most are on few rows."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta

import polars as pl

from stock_pipeline.schemas.declarations import TIME

_EPOCH = datetime.fromtimestamp(0, UTC)


def run_query(query: pl.LazyFrame) -> pl.DataFrame:
    """Run `query` as written. Optimizing or streaming it would cost more than it saves."""
    return query.collect(engine="in-memory", optimizations=pl.QueryOptFlags.none())


def build_time_literal(time: datetime) -> pl.Expr:
    """Return `time` as a literal. `pl.lit` would run a query to convert its time zone."""
    return pl.lit((time - _EPOCH) // timedelta(microseconds=1)).cast(TIME)


def find_indexes(frame: pl.DataFrame, condition: pl.Expr) -> pl.Series:
    """Return the `index` of each row of `frame` that satisfies `condition`."""
    return frame.select(index=pl.arg_where(condition)).to_series()


def flag_rows(
    frame: pl.DataFrame, precondition: pl.Expr, build_condition: Callable[[], pl.Expr]
) -> pl.Series:
    """Return whether each row of `frame` satisfies `precondition` and an expensive condition.

    The latter is evaluated only on the rows that satisfy the former, and built only if any does.
    """
    flags = frame.select(precondition.fill_null(False)).to_series()
    if not flags.any():
        return flags
    indexes, condition = flags.arg_true(), build_condition().fill_null(False)
    rows = frame[list(set(condition.meta.root_names()))][indexes]
    return flags.scatter(indexes, rows.select(condition).to_series())


def is_among[T: (str, int)](value: pl.Expr, members: Iterable[T]) -> pl.Expr:
    """Return whether `value` is one of `members`. The result is never null."""
    members = list(members)
    return value.is_in(members).fill_null(False) if members else pl.lit(False)
