"""The columns that no table declares: custom fields, and the catalogue's additional columns."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

import polars as pl

from stock_pipeline.schemas.declarations import (
    Table,
    get_field_dtype,
)
from stock_pipeline.schemas.fields import Field
from stock_pipeline.schemas.frames import build_null_column
from stock_pipeline.schemas.intermediate_tables import (
    STOCK_LISTINGS,
)
from stock_pipeline.schemas.published_tables import (
    DECLARED_NAMES,
    STOCK_EVENTS,
    STOCK_INT,
    STOCK_REJECTED,
)

CATALOGUE_PREFIX = "redbook_"
# A custom field's column has this prefix until it is published, so that no name that an operator
# chooses can collide with an intermediate column.
CUSTOM_PREFIX = "custom_"


def build_custom_schema(custom_fields: Iterable[Field]) -> dict[str, pl.DataType]:
    """Return the prefixed name and the type of the column of each of `custom_fields`."""
    return {CUSTOM_PREFIX + field.name: get_field_dtype(field) for field in custom_fields}


def conform_listings(rows: pl.DataFrame, custom_fields: Iterable[Field]) -> pl.DataFrame:
    """Return `rows` with the columns of `stock_listings` and `custom_fields`. Missing are null."""
    schema, found = _build_listing_schema(tuple(custom_fields)), rows.schema
    if list(found.items()) == schema:
        return rows
    if not found:
        return pl.DataFrame(schema=schema)
    # A column of another type belongs to a custom field that has been redeclared.
    missing = [build_null_column(*column) for column in schema if found.get(column[0]) != column[1]]
    return (
        rows.lazy()
        .with_columns(missing)
        .select(pl.col(list(dict(schema))))
        .collect(engine="in-memory")
    )


@lru_cache(maxsize=16)
def _build_listing_schema(custom_fields: tuple[Field, ...]) -> list[tuple[str, pl.DataType]]:
    return list({**STOCK_LISTINGS.schema, **build_custom_schema(custom_fields)}.items())


def add_custom_prefix(published_rows: pl.DataFrame) -> pl.DataFrame:
    names = select_additional_schema(published_rows.schema)
    return published_rows.rename(
        {name: CUSTOM_PREFIX + name for name in names if not name.startswith(CATALOGUE_PREFIX)}
    )


def remove_custom_prefix(rows: pl.DataFrame) -> pl.DataFrame:
    names = {n: n.removeprefix(CUSTOM_PREFIX) for n in rows.columns if n.startswith(CUSTOM_PREFIX)}
    return rows.rename(names) if names else rows


def select_additional_columns(names: Iterable[str]) -> list[str]:
    """Return the catalogue's additional columns and the prefixed custom columns in `names`."""
    prefixes = (CATALOGUE_PREFIX, CUSTOM_PREFIX)
    return [name for name in names if name.startswith(prefixes) and name not in DECLARED_NAMES]


def select_additional_schema(schema: Mapping[str, pl.DataType]) -> dict[str, pl.DataType]:
    """Return the catalogue's additional columns and the custom columns of a published `schema`."""
    return {name: dtype for name, dtype in schema.items() if name not in DECLARED_NAMES}


def extend_schema(table: Table, additional_schema: Mapping[str, pl.DataType]) -> pl.Schema:
    """Return the schema of `table`, with those columns of `additional_schema` that it carries."""
    return pl.Schema(
        dict(table.schema)
        | {
            name: dtype
            for name, dtype in additional_schema.items()
            if table in (STOCK_INT, STOCK_EVENTS)
            or (table == STOCK_REJECTED and not name.startswith(CATALOGUE_PREFIX))
        }
    )
