"""The stored form of `last_cell`, which would otherwise repeat a file's longest column."""

import polars as pl

_DESCRIPTION_MARKER = "\0description"


def abbreviate_last_cell() -> pl.Expr:
    """Return `last_cell`, with a marker in place of a text that equals `description`."""
    is_repeated = pl.col("last_cell") == pl.col("description")
    marker = pl.lit(_DESCRIPTION_MARKER)
    return pl.when(is_repeated).then(marker).otherwise("last_cell").alias("last_cell")


def expand_last_cell(prefix: str = "") -> pl.Expr:
    """Reverse `abbreviate_last_cell` for the columns whose names start with `prefix`."""
    name = f"{prefix}last_cell"
    is_marker = pl.col(name) == _DESCRIPTION_MARKER
    return pl.when(is_marker).then(f"{prefix}description").otherwise(name).alias(name)
