"""Snowflake as a replica of the lake: stage what changed, and apply it in one transaction."""

from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

from stock_pipeline.errors import StorageError
from stock_pipeline.publishing.change_log import REPLICATION_KEYS
from stock_pipeline.schemas.additional_columns import extend_schema
from stock_pipeline.settings.storage import WarehouseSettings
from stock_pipeline.storage.lake.published_parts import read_additional_schema
from stock_pipeline.storage.snowflake_connection import (
    ConnectionFactory,
    open_cursor,
    quote_identifier,
)
from stock_pipeline.storage.state.locks import Locks
from stock_pipeline.storage.warehouse.replication import ReplicaPosition, ReplicaSource, TableLoad
from stock_pipeline.storage.warehouse.snowflake_probe import probe_schema
from stock_pipeline.storage.warehouse.snowflake_schema import (
    SYNC_POSITIONS,
    list_objects,
    update_schema,
)
from stock_pipeline.storage.warehouse.snowflake_staging import (
    StagingTable,
    drop_staging_table,
    find_abandoned_tables,
    get_keys_target,
    stage_loads,
)


class SnowflakeWarehouse:
    def __init__(
        self, settings: WarehouseSettings, connect: ConnectionFactory, locks: Locks
    ) -> None:
        self._settings = settings
        self._connect = connect
        self._locks = locks

    def check_access(self) -> None:
        with open_cursor(self._connect) as cursor:
            probe_schema(cursor, self._settings)

    def sync_provider(self, source: ReplicaSource, on_reset: Callable[[], object]) -> None:
        provider, additional_schema = source.provider, read_additional_schema(source.published)
        # DDL commits the open transaction, so all of it runs before BEGIN or after COMMIT.
        with open_cursor(self._connect) as cursor:
            with self._locks.hold_lock("warehouse"):
                objects = list_objects(cursor, self._settings)
                update_schema(cursor, objects, additional_schema, on_reset)
            for name in find_abandoned_tables(objects, provider):
                drop_staging_table(cursor, name)
            if (position := _read_position(cursor, provider)) == source.position:
                return
            loads = source.plan_loads(position)
            staging = stage_loads(cursor, provider, loads, additional_schema)
            with self._locks.hold_lock("warehouse"):
                cursor.execute("BEGIN")
                _advance_position(cursor, provider, position, source.position)
                for load in loads:
                    _apply_load(cursor, provider, load, staging, additional_schema)
                self._locks.verify_locks()
                cursor.execute("COMMIT")
            drop_staging_table(cursor, staging.name)


def _read_position(cursor: Any, provider: str) -> ReplicaPosition | None:
    columns = ", ".join(map(quote_identifier, ReplicaPosition._fields))
    query = f'SELECT {columns} FROM {quote_identifier(SYNC_POSITIONS.name)} WHERE "PROVIDER" = %s'
    row = cursor.execute(query, [provider]).fetchone()
    return ReplicaPosition(row[0], int(row[1]), row[2]) if row else None


def _advance_position(
    cursor: Any, provider: str, old: ReplicaPosition | None, new: ReplicaPosition
) -> None:
    table, columns = quote_identifier(SYNC_POSITIONS.name), list(map(quote_identifier, new._fields))
    if old is None:
        cursor.execute(f'DELETE FROM {table} WHERE "PROVIDER" = %s', [provider])
        cursor.execute(
            f'INSERT INTO {table} ("PROVIDER", {", ".join(columns)}) VALUES (%s, %s, %s, %s)',
            [provider, *new],
        )
        return
    terms = [f"{column} = %s" for column in columns]
    cursor.execute(
        f'UPDATE {table} SET {", ".join(terms)} WHERE "PROVIDER" = %s AND {" AND ".join(terms)}',
        [*new, provider, *old],
    )
    # A killed run's COMMIT can complete after this run has read the position.
    if cursor.rowcount != 1:
        raise StorageError(
            f"Another session synced provider={provider!r} to Snowflake meanwhile. Run again."
        )


def _apply_load(
    cursor: Any,
    provider: str,
    load: TableLoad,
    staging: StagingTable,
    additional_schema: Mapping[str, pl.DataType],
) -> None:
    table = quote_identifier(load.table.name)
    delete = f'DELETE FROM {table} WHERE "PROVIDER" = %s'
    if load.replaces_all:
        cursor.execute(delete, [provider])
    elif (keys_target := get_keys_target(load.table)) in staging.targets:
        key_name = REPLICATION_KEYS[load.table]
        keys = staging.format_select(keys_target, [key_name])
        cursor.execute(f"{delete} AND {quote_identifier(key_name)} IN ({keys})", [provider])
    if load.table.name in staging.targets:
        names = extend_schema(load.table, additional_schema).names()
        columns = ", ".join(map(quote_identifier, names))
        cursor.execute(
            f"INSERT INTO {table} ({columns}) {staging.format_select(load.table.name, names)}"
        )
