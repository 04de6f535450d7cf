"""Syncing the warehouse with the lake, after a commit or after an outage."""

import time

from stock_pipeline.schemas.datasets import HISTORY_DATASET, PUBLISHED_DATASET
from stock_pipeline.settings.models import Settings
from stock_pipeline.storage.lake.lake import Lake
from stock_pipeline.storage.state.database import StateDatabase
from stock_pipeline.storage.state.warehouse_syncs import (
    delete_syncs,
    get_last_sync_time,
    get_synced_version,
    record_sync,
)
from stock_pipeline.storage.warehouse.protocol import Warehouse
from stock_pipeline.storage.warehouse.replication import ReplicaSource


def sync_warehouse(
    provider: str, settings: Settings, lake: Lake, state: StateDatabase, warehouse: Warehouse
) -> None:
    """Sync `provider` if the warehouse is behind and `min_sync_interval_seconds` has elapsed.

    With an interval, or after finding tables missing, also sync the other providers.
    """
    if not is_sync_window_open(settings, state):
        return
    syncs_all = settings.warehouse.min_sync_interval_seconds > 0

    def handle_reset() -> None:
        nonlocal syncs_all
        syncs_all = True
        delete_syncs(state)

    def sync_provider(name: str) -> None:
        # Read the lake under the lock, so that an older version never overwrites a newer one.
        with state.locks.hold_lock(f"sync-{name}"):
            if source := find_unsynced_source(name, settings, lake, state):
                warehouse.sync_provider(source, handle_reset)
                record_sync(state, name, _format_version(source, settings))

    sync_provider(provider)
    if syncs_all:
        for name in lake.read_provider_datasets(PUBLISHED_DATASET):
            sync_provider(name)


def is_sync_window_open(settings: Settings, state: StateDatabase) -> bool:
    """Return whether a sync may start now. The embedded warehouse needs none."""
    if settings.warehouse.kind == "duckdb":
        return False
    interval_seconds = settings.warehouse.min_sync_interval_seconds
    if not interval_seconds:
        return True
    elapsed_seconds = time.time() - get_last_sync_time(state)
    return elapsed_seconds >= interval_seconds or elapsed_seconds < 0  # the clock was set back


def find_unsynced_source(
    provider: str, settings: Settings, lake: Lake, state: StateDatabase
) -> ReplicaSource | None:
    """Return the tables of `provider`, or None if the warehouse is known to have them."""
    if (published := lake.read_dataset(PUBLISHED_DATASET, provider)) is None:
        return None
    source = ReplicaSource(provider, published, lake.read_dataset(HISTORY_DATASET, provider))
    is_synced = get_synced_version(state, provider) == _format_version(source, settings)
    return None if is_synced else source


def _format_version(source: ReplicaSource, settings: Settings) -> str:
    return " ".join(map(str, [settings.warehouse_name, *source.position]))
