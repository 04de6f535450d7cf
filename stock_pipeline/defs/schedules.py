"""The schedules."""

from datetime import timedelta

import dagster as dg

from stock_pipeline.dagster_internals.definitions import AssetJob
from stock_pipeline.defs.jobs import prune_run_history
from stock_pipeline.settings.models import Settings


def build_history_schedule(settings: Settings, job: AssetJob) -> dg.ScheduleDefinition:
    @dg.schedule(
        job=job,
        cron_schedule="30 0 * * *",
        execution_timezone=settings.timezone.key,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def nightly_history(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        """Records the previous day in stock_daily."""
        yesterday = context.scheduled_execution_time.date() - timedelta(days=1)
        return dg.RunRequest(partition_key=str(yesterday))

    return nightly_history


def build_retention_schedule(settings: Settings) -> dg.ScheduleDefinition:
    return dg.ScheduleDefinition(
        name="daily_retention",
        description="Deletes the expired run history.",
        job=prune_run_history,
        cron_schedule="30 3 * * *",
        execution_timezone=settings.timezone.key,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
