"""The published tables: compute a provider's commit, and store all of its tables together."""

import uuid
from collections.abc import Mapping
from datetime import UTC, date, datetime
from typing import NamedTuple

import polars as pl

from stock_pipeline.autograb.service import AutograbService
from stock_pipeline.publishing.change_log import (
    CHANGE_LOG_PART,
    ChangedKeys,
    append_commit,
    find_changed_keys,
)
from stock_pipeline.publishing.commit import Commit, compute_commit, get_next_deadline
from stock_pipeline.publishing.daily import select_daily_rejections
from stock_pipeline.publishing.monitoring import build_monitoring_rows, get_monitoring_part_name
from stock_pipeline.publishing.reconciliation import ReconciliationError
from stock_pipeline.publishing.state import CommitInputs, PublishedState
from stock_pipeline.schemas.datasets import (
    PUBLISHED_DATASET,
    ListingsMetadata,
    LookupMetadata,
    PublishedMetadata,
    ReferenceMetadata,
)
from stock_pipeline.schemas.declarations import Table, get_field_dtype
from stock_pipeline.schemas.published_tables import (
    AUTOGRAB_USAGE,
    MONITORING,
    STOCK_EVENTS,
    STOCK_REJECTED,
)
from stock_pipeline.settings.errors import InvalidSettingError
from stock_pipeline.settings.models import Settings
from stock_pipeline.steps.build_listings import REPARSED_PART, read_merged_sources
from stock_pipeline.steps.enrich_listings import is_pending
from stock_pipeline.steps.input_versions import InputName, get_release_versions
from stock_pipeline.storage.lake.dataset import (
    Dataset,
    Part,
    merge_input_versions,
    read_part,
    select_parts,
)
from stock_pipeline.storage.lake.event_log import append_events
from stock_pipeline.storage.lake.lake import Lake
from stock_pipeline.storage.lake.published_parts import (
    STATE_PARTS,
    get_rejected_daily_name,
    read_additional_schema,
    read_published_state,
)
from stock_pipeline.storage.state.database import StateDatabase
from stock_pipeline.storage.state.releases import ReleaseKind, get_release_times


class Publication(NamedTuple):
    state: PublishedState
    metadata: PublishedMetadata
    row_counts: Mapping[Table, int]


def publish_stock(
    provider: str,
    listings: Dataset[ListingsMetadata],
    resolved: Dataset[LookupMetadata],
    vehicles: Dataset[ReferenceMetadata],
    overrides: Dataset[ReferenceMetadata],
    settings: Settings,
    lake: Lake,
    state: StateDatabase,
    autograb: AutograbService,
) -> Publication:
    """Commit the changes of `provider` to the lake, or raise ReconciliationError."""
    if resolved.input_versions[InputName.LISTINGS] != listings.input_versions[InputName.LISTINGS]:
        raise ReconciliationError(
            "resolved_keys was built from another version of stock_listings, so nothing was "
            "published. Materialise enriched_with_vin and its downstream assets."
        )
    previous, now = lake.read_dataset(PUBLISHED_DATASET, provider), datetime.now(UTC)
    today = now.astimezone(settings.timezone).date()
    if previous:
        _check_custom_types(previous, settings)
    is_reparsed = previous and previous.metadata.parser_version != listings.metadata.parser_version
    inputs = CommitInputs(
        provider,
        settings,
        now,
        uuid.uuid4().hex,
        listings.rows,
        listings.read_part("files"),
        resolved.rows,
        vehicles.rows,
        overrides.rows,
        listings.read_part(REPARSED_PART)
        if is_reparsed and REPARSED_PART in listings.parts
        else None,
        get_release_times(state, provider, ReleaseKind.HOLDS),
        get_release_times(state, provider, ReleaseKind.RETAINED_KEYS),
        read_merged_sources(listings),
    )
    commit = compute_commit(read_published_state(previous), inputs)
    usage = autograb.read_usage(provider)
    parts = _update_state_parts(dict(previous.parts) if previous else {}, commit, today)
    changed_keys = {
        **commit.changed_keys,
        AUTOGRAB_USAGE: _replace_days(
            parts, AUTOGRAB_USAGE, AUTOGRAB_USAGE.name, usage, usage["day"]
        ),
        MONITORING: _replace_days(
            parts,
            MONITORING,
            get_monitoring_part_name(today),
            _build_monitoring_rows(commit.state, today),
            pl.Series([today]),
        ),
    }
    commit_id = _log_commit(parts, changed_keys, inputs, previous)

    refused_files = listings.read_part("refused")
    has_pending_lookups = inputs.resolved.select(is_pending().any()).item()
    needs_retry = has_pending_lookups or listings.metadata.has_unreadable_files
    previous_retry_count = previous.metadata.retry_count if previous else 0
    retry_count = previous_retry_count + 1 if needs_retry else 0
    retry_at = now.timestamp() + settings.limits.compute_retry_seconds(retry_count)
    stock_deadline = get_next_deadline(commit.state.stock, settings, now)
    deadlines = [listings.metadata.next_deadline, stock_deadline and stock_deadline.timestamp()]
    metadata = PublishedMetadata(
        day=today,
        commit_id=commit_id,
        last_event_number=commit.state.last_event_number,
        first_logged_day=min(previous.metadata.first_logged_day, today) if previous else today,
        parser_version=listings.metadata.parser_version,
        row_counts=commit.row_counts,
        method_counts=_count_values(commit.state.stock["resolution_method"]),
        reason_counts=_count_values(commit.state.rejected["reason"]),
        next_deadline=min(filter(None, deadlines), default=None),
        refused_paths=refused_files["inbox_path"].to_list(),
        retry_count=retry_count,
        retry_at=retry_at if needs_retry else None,
    )
    input_versions = merge_input_versions(
        resolved.input_versions,
        vehicles.input_versions,
        overrides.input_versions,
        get_release_versions(inputs.hold_releases, inputs.key_releases),
    )
    lake.commit_dataset(PUBLISHED_DATASET, provider, Dataset(parts, metadata, input_versions))
    row_counts = commit.state.count_rows() | {AUTOGRAB_USAGE: usage.height}
    return Publication(commit.state, metadata, row_counts)


