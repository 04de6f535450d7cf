"""What a replica must delete and insert to reach the lake's state from its own position."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from stock_pipeline.publishing.change_log import (
    CHANGE_LOG_PART,
    REPLICATION_KEYS,
    ChangedKeys,
    select_changes_since,
)
from stock_pipeline.schemas.additional_columns import extend_schema, select_additional_schema
from stock_pipeline.schemas.datasets import HistoryMetadata, PublishedMetadata
from stock_pipeline.schemas.declarations import Table
from stock_pipeline.schemas.published_tables import STOCK_EVENTS
from stock_pipeline.storage.lake.dataset import Dataset, Part, scan_part
from stock_pipeline.storage.lake.event_log import iter_event_segments


class ReplicaPosition(NamedTuple):
    """The commits of one provider that a replica has applied."""

    commit_id: str
    event_number: int
    history_commit_id: str  # empty before the first day is recorded


class TableLoad(NamedTuple):
    """Delete `keys`, or all of the provider's rows with `replaces_all`, and insert `frames`."""

    table: Table
    frames: Iterator[pl.DataFrame]  # lazy, since a reload can exceed memory
    keys: pl.Series | None = None
    replaces_all: bool = False


@dataclass(frozen=True)
class ReplicaSource:
    """One consistent version of a provider's tables in the lake."""

    provider: str
    published: Dataset[PublishedMetadata]
    history: Dataset[HistoryMetadata] | None

    @property
    def position(self) -> ReplicaPosition:
        metadata = self.published.metadata
        history_commit_id = self.history.metadata.commit_id if self.history else ""
        return ReplicaPosition(metadata.commit_id, metadata.last_event_number, history_commit_id)

    def plan_loads(self, position: ReplicaPosition | None) -> list[TableLoad]:
        """Return the loads for a replica at `position`, which is None if it has recorded none."""
        if position is None:
            return self._plan_reload()
        changes = [
            _select_changes(self.published, position.commit_id),
            _select_changes(self.history, position.history_commit_id),
        ]
        keys_by_table: dict[Table, pl.Series] = {}
        for changed_keys in changes:
            if changed_keys is None:  # the lake was restored, or the replica is far behind
                return self._plan_reload()
            for table, keys in changed_keys.items():
                keys_by_table[table] = pl.concat([keys_by_table.get(table, keys), keys]).unique()
        loads = [self._plan_replacement(table, keys) for table, keys in keys_by_table.items()]
        if position.event_number < self.position.event_number:
            loads.append(TableLoad(STOCK_EVENTS, self._iter_events(position.event_number)))
        return loads

    def _plan_reload(self) -> list[TableLoad]:
        """Replace everything, except the days before the event log that the lake lacks.

        Format version 1 could leave such days in a warehouse when a home moved to a new lake.
        """
        loads = [TableLoad(STOCK_EVENTS, self._iter_events(0), replaces_all=True)]
        last_day = datetime.now(UTC).date() + timedelta(days=1)  # today in any time zone
        logged_days = pl.date_range(self.published.metadata.first_logged_day, last_day, eager=True)
        for table, key_name in REPLICATION_KEYS.items():
            parts = self._select_parts(table).values()
            if key_name == "day":
                days = [scan_part(part).select("day").unique().collect() for part in parts]
                keys = pl.concat([logged_days.to_frame("day"), *days])["day"].unique()
                loads.append(self._plan_replacement(table, keys))
            else:
                frames = map(partial(_select_columns, table), map(scan_part, parts))
                loads.append(TableLoad(table, frames, replaces_all=True))
        return loads

    def _plan_replacement(self, table: Table, keys: pl.Series) -> TableLoad:
        # A part's name ends with its day or month, if it has one, so most need not be read.
        prefixes = {text[:length] for text in keys.cast(pl.String) for length in (0, 7, 10)}
        is_selected = pl.col(REPLICATION_KEYS[table]).is_in(keys.implode())
        frames = (
            _select_columns(table, scan_part(part).filter(is_selected))
            for (_, name), part in self._select_parts(table).items()
            if name.partition(".")[2] in prefixes
        )
        return TableLoad(table, frames, keys)

    def _iter_events(self, after_number: int) -> Iterator[pl.DataFrame]:
        return (segment.collect() for segment in iter_event_segments(self.published, after_number))

    def _select_parts(self, table: Table) -> dict[tuple[int, str], Part]:
        """Return the parts of `table` by dataset and name. Both datasets have monitoring rows."""
        datasets: list[Dataset[Any] | None] = [self.published, self.history]
        return {
            (index, name): part
            for index, dataset in enumerate(datasets)
            if dataset
            for name, part in dataset.select_parts(table.name).items()
        }


def _select_changes(dataset: Dataset[Any] | None, commit_id: str) -> ChangedKeys | None:
    if commit_id == (dataset.metadata.commit_id if dataset else ""):
        return {}
    if dataset is None or CHANGE_LOG_PART not in dataset.parts:
        return None
    return select_changes_since(dataset.read_part(CHANGE_LOG_PART), commit_id)


def _select_columns(table: Table, rows: pl.LazyFrame) -> pl.DataFrame:
    """Return the published columns of `rows`, without those that only the lake stores."""
    schema = rows.collect_schema()
    names = extend_schema(table, select_additional_schema(schema))
    return rows.select(name for name in names if name in schema).collect()
