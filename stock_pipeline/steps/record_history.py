"""`stock_daily`: each logged day from the event log, and each earlier day from the archive."""

import logging
import os
import uuid
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from typing import NamedTuple

import polars as pl

from stock_pipeline.publishing.change_log import CHANGE_LOG_PART, append_commit
from stock_pipeline.publishing.daily import DAILY_SCHEMA, apply_events, build_empty_day_row
from stock_pipeline.publishing.monitoring import build_monitoring_rows, get_monitoring_part_name
from stock_pipeline.schemas.datasets import (
    HISTORY_DATASET,
    PUBLISHED_DATASET,
    HistoryMetadata,
    LogCheckpoint,
    PublishedMetadata,
)
from stock_pipeline.schemas.published_tables import MONITORING, STOCK_DAILY
from stock_pipeline.settings.models import Settings
from stock_pipeline.steps.read_monitoring import read_monitoring_rows
from stock_pipeline.steps.replay_history import ArchiveReplayer
from stock_pipeline.storage.lake.dataset import Dataset, append_rows
from stock_pipeline.storage.lake.event_log import is_in_log, scan_events
from stock_pipeline.storage.lake.lake import Lake
from stock_pipeline.storage.lake.published_parts import REJECTED_DAILY_PART, get_rejected_daily_name

logger = logging.getLogger(__name__)

_MAX_WORKERS = 4


class RecordedHistory(NamedTuple):
    providers: list[str]
    row_counts: dict[date, int]  # in `stock_daily`, including the rows of earlier runs


class _RecordedDays(NamedTuple):
    rows_by_day: dict[date, pl.DataFrame]
    checkpoint: LogCheckpoint | None


def record_history(
    days: Sequence[date],
    replayer: ArchiveReplayer,
    settings: Settings,
    lake: Lake,
    *,
    overwrite: bool,
) -> RecordedHistory:
    """Record the ascending `days` for every provider.

    A day before the event log that is already recorded is replayed only with `overwrite`.
    """
    providers = list(lake.read_provider_datasets(PUBLISHED_DATASET))

    def record_provider(provider: str) -> dict[date, int]:
        published = lake.require_dataset(PUBLISHED_DATASET, provider)
        history = lake.read_dataset(HISTORY_DATASET, provider) or Dataset({}, HistoryMetadata())
        logged_days = [day for day in days if day >= published.metadata.first_logged_day]
        recorded = _read_logged_days(logged_days, published, history, settings)
        if replayed_days := [
            day
            for day in days
            if day not in logged_days and (overwrite or _get_part_name(day) not in history.parts)
        ]:
            recorded.rows_by_day.update(replayer.replay_provider(provider, replayed_days))
        if recorded.rows_by_day:
            updated = _add_days(history, recorded, published, settings.get_today())
            lake.commit_dataset(HISTORY_DATASET, provider, updated)
        row_counts = {day: rows.height for day, rows in recorded.rows_by_day.items()}
        logger.info(
            f"Recorded {sum(row_counts.values()):,} rows of {provider} from {days[0]} to {days[-1]}"
        )
        return row_counts | {
            day: history.scan_part(_get_part_name(day)).select(pl.len()).collect().item()
            for day in days
            if day not in row_counts and _get_part_name(day) in history.parts
        }

    totals = Counter(dict.fromkeys(days, 0))
    with ThreadPoolExecutor(min(_MAX_WORKERS, os.process_cpu_count() or 1)) as executor:
        for row_counts in executor.map(record_provider, providers):
            totals.update(row_counts)
    if providers and (empty_days := [day for day in days if not totals[day]]):
        totals.update(_mark_empty_days(empty_days, settings, lake))
    return RecordedHistory(providers, dict(totals))


