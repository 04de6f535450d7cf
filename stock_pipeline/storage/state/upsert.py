"""INSERT ... ON CONFLICT for both SQLite and PostgreSQL."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import sqlalchemy as sa


def upsert_rows(
    connection: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, object]]
) -> None:
    """Insert `rows` into `table`, replacing those with the same primary key."""
    if rows:
        connection.execute(_build_upsert(connection.dialect.name, table), rows)


def increment_counter(
    connection: sa.Connection, counter: sa.ColumnElement[int], amount: int, **key: object
) -> None:
    """Add `amount` to the column `counter` of the row with primary key `key`, starting from 0."""
    statement = _build_increment(connection.dialect.name, counter.table, counter.name)
    connection.execute(statement, key | {counter.name: amount})


@cache
def _build_upsert(dialect_name: str, table: sa.Table) -> Any:
    insert = _build_insert(dialect_name, table)
    values = {c.name: insert.excluded[c.name] for c in table.columns if not c.primary_key}
    return insert.on_conflict_do_update(index_elements=table.primary_key, set_=values)


@cache
def _build_increment(dialect_name: str, table: sa.Table, counter_name: str) -> Any:
    insert = _build_insert(dialect_name, table)
    values = {counter_name: table.c[counter_name] + insert.excluded[counter_name]}
    return insert.on_conflict_do_update(index_elements=table.primary_key, set_=values)


def _build_insert(dialect_name: str, table: sa.Table) -> Any:
    # Import only the dialect in use: PostgreSQL's is slow to import.
    if dialect_name == "sqlite":
        from sqlalchemy.dialects import sqlite

        return sqlite.insert(table)
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table)
