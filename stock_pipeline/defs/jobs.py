"""The jobs. Each runs in one process: a process per step would cost ten times the steps."""

from collections.abc import Sequence

import dagster as dg

from stock_pipeline.dagster_internals.definitions import AssetJob
from stock_pipeline.defs.assets import health, ingestion, published, reference, resolution
from stock_pipeline.defs.retention import delete_expired_runs
from stock_pipeline.scheduling.run_spec import JobName
from stock_pipeline.settings.models import Settings

_MAX_STEP_TIMEOUTS_PER_RUN = 14  # seven steps of its own, and seven of a run that it waits for


def build_publish_job(settings: Settings) -> AssetJob:
    return _build_asset_job(
        JobName.PUBLISH_STOCK,
        [
            ingestion.raw_feed_files,
            ingestion.stock_listings,
            resolution.enriched_with_vin,
            resolution.decrypted_keys,
            resolution.resolved_keys,
            published.published_stock,
            published.resolution_monitoring,
        ],
        "Ingests one provider's new files, resolves each listing's key, and publishes.",
        settings,
    )


def build_reference_job(settings: Settings) -> AssetJob:
    return _build_asset_job(
        JobName.REFRESH_REFERENCE,
        reference.REFERENCE_ASSETS,
        "Loads Redbook's tables and the overrides. An invalid one is not applied.",
        settings,
    )


def build_history_job(settings: Settings, stock_daily: dg.AssetsDefinition) -> AssetJob:
    return _build_asset_job(
        JobName.RECORD_HISTORY,
        [stock_daily],
        "Records days in stock_daily, without billed requests.",
        settings,
    )


def build_health_job(settings: Settings) -> AssetJob:
    return _build_asset_job(
        JobName.REFRESH_HEALTH,
        [health.pipeline_health],
        "Compares the VINs of all providers, and updates pipeline_health.",
        settings,
    )


@dg.op(description="Deletes the runs and check results older than `state.keep_runs_days`.")
def delete_expired_run_records(
    context: dg.OpExecutionContext, settings: dg.ResourceParam[Settings]
) -> None:
    deleted_count = delete_expired_runs(context.instance, settings.state.keep_runs_days)
    context.add_output_metadata({"deleted_run_count": deleted_count})


@dg.job(
    name=JobName.PRUNE_RUN_HISTORY.value,
    description="Applies the retention period to Dagster's run history.",
    executor_def=dg.in_process_executor,
)
def prune_run_history() -> None:
    delete_expired_run_records()


def _build_asset_job(
    name: JobName, assets: Sequence[dg.AssetsDefinition], description: str, settings: Settings
) -> AssetJob:
    # This limits a run whose worker is lost before its step timeout fires.
    seconds = round(_MAX_STEP_TIMEOUTS_PER_RUN * settings.limits.op_timeout_seconds) + 60
    return dg.define_asset_job(
        name.value,
        assets,
        description=description,
        tags={dg.MAX_RUNTIME_SECONDS_TAG: seconds},  # a run from the UI does not get `run_tags`
        executor_def=dg.in_process_executor,
    )
