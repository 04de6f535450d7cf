"""Functions that give a frame a schema, and that store its null columns compactly."""

from collections.abc import Mapping
from functools import lru_cache

import polars as pl


def conform_frame(frame: pl.DataFrame, schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """Select the columns of `schema` from `frame`, and cast those that have another type."""
    frame = frame[list(schema)]
    casts = [
        pl.col(name).cast(dtype)
        for (name, dtype), found in zip(schema.items(), frame.dtypes, strict=True)
        if found != dtype
    ]
    return frame.with_columns(casts) if casts else frame


def compact_null_columns(frame: pl.DataFrame) -> pl.DataFrame:
    """Replace each all-null column of `frame` with a literal, which Polars stores only once.

    A narrow feed leaves most columns null, and each join or filter would copy all of their cells.
    """
    null_names = find_null_columns(frame)
    return frame.with_columns(
        build_null_column(name, dtype)
        for name, dtype in zip(frame.columns, frame.dtypes, strict=True)
        if name in null_names
    )


def find_null_columns(frame: pl.DataFrame) -> set[str]:
    """Return the columns of `frame` that have no value, which are all of them if it is empty."""
    null_counts, row_count = frame.null_count().row(0, named=True), frame.height
    return {name for name, null_count in null_counts.items() if null_count == row_count}


@lru_cache(maxsize=1024)
def build_null_column(name: str, dtype: pl.DataType) -> pl.Expr:
    return pl.lit(None, dtype).alias(name)
