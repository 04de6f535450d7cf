"""Creating and extending the published tables and views in a Snowflake schema."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from stock_pipeline.errors import StorageError
from stock_pipeline.schemas.additional_columns import extend_schema
from stock_pipeline.schemas.declarations import DAY, FLAG, INTEGER, MONEY, TEXT, TIME, Column, Table
from stock_pipeline.schemas.published_tables import PUBLISHED_TABLES, STOCK_EVENTS
from stock_pipeline.schemas.views import VIEW_TABLES, build_views
from stock_pipeline.settings.storage import WarehouseSettings
from stock_pipeline.storage.snowflake_connection import normalize_identifier, quote_identifier

# The prefix of the comment on every object that the pipeline may modify. It is a stored format.
OWNERSHIP_COMMENT = "Made by stock-pipeline."
SYNC_POSITIONS = Table(
    "stock_sync_positions",
    "One row per provider, with the last commit of the lake that this schema has.",
    (
        *STOCK_EVENTS.select_columns("provider", "commit_id", "event_number"),
        Column("history_commit_id", TEXT, "The last commit of `stock_daily`."),
    ),
)
_TABLES = (SYNC_POSITIONS, *PUBLISHED_TABLES)
_SQL_TYPES = {
    TEXT: "VARCHAR",
    INTEGER: "NUMBER(38, 0)",
    FLAG: "BOOLEAN",
    MONEY: "NUMBER(12, 2)",
    DAY: "DATE",
    TIME: "TIMESTAMP_TZ",
}


class SchemaObjects(NamedTuple):
    """The tables and views in a schema, by their stored names."""

    comments: dict[str, str]
    column_names: dict[str, set[str]]

    def get_column_names(self, table: Table) -> set[str]:
        """Return the stored column names of `table`, which are none if it does not exist."""
        return self.column_names.get(normalize_identifier(table.name), set())


class NameConflictError(StorageError):
    """A table or view that the pipeline needs exists, and belongs to something else."""

    def __init__(self, settings: WarehouseSettings, name: str) -> None:
        super().__init__(
            f"{settings.database}.{settings.schema_name}.{name} was not created by "
            "stock-pipeline, so nothing was synced. Set warehouse.schema to another schema."
        )
        self.name = name


def list_objects(cursor: Any, settings: WarehouseSettings) -> SchemaObjects:
    """Select the schema, and return the tables and views in it.

    Raise NameConflictError if one that the pipeline needs has another owner.
    """
    cursor.execute(f"USE SCHEMA {quote_identifier(settings.database, settings.schema_name)}")
    cursor.execute(
        "SELECT table_name, comment, NULL AS column_name FROM information_schema.tables "
        "WHERE table_schema = %s UNION ALL "
        "SELECT table_name, NULL, column_name FROM information_schema.columns "
        "WHERE table_schema = %s",
        [normalize_identifier(settings.schema_name)] * 2,
    )
    objects = SchemaObjects({}, {})
    for name, comment, column_name in cursor.fetchall():
        if column_name is None:
            objects.comments[name] = comment or ""
        else:
            objects.column_names.setdefault(name, set()).add(column_name)
    for table in (*_TABLES, *VIEW_TABLES):
        name = normalize_identifier(table.name)
        if not objects.comments.get(name, OWNERSHIP_COMMENT).startswith(OWNERSHIP_COMMENT):
            raise NameConflictError(settings, name)
    return objects


def update_schema(
    cursor: Any,
    objects: SchemaObjects,
    additional_schema: Mapping[str, pl.DataType],
    on_reset: Callable[[], object],
) -> None:
    """Create the tables, columns and views that `objects` lacks. This also migrates version 1.

    If a table is missing, call `on_reset` and clear every provider's position before creating it.
    """
    stored_names = {table: objects.get_column_names(table) for table in _TABLES}
    if not all(stored_names.values()):
        on_reset()
        if stored_names[SYNC_POSITIONS]:
            cursor.execute(f"DELETE FROM {quote_identifier(SYNC_POSITIONS.name)}")
    for table in _TABLES:
        schema = extend_schema(table, additional_schema)
        _update_table(cursor, table, schema, stored_names[table])
    _update_views(cursor, objects, list(additional_schema))


def format_columns(schema: pl.Schema) -> str:
    return ", ".join(
        f"{quote_identifier(name)} {_SQL_TYPES[dtype]}" for name, dtype in schema.items()
    )


def _update_views(cursor: Any, objects: SchemaObjects, additional_columns: Sequence[str]) -> None:
    """Replace the views if one is missing, or if the digest of their SQL has changed."""
    # Include the columns that only other providers have had, so that they all build one view.
    names = objects.get_column_names(STOCK_EVENTS)
    names = names.union(map(normalize_identifier, additional_columns))
    names -= set(map(normalize_identifier, STOCK_EVENTS.names))
    views = build_views([quote_identifier(name) for name in sorted(names)])
    digest = hashlib.sha256("".join(view.sql for view in views).encode()).hexdigest()
    comment = f"{_format_comment(SYNC_POSITIONS)} View digest: {digest}"
    is_current = objects.comments.get(normalize_identifier(SYNC_POSITIONS.name)) == comment
    if is_current and all(objects.get_column_names(view.table) for view in views):
        return
    for table, sql in views:
        cursor.execute(
            f"CREATE OR REPLACE VIEW {quote_identifier(table.name)} COPY GRANTS "
            f"COMMENT = '{_format_comment(table)}' AS {sql}"
        )
    cursor.execute(f"COMMENT ON TABLE {quote_identifier(SYNC_POSITIONS.name)} IS '{comment}'")


def _format_comment(table: Table) -> str:
    # A typographic apostrophe needs no escaping in a string literal.
    description = table.description.replace("'", "\N{RIGHT SINGLE QUOTATION MARK}")
    return f"{OWNERSHIP_COMMENT} {description}"


def _update_table(cursor: Any, table: Table, schema: pl.Schema, stored_names: set[str]) -> None:
    name = quote_identifier(table.name)
    if not stored_names:
        cursor.execute(
            f"CREATE TABLE {name} ({format_columns(schema)}) COMMENT = '{_format_comment(table)}'"
        )
        return
    for column_name, dtype in schema.items():
        if normalize_identifier(column_name) not in stored_names:
            column = format_columns(pl.Schema({column_name: dtype}))
            cursor.execute(f"ALTER TABLE {name} ADD COLUMN {column}")
