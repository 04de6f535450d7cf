"""`resolution_monitoring`: read the monitoring rows that the checks compare."""

from collections.abc import Iterable
from datetime import date, timedelta
from typing import Any, NamedTuple

import polars as pl

from stock_pipeline.publishing.monitoring import get_monitoring_part_name, is_monitored
from stock_pipeline.schemas.datasets import HISTORY_DATASET, PUBLISHED_DATASET
from stock_pipeline.schemas.published_tables import MONITORING, STOCK_REJECTED
from stock_pipeline.storage.lake.dataset import Dataset
from stock_pipeline.storage.lake.lake import Lake


class MonitoringWindow(NamedTuple):
    latest_rows: pl.DataFrame  # for the day of the last publication
    previous_week_rows: pl.DataFrame  # for the seven days before it
    unresolved_reasons: pl.Series  # one per unresolved listing


def read_monitoring_window(provider: str, lake: Lake) -> MonitoringWindow:
    published = lake.require_dataset(PUBLISHED_DATASET, provider)
    day = published.metadata.day
    first_day = day - timedelta(days=7)
    history = lake.read_dataset(HISTORY_DATASET, provider)
    rows = read_monitoring_rows([published, history], [first_day, day])
    rejected = published.read_part(STOCK_REJECTED.name, ["reason", "resolution_method"])
    return MonitoringWindow(
        rows.filter(day=day),
        rows.filter(pl.col("day").is_between(first_day, day, closed="left")),
        rejected.filter(is_monitored())["reason"],
    )


def read_monitoring_rows(
    datasets: Iterable[Dataset[Any] | None], days: Iterable[date]
) -> pl.DataFrame:
    """Return the monitoring rows in `datasets` for every month that contains one of `days`."""
    names = set(map(get_monitoring_part_name, days))
    frames = (
        dataset.read_part(name)
        for dataset in datasets
        if dataset
        for name in names & dataset.parts.keys()
    )
    return pl.concat([MONITORING.create_empty_frame(), *frames])
