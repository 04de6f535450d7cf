"""The IO manager, which stores datasets in the lake, and loads datasets and published tables."""

from datetime import date
from typing import Any

import dagster as dg
import polars as pl

from stock_pipeline.dagster_internals.definitions import get_consumer_partitions
from stock_pipeline.defs.failures import raise_as_failure
from stock_pipeline.defs.partitions import provider_partitions
from stock_pipeline.schemas.datasets import ASSET_DATASETS
from stock_pipeline.schemas.published_tables import MONITORING
from stock_pipeline.storage.lake.dataset import Dataset
from stock_pipeline.storage.lake.lake import Lake
from stock_pipeline.storage.warehouse.duckdb_warehouse import TABLE_NAMES, read_table

LAKE_IO_MANAGER_KEY = "lake_io_manager"
_TABLE_NAMES_BY_ASSET = {name: name for name in TABLE_NAMES} | {
    "resolution_monitoring": MONITORING.name
}


class LakeIOManager(dg.IOManager):
    def __init__(self, lake: Lake) -> None:
        self._lake = lake
        # Keep this run's outputs in memory, so that the next step does not read them back.
        self._outputs: dict[tuple[str, str | None], Dataset[Any]] = {}

    def handle_output(self, context: dg.OutputContext, obj: Dataset[Any] | None) -> None:
        if obj is not None:
            name, provider = key = _get_dataset_key(context)
            with raise_as_failure():
                self._lake.commit_dataset(ASSET_DATASETS[name], provider, obj)
            self._outputs[key] = obj

    def load_input(self, context: dg.InputContext) -> Dataset[Any] | pl.DataFrame | pl.LazyFrame:
        with raise_as_failure():
            if table_name := _TABLE_NAMES_BY_ASSET.get(context.asset_key.to_user_string()):
                rows = self._load_table(context, table_name)
                return rows.lazy() if context.dagster_type.typing_type is pl.LazyFrame else rows
            name, provider = key = _get_dataset_key(context)
            return self._outputs.get(key) or self._lake.require_dataset(
                ASSET_DATASETS[name], provider
            )

    def _load_table(self, context: dg.InputContext, name: str) -> pl.DataFrame:
        """Return the mapped partitions if the consumer is partitioned alike, and else all rows."""
        # Dagster maps other consumers to the providers in its instance, which can lack some.
        if context.has_asset_partitions:
            partitions = [context.asset_partitions_def, get_consumer_partitions(context)]
            if all(item == provider_partitions for item in partitions):
                return read_table(self._lake, name, providers=context.asset_partition_keys)
            if all(isinstance(item, dg.TimeWindowPartitionsDefinition) for item in partitions):
                days = list(map(date.fromisoformat, context.asset_partition_keys))
                return read_table(self._lake, name, days=days)
        return read_table(self._lake, name)


def _get_dataset_key(context: dg.InputContext | dg.OutputContext) -> tuple[str, str | None]:
    provider = context.asset_partition_key if context.has_asset_partitions else None
    return context.asset_key.to_user_string(), provider
