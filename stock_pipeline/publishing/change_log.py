"""The change log, from which a warehouse replica finds the rows to replace.

Each table is divided by a replication key. A commit logs the key values whose rows it changed.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta

import polars as pl

from stock_pipeline.publishing.queries import build_time_literal, run_query
from stock_pipeline.schemas.declarations import INTEGER, TEXT, TIME, Table
from stock_pipeline.schemas.frames import find_null_columns
from stock_pipeline.schemas.published_tables import (
    AUTOGRAB_USAGE,
    DECLARED_NAMES,
    FEED_FILES,
    MONITORING,
    STOCK_DAILY,
    STOCK_DEALERS,
    STOCK_INT,
    STOCK_REJECTED,
)

CHANGE_LOG_PART = "change_log"
# `stock_events` has none, because it is only appended to.
REPLICATION_KEYS = {
    STOCK_INT: "dealer_id",
    STOCK_REJECTED: "dealer_id",
    STOCK_DEALERS: "dealer_id",
    FEED_FILES: "received_at",
    AUTOGRAB_USAGE: "day",
    MONITORING: "day",
    STOCK_DAILY: "day",
}
_SCHEMA = pl.Schema({"commit_id": TEXT, "committed_at": TIME, "table_name": TEXT, "key": TEXT})
# A replica that is further behind than this is reloaded.
_RETENTION = timedelta(days=7)
_WEIGHT_COLUMN = "row weight"  # not a valid name for a custom column

type ChangedKeys = Mapping[Table, pl.Series]


def find_changed_keys(table: Table, old_rows: pl.DataFrame, new_rows: pl.DataFrame) -> pl.Series:
    """Return the replication keys whose rows differ, in their values or in how often they occur."""
    key = REPLICATION_KEYS[table]
    old_names, new_names = (set(rows.columns) - DECLARED_NAMES for rows in (old_rows, new_rows))
    if old_names != new_names or old_rows.is_empty() or new_rows.is_empty():
        return pl.concat([old_rows[key], new_rows[key]]).unique()
    # Grouping is slow for each column, and a narrow feed leaves most of them null.
    skipped_names = {"published_at", *(find_null_columns(old_rows) & find_null_columns(new_rows))}
    names = [n for n in (*table.names, *new_names) if n == key or n not in skipped_names]
    old_rows, new_rows = _drop_equal_prefix(old_rows[names], new_rows[names])
    if old_rows.is_empty() or new_rows.is_empty():
        return pl.concat([old_rows[key], new_rows[key]]).unique()
    weight = pl.when(pl.int_range(pl.len()) < old_rows.height).then(-1).otherwise(1)
    return run_query(
        old_rows.vstack(new_rows)
        .lazy()
        .with_columns(weight.alias(_WEIGHT_COLUMN))
        .select(pl.col(key).filter(pl.sum(_WEIGHT_COLUMN).over(names) != 0).unique())
    ).to_series()


def append_commit(
    log: pl.DataFrame | None,
    parent_id: str,
    commit_id: str,
    now: datetime,
    changed_keys: ChangedKeys,
) -> pl.DataFrame:
    """Return `log` with one more commit, and without those that no replica should still be at.

    A new log starts with `parent_id`, so that a replica at that commit needs no reload.
    """
    if log is None:
        log = pl.DataFrame([(parent_id, now, None, None)], _SCHEMA, orient="row")
    # Whole days expire, so that the other commits only append to the stored log.
    is_expired = pl.col("committed_at").dt.date() < (now - _RETENTION).date()
    expired_ids = log.select(pl.col("commit_id").filter(is_expired).unique(maintain_order=True))
    # Keep the last commit before the cutoff too: it was current when the retention period began.
    if dropped_ids := expired_ids.to_series().to_list()[:-1]:
        log = log.filter(~pl.col("commit_id").is_in(dropped_ids))
    entries = {
        "table_name": [
            table.name for table, keys in changed_keys.items() for _ in range(len(keys))
        ],
        "key": pl.concat(keys.to_physical().cast(TEXT) for keys in changed_keys.values()),
    }
    rows = pl.DataFrame(entries, {"table_name": TEXT, "key": TEXT}).with_columns(
        commit_id=pl.lit(commit_id), committed_at=build_time_literal(now)
    )
    return log.vstack(rows[_SCHEMA.names()])


def select_changes_since(log: pl.DataFrame, commit_id: str) -> ChangedKeys | None:
    """Return the keys that changed after `commit_id`, or None if `log` does not have it."""
    indexes = (log["commit_id"] == commit_id).arg_true()
    if indexes.is_empty():
        return None
    later_entries, changes = log.slice(indexes[-1] + 1), {}
    for table, key_name in REPLICATION_KEYS.items():
        keys = later_entries.filter(table_name=table.name)["key"].unique().alias(key_name)
        if len(keys):
            dtype = table.schema[key_name]
            changes[table] = keys if dtype == TEXT else keys.cast(INTEGER).cast(dtype)
    return changes


def _drop_equal_prefix(
    old_rows: pl.DataFrame, new_rows: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Drop the leading rows that both frames have. In a table that grows, they are nearly all."""
    count = min(old_rows.height, new_rows.height)
    for name in old_rows.columns:
        old, new = old_rows[name].head(count), new_rows[name].head(count)
        if not old.equals(new):
            count = old.ne_missing(new).arg_max() or 0
    return old_rows.slice(count), new_rows.slice(count)
