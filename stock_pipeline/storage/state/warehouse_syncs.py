"""What each provider last synced to the warehouse, so that an idle run needs no connection."""

import time

import sqlalchemy as sa

from stock_pipeline.storage.state.database import StateDatabase
from stock_pipeline.storage.state.schema import warehouse_syncs
from stock_pipeline.storage.state.upsert import upsert_rows


def get_synced_version(state: StateDatabase, provider: str) -> str | None:
    with state.connect() as connection:
        query = sa.select(warehouse_syncs.c.version).filter_by(provider=provider)
        version: str | None = connection.scalar(query)
    return version


def get_last_sync_time(state: StateDatabase) -> float:
    """Return the time of the last sync of any provider, in epoch seconds, or 0."""
    with state.connect() as connection:
        return connection.scalar(sa.select(sa.func.max(warehouse_syncs.c.synced_at))) or 0


def record_sync(state: StateDatabase, provider: str, version: str) -> None:
    row = {"provider": provider, "version": version, "synced_at": time.time()}
    with state.begin_transaction() as connection:
        upsert_rows(connection, warehouse_syncs, [row])


def delete_syncs(state: StateDatabase) -> None:
    with state.begin_transaction() as connection:
        connection.execute(warehouse_syncs.delete())
