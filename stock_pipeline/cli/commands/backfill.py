"""`run --from DAY --to DAY`: record past days in stock_daily."""

from datetime import date, timedelta
from itertools import batched

from stock_pipeline.cli.output import ExitCode, print_line
from stock_pipeline.cli.progress import execute_with_progress
from stock_pipeline.cli.summary import print_problems
from stock_pipeline.errors import UsageError
from stock_pipeline.factories import create_lake
from stock_pipeline.runner.pool import WorkerPool
from stock_pipeline.scheduling.run_spec import MAX_DAYS_PER_RUN, RunSpec
from stock_pipeline.schemas.datasets import PUBLISHED_DATASET
from stock_pipeline.settings.models import Settings


def backfill_history(
    settings: Settings, first_day: date, last_day: date, *, overwrite: bool = False
) -> ExitCode:
    if not settings.history.first_day <= first_day <= last_day <= settings.get_today():
        raise UsageError(
            f"--from {first_day} --to {last_day} must be an ascending range between "
            f"history.first_day={settings.history.first_day} and today, {settings.get_today()}."
        )
    if not create_lake(settings).read_provider_datasets(PUBLISHED_DATASET):
        raise UsageError("Nothing has been published. Run `stock-pipeline run` first.")
    days = [first_day + timedelta(days=n) for n in range((last_day - first_day).days + 1)]
    specs = [
        RunSpec.from_day_range(batch[0], batch[-1], overwrite=overwrite)
        for batch in batched(days, MAX_DAYS_PER_RUN, strict=False)
    ]
    with WorkerPool(settings.home, 1) as pool:
        summaries = execute_with_progress(pool, specs)
    print_problems(summaries)
    if any(summary.errors for summary in summaries):
        return ExitCode.FAILED
    print_line(f"stock_daily has the {len(days):,} day{'s' * (len(days) > 1)} from {first_day}.")
    return ExitCode.SUCCESS
