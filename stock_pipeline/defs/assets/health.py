"""`pipeline_health`: the totals of the market, and the failures of every provider."""

from collections.abc import Iterator

import dagster as dg

from stock_pipeline.alerts.health import HEALTH_ASSET_NAME
from stock_pipeline.defs.asset_specs import build_check_specs
from stock_pipeline.defs.health_events import read_health
from stock_pipeline.defs.io_managers import LAKE_IO_MANAGER_KEY
from stock_pipeline.defs.run_guard import RunGuard
from stock_pipeline.schemas.enums import CheckName
from stock_pipeline.schemas.published_tables import STOCK_INT
from stock_pipeline.settings.models import Settings
from stock_pipeline.steps.compare_providers import record_duplicate_dealers
from stock_pipeline.storage.lake.lake import Lake
from stock_pipeline.storage.state.database import StateDatabase


@dg.asset(
    deps=[STOCK_INT.name, "resolution_monitoring"],
    group_name="health",
    io_manager_key=LAKE_IO_MANAGER_KEY,
    check_specs=build_check_specs(
        HEALTH_ASSET_NAME,
        None,
        CheckName.FAILED_RUNS,
        CheckName.FAILED_CHECKS,
        CheckName.DUPLICATE_DEALERS,
    ),
)
def pipeline_health(
    context: dg.AssetExecutionContext,
    run_guard: dg.ResourceParam[RunGuard],
    settings: dg.ResourceParam[Settings],
    lake: dg.ResourceParam[Lake],
    state: dg.ResourceParam[StateDatabase],
) -> Iterator[dg.MaterializeResult[None]]:
    """The totals of the market. Its checks fail while any provider's run or check fails.

    Every run updates it. Materialising it also compares the VINs of all providers.
    """
    with run_guard.guard_step(context):
        record_duplicate_dealers(settings.checks, lake, state, context.run.run_id)
    yield read_health(state)