def _mark_empty_days(days: Sequence[date], settings: Settings, lake: Lake) -> list[date]:
    """Add one row to each logged day in `days`, and return those days.

    `stock_changes` sees only days with rows.
    """
    provider, published = min(
        lake.read_provider_datasets(PUBLISHED_DATASET).items(),
        key=lambda item: (item[1].metadata.first_logged_day, item[0]),
    )
    if logged_days := [day for day in days if day >= published.metadata.first_logged_day]:
        history = lake.require_dataset(HISTORY_DATASET, provider)
        rows_by_day = {day: build_empty_day_row(provider, day) for day in logged_days}
        recorded = _RecordedDays(rows_by_day, history.metadata.checkpoint)
        updated = _add_days(history, recorded, published, settings.get_today())
        lake.commit_dataset(HISTORY_DATASET, provider, updated)
    return logged_days


def _read_logged_days(
    days: Sequence[date],
    published: Dataset[PublishedMetadata],
    history: Dataset[HistoryMetadata],
    settings: Settings,
) -> _RecordedDays:
    """Return what was published and rejected at the end of each of `days`."""
    rows_by_day, checkpoint = dict[date, pl.DataFrame](), history.metadata.checkpoint
    if not days:
        return _RecordedDays(rows_by_day, checkpoint)
    listings = DAILY_SCHEMA.to_frame()
    position = LogCheckpoint(day=date.min, event_number=0, commit_id=None)
    if checkpoint and not is_in_log(published, checkpoint.event_number, checkpoint.commit_id):
        checkpoint = None
    if checkpoint and checkpoint.day < days[0]:
        position = checkpoint
        listings = history.read_part(_get_part_name(checkpoint.day)).drop_nulls("listing_id")
    event_columns = ["event_number", "commit_id", "event_at", "event"]
    listing_columns = [name for name in DAILY_SCHEMA if name not in {"day", "reason"}]
    events = (
        scan_events(published, position.event_number)
        .select(*event_columns, *listing_columns)
        .collect()
    )
    rejection_names = sorted(published.select_parts(REJECTED_DAILY_PART))
    for day in days:
        # Apply a prefix of the log, which differs from a filter only if the clock was set back.
        count = (events["event_at"] < settings.get_day_end(day)).arg_true().max()
        applied = events.head(count + 1 if isinstance(count, int) else 0)
        listings, events = apply_events(listings, applied, day), events.slice(applied.height)
        if applied.height:
            event_number, commit_id = applied.select("event_number", "commit_id").row(-1)
            position = LogCheckpoint(day=day, event_number=event_number, commit_id=commit_id)
        if checkpoint is None or day >= checkpoint.day:
            checkpoint = position.model_copy(update={"day": day})
        names = [name for name in rejection_names if name <= get_rejected_daily_name(day)]
        rejected = [published.read_part(name).with_columns(day=day) for name in names[-1:]]
        rows_by_day[day] = pl.concat([listings, *rejected])
    return _RecordedDays(rows_by_day, checkpoint)


def _add_days(
    history: Dataset[HistoryMetadata],
    recorded: _RecordedDays,
    published: Dataset[PublishedMetadata],
    today: date,
) -> Dataset[HistoryMetadata]:
    """Replace these days in `stock_daily`, and add monitoring rows for past days that lack them."""
    rows_by_day = recorded.rows_by_day
    monitored_days = set(read_monitoring_rows([history, published], rows_by_day)["day"].unique())
    # The provider's own runs write today's monitoring rows.
    unmonitored_days = [day for day in rows_by_day if day not in monitored_days and day < today]
    parts = dict(history.parts) | {_get_part_name(day): rows for day, rows in rows_by_day.items()}
    for day in unmonitored_days:
        monitoring_rows = build_monitoring_rows(rows_by_day[day], day)
        parts = append_rows(parts, get_monitoring_part_name(day), monitoring_rows)
    changed_keys = {
        STOCK_DAILY: pl.Series(list(rows_by_day)),
        MONITORING: pl.Series(unmonitored_days),
    }
    log = history.read_part(CHANGE_LOG_PART) if CHANGE_LOG_PART in parts else None
    commit_id = uuid.uuid4().hex
    parts[CHANGE_LOG_PART] = append_commit(
        log, history.metadata.commit_id, commit_id, datetime.now(UTC), changed_keys
    )
    return Dataset(parts, HistoryMetadata(commit_id=commit_id, checkpoint=recorded.checkpoint))


def _get_part_name(day: date) -> str:
    return f"{STOCK_DAILY.name}.{day}"