def _check_custom_types(published: Dataset[PublishedMetadata], settings: Settings) -> None:
    """Refuse a new type for a published custom column, because the event log is append-only."""
    stored_schema = read_additional_schema(published) if settings.fields else {}
    for field in settings.custom_fields:
        if stored_schema.get(field.name, dtype := get_field_dtype(field)) != dtype:
            raise InvalidSettingError(
                f"Setting fields.{field.name}.type={field.type.value!r} differs from the type of "
                f"the published column, {stored_schema[field.name]}, so nothing was published. "
                "Restore the type, or give the field a new name.",
                [f"fields.{field.name}.type"],
            )


def _update_state_parts(parts: dict[str, Part], commit: Commit, today: date) -> dict[str, Part]:
    """Return `parts` with the frames that `commit` changes. The others are not written again."""
    segments = select_parts(parts, STOCK_EVENTS.name)
    parts = {name: part for name, part in parts.items() if name not in segments}
    parts |= append_events(segments, commit.events)
    for field_name, part_name in STATE_PARTS.items():
        if field_name in commit.changed_fields or part_name not in parts:
            parts[part_name] = getattr(commit.state, field_name)
    if len(commit.changed_keys[STOCK_REJECTED]):
        parts[get_rejected_daily_name(today)] = select_daily_rejections(
            commit.state.rejected, today
        )
    return parts


def _replace_days(
    parts: dict[str, Part], table: Table, part_name: str, rows: pl.DataFrame, days: pl.Series
) -> pl.Series:
    """Replace `days` with `rows` in the part `part_name` of `parts`. Return the changed days."""
    old_rows = read_part(parts.get(part_name, table.create_empty_frame()))
    is_replaced = pl.col("day").is_in(days.implode())
    changed_days = find_changed_keys(table, old_rows.filter(is_replaced), rows)
    if len(changed_days):
        parts[part_name] = pl.concat([old_rows.filter(~is_replaced), rows])
    return changed_days


def _log_commit(
    parts: dict[str, Part],
    changed_keys: ChangedKeys,
    inputs: CommitInputs,
    previous: Dataset[PublishedMetadata] | None,
) -> str:
    """Add the commit to the change log in `parts`, unless it is empty. Return the latest id."""
    if previous and not any(map(len, changed_keys.values())):
        return previous.metadata.commit_id
    log = read_part(parts[CHANGE_LOG_PART]) if CHANGE_LOG_PART in parts else None
    parent_id = previous.metadata.commit_id if previous else ""
    parts[CHANGE_LOG_PART] = append_commit(
        log, parent_id, inputs.commit_id, inputs.now, changed_keys
    )
    return inputs.commit_id


def _build_monitoring_rows(state: PublishedState, day: date) -> pl.DataFrame:
    names = ["provider", "dealer_id", "key_source", "resolution_method"]
    listings = [state.stock[names], state.rejected[[*names, "reason"]]]
    return build_monitoring_rows(pl.concat(listings, how="diagonal"), day)


def _count_values(column: pl.Series) -> dict[str, int]:
    return dict(column.value_counts(sort=True).iter_rows())
