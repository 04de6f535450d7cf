"""The `history` group: each version of each listing, and the stock as each day ended."""

from datetime import date, timedelta

import dagster as dg
from pydantic import Field

from stock_pipeline.autograb.service import AutograbService
from stock_pipeline.defs.asset_specs import (
    build_view_spec,
    describe_table,
    ignore_api_lifecycle_warnings,
)
from stock_pipeline.defs.io_managers import LAKE_IO_MANAGER_KEY
from stock_pipeline.defs.partitions import build_daily_partitions
from stock_pipeline.defs.results import PARTITION_ROW_COUNT_KEY
from stock_pipeline.defs.run_guard import RunGuard
from stock_pipeline.scheduling.run_spec import MAX_DAYS_PER_RUN
from stock_pipeline.schemas.datasets import ReferenceMetadata
from stock_pipeline.schemas.intermediate_tables import RAW_FEED_FILES, STOCK_LISTINGS
from stock_pipeline.schemas.published_tables import STOCK_DAILY, STOCK_EVENTS, STOCK_REJECTED
from stock_pipeline.schemas.views import STOCK_CHANGES, STOCK_HISTORY
from stock_pipeline.settings.models import Settings
from stock_pipeline.steps.record_history import record_history
from stock_pipeline.steps.replay_history import ArchiveReplayer
from stock_pipeline.steps.resolve_keys import RedbookDatasets
from stock_pipeline.steps.sync_warehouse import sync_warehouse
from stock_pipeline.storage.lake.dataset import Dataset
from stock_pipeline.storage.lake.lake import Lake
from stock_pipeline.storage.state.database import StateDatabase
from stock_pipeline.storage.warehouse.protocol import Warehouse

GROUP_NAME = "history"
HISTORY_POOL_NAME = "stock_history"


class HistoryConfig(dg.Config):
    overwrite: bool = Field(
        default=False,
        description="Replay the archive even for a recorded day. A logged day is never replayed.",
    )


@ignore_api_lifecycle_warnings()
def build_stock_daily_asset(initial_settings: Settings) -> dg.AssetsDefinition:
    """Return `stock_daily`, whose partitions depend on `initial_settings`."""

    @dg.asset(
        # Map no provider to any day, so that materialising a provider does not select every day.
        deps=[
            dg.AssetDep(table.name, partition_mapping=dg.SpecificPartitionsPartitionMapping([]))
            for table in (STOCK_EVENTS, STOCK_REJECTED, RAW_FEED_FILES, STOCK_LISTINGS)
        ],
        group_name=GROUP_NAME,
        kinds={"sql"},
        partitions_def=build_daily_partitions(initial_settings),
        # Unlike a job's tags, a pool also limits the runs of a backfill from the asset's page.
        pool=HISTORY_POOL_NAME,
        backfill_policy=dg.BackfillPolicy.multi_run(MAX_DAYS_PER_RUN),
        freshness_policy=dg.FreshnessPolicy.cron(
            "0 4 * * *", timedelta(hours=4), initial_settings.timezone.key
        ),
        io_manager_key=LAKE_IO_MANAGER_KEY,
        **describe_table(STOCK_DAILY),
    )
    def stock_daily(
        context: dg.AssetExecutionContext,
        config: HistoryConfig,
        run_guard: dg.ResourceParam[RunGuard],
        settings: dg.ResourceParam[Settings],
        lake: dg.ResourceParam[Lake],
        state: dg.ResourceParam[StateDatabase],
        warehouse: dg.ResourceParam[Warehouse],
        autograb: dg.ResourceParam[AutograbService],
        redbook_vehicles: Dataset[ReferenceMetadata],
        redbook_legacy_map_int: Dataset[ReferenceMetadata],
        redbook_vehicle_key_nvic_mappings: Dataset[ReferenceMetadata],
        redbook_cipher_key_int: Dataset[ReferenceMetadata],
        overrides: Dataset[ReferenceMetadata],
    ) -> dg.MaterializeResult[None]:
        days = [date.fromisoformat(key) for key in context.partition_keys]
        redbook = RedbookDatasets(
            redbook_vehicles,
            redbook_legacy_map_int,
            redbook_vehicle_key_nvic_mappings,
            redbook_cipher_key_int,
        )
        with run_guard.guard_step(context):
            replayer = ArchiveReplayer(redbook, overrides.rows, settings, lake, state, autograb)
            recorded = record_history(days, replayer, settings, lake, overwrite=config.overwrite)
            for provider in recorded.providers:
                sync_warehouse(provider, settings, lake, state, warehouse)
        for day, row_count in recorded.row_counts.items():
            context.add_asset_metadata({PARTITION_ROW_COUNT_KEY: row_count}, partition_key=str(day))
        return dg.MaterializeResult()

    return stock_daily


stock_history = build_view_spec(STOCK_HISTORY, [STOCK_EVENTS], GROUP_NAME)
stock_changes = build_view_spec(STOCK_CHANGES.table, [STOCK_DAILY], GROUP_NAME)
