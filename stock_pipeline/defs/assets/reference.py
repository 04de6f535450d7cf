"""The `reference` group: Redbook's four tables and the overrides."""

import dagster as dg
from pydantic import Field

from stock_pipeline.checks.reference import check_reference_integrity
from stock_pipeline.defs.asset_specs import build_check_specs, describe_table
from stock_pipeline.defs.io_managers import LAKE_IO_MANAGER_KEY
from stock_pipeline.defs.results import DatasetResult, to_materialize_result
from stock_pipeline.defs.run_guard import RunGuard
from stock_pipeline.reference.delivery import find_undescribed_keys
from stock_pipeline.reference.sources import ReferenceSources
from stock_pipeline.schemas.declarations import Table
from stock_pipeline.schemas.enums import CheckName
from stock_pipeline.schemas.reference_tables import OVERRIDES, REFERENCE_TABLES
from stock_pipeline.steps.load_reference import find_conflicting_codes, load_reference_table
from stock_pipeline.storage.lake.lake import Lake
from stock_pipeline.storage.state.database import StateDatabase

GROUP_NAME = "reference"

redbook_delivery = dg.AssetSpec(
    "redbook_delivery",
    description="Redbook's tables as delivered to `reference.url`.",
    group_name=GROUP_NAME,
)
overrides_file = dg.AssetSpec(
    "overrides_file",
    description="The operator's file at `resolve.overrides`.",
    group_name=GROUP_NAME,
    kinds={"csv"},
)


class ReferenceConfig(dg.Config):
    accept_shrunken: bool = Field(
        default=False,
        description="Accept the table even if it is below `reference.min_size_share`.",
    )


def _build_reference_asset(table: Table) -> dg.AssetsDefinition:
    @dg.asset(
        name=table.name,
        deps=[overrides_file if table is OVERRIDES else redbook_delivery],
        group_name=GROUP_NAME,
        kinds={"polars"},
        io_manager_key=LAKE_IO_MANAGER_KEY,
        check_specs=build_check_specs(table.name, None, CheckName.REFERENCE_INTEGRITY),
        **describe_table(table),
    )
    def reference_table(
        context: dg.AssetExecutionContext,
        config: ReferenceConfig,
        run_guard: dg.ResourceParam[RunGuard],
        reference_sources: dg.ResourceParam[ReferenceSources],
        lake: dg.ResourceParam[Lake],
        state: dg.ResourceParam[StateDatabase],
    ) -> DatasetResult:
        with run_guard.guard_step(context):
            dataset = load_reference_table(
                table, reference_sources, lake, state, accept_shrunken=config.accept_shrunken
            )
            rows = dataset.rows
            check = check_reference_integrity(
                table,
                dataset.metadata.error,
                find_conflicting_codes(table, rows),
                find_undescribed_keys(rows),
            )
        yield to_materialize_result(dataset, check)

    return reference_table


EXTERNAL_ASSETS = [redbook_delivery, overrides_file]
REFERENCE_ASSETS = [_build_reference_asset(table) for table in REFERENCE_TABLES]
