"""The `reporting` group: the daily report, with its job and its schedule."""

import dagster as dg

from stock_pipeline.dagster_internals.definitions import AssetJob
from stock_pipeline.defs.failures import raise_as_failure
from stock_pipeline.defs.io_managers import LAKE_IO_MANAGER_KEY
from stock_pipeline.reporting.storage import store_report
from stock_pipeline.scheduling.run_spec import JobName
from stock_pipeline.schemas.published_tables import (
    AUTOGRAB_USAGE,
    FEED_FILES,
    STOCK_INT,
    STOCK_REJECTED,
)
from stock_pipeline.settings.models import Settings
from stock_pipeline.storage.lake.lake import Lake


# It has no partitions, because daily ones would turn a selection that includes it into a backfill.
@dg.asset(
    deps=[table.name for table in (STOCK_INT, STOCK_REJECTED, FEED_FILES, AUTOGRAB_USAGE)],
    group_name="reporting",
    io_manager_key=LAKE_IO_MANAGER_KEY,
    kinds={"plotly"},
    description="One offline HTML page of every provider's rejected and held listings, refused "
    "files, late feeds and Autograb cost. Its location is in the `path` metadata.",
)
def stock_report(
    settings: dg.ResourceParam[Settings], lake: dg.ResourceParam[Lake]
) -> dg.MaterializeResult[None]:
    with raise_as_failure():
        report = store_report(settings, lake)
    if report is None:
        return dg.MaterializeResult(metadata={"summary": "No provider has published yet."})
    return dg.MaterializeResult(
        metadata={
            "path": dg.MetadataValue.path(report.url),
            "summary": dg.MetadataValue.text(report.data.describe_totals()),
            **report.data.summarize_listings(),
        }
    )


def build_report_job(settings: Settings) -> AssetJob:
    return dg.define_asset_job(
        JobName.WRITE_REPORT.value,
        [stock_report],
        description="Writes the report to the lake.",
        executor_def=dg.in_process_executor,
        tags={dg.MAX_RUNTIME_SECONDS_TAG: round(settings.limits.op_timeout_seconds) + 60},
    )


def build_report_schedule(settings: Settings, job: AssetJob) -> dg.ScheduleDefinition:
    return dg.ScheduleDefinition(
        name="daily_report",
        description="Writes the report each morning.",
        job=job,
        cron_schedule="0 6 * * *",
        execution_timezone=settings.timezone.key,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
