"""The event log entries, and the changed dealers, that a diff implies."""

from collections.abc import Iterable
from datetime import datetime

import polars as pl

from stock_pipeline.feeds.row_validation import is_excluded
from stock_pipeline.publishing.diff import (
    get_old,
    has_changed,
    is_delisted,
    is_listed,
    select_old_rows,
)
from stock_pipeline.publishing.feed_changes import FeedChanges
from stock_pipeline.publishing.queries import build_time_literal, find_indexes
from stock_pipeline.publishing.state import CommitInputs
from stock_pipeline.schemas.additional_columns import (
    CUSTOM_PREFIX,
    remove_custom_prefix,
    select_additional_columns,
)
from stock_pipeline.schemas.declarations import TEXT
from stock_pipeline.schemas.enums import DelistingCause, EventType, RejectionReason, RowAction
from stock_pipeline.schemas.frames import build_null_column, find_null_columns
from stock_pipeline.schemas.published_tables import (
    DATA_COLUMNS,
    INTERNAL_STOCK_SCHEMA,
    STOCK_EVENTS,
)

# A change to one of these rewrites the row without logging an event.
_UNLOGGED_COLUMNS = (
    "feed",
    "source_file",
    "source_row",
    "extra",
    "held_since",
    *INTERNAL_STOCK_SCHEMA,
)


def classify_changes(diff: pl.DataFrame, inputs: CommitInputs, feeds: FeedChanges) -> pl.DataFrame:
    """Add `event` (for the new row), `cause` (if the old row is delisted) and `is_row_changed`."""
    continues = is_listed() & pl.col("is_same_vehicle")
    cause = (
        pl.when(pl.col("action") == RowAction.DELETE).then(DelistingCause.REMOVED.lit)
        .when("sold").then(DelistingCause.SOLD.lit)
        .when(pl.col("is_present") & ~pl.col("is_same_vehicle")).then(DelistingCause.REPLACED.lit)
        .when(pl.col("reason").is_not_null()).then("reason")
        .when(is_excluded(inputs.settings.get_provider(inputs.provider)))
        .then(RejectionReason.EXCLUDED.lit)
        .when(feeds.has_expired(get_old("feed"))).then(DelistingCause.EXPIRED.lit)
        .otherwise(DelistingCause.REMOVED.lit)
    )  # fmt: skip
    has_new_data = has_changed(*_select_populated(diff, _get_data_column_names(diff)))
    event = (
        pl.when(continues).then(pl.when(has_new_data).then(EventType.UPDATED.lit))
        .when(is_listed()).then(EventType.LISTED.lit)
    )  # fmt: skip
    diff = diff.with_columns(
        event=event, cause=pl.when(pl.col("was_published") & ~continues).then(cause)
    )
    has_event = pl.col("event").is_not_null()
    return diff.with_columns(
        updated_at=pl.when(has_event)
        .then(build_time_literal(inputs.now))
        .otherwise(get_old("updated_at")),
        is_row_changed=has_event
        | is_delisted()
        | (continues & has_changed(*_select_populated(diff, _UNLOGGED_COLUMNS))),
    )


def build_events(
    diff: pl.DataFrame, provider: str, commit_id: str, now: datetime, last_event_number: int
) -> pl.DataFrame:
    """Return the `stock_events` rows for `diff`. Delistings come first, as they free their keys."""
    names = _get_data_column_names(diff)
    delisted = select_old_rows(diff, ["listing_id", *names], is_delisted()).with_columns(
        cause=diff["cause"].drop_nulls(), event=EventType.DELISTED.lit
    )
    new_rows = diff[["event", "listing_id", *names]]
    is_updated = pl.col("event") == EventType.UPDATED
    updated = new_rows[find_indexes(diff, is_updated)]
    old_rows = select_old_rows(diff, names, is_updated)
    updated = updated.with_columns(
        changed_columns=_list_changed_columns(old_rows, updated), previous_price=old_rows["price"]
    )
    listed = new_rows[find_indexes(diff, pl.col("event") == EventType.LISTED)]
    events = pl.concat([delisted, updated, listed], how="diagonal_relaxed")
    return number_events(events, provider, commit_id, now, last_event_number)


def number_events(
    events: pl.DataFrame, provider: str, commit_id: str, now: datetime, last_event_number: int
) -> pl.DataFrame:
    """Complete `events` as `stock_events` rows of one commit, after `last_event_number`."""
    events = events.with_columns(
        provider=pl.lit(provider),
        event_number=pl.int_range(last_event_number + 1, last_event_number + 1 + events.height),
        commit_id=pl.lit(commit_id),
        event_at=build_time_literal(now),
    )
    additional_columns = [events[name] for name in select_additional_columns(events.columns)]
    return remove_custom_prefix(STOCK_EVENTS.conform_frame(events).hstack(additional_columns))


def _list_changed_columns(old_rows: pl.DataFrame, new_rows: pl.DataFrame) -> pl.Expr:
    """Return the comma-separated columns in which each of `old_rows` differs from `new_rows`."""
    names = (
        pl.when(old.ne_missing(new)).then(pl.lit(old.name.removeprefix(CUSTOM_PREFIX)))
        for old in old_rows
        if not old.equals(new := new_rows[old.name])
    )
    return pl.concat_str(build_null_column("", TEXT), *names, separator=",", ignore_nulls=True)


def _select_populated(diff: pl.DataFrame, names: Iterable[str]) -> list[str]:
    """Return those of `names` that have a value on either side of `diff`."""
    null_names = find_null_columns(diff)
    return [name for name in names if not {name, f"old_{name}"} <= null_names]


def _get_data_column_names(diff: pl.DataFrame) -> list[str]:
    return [*(column.name for column in DATA_COLUMNS), *select_additional_columns(diff.columns)]
