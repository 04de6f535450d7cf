"""The effect of changed reference tables, computed in memory with no write and no request."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import polars as pl

from stock_pipeline.autograb.service import AutograbService
from stock_pipeline.errors import InvalidFileError, UnreadableFileError
from stock_pipeline.publishing.commit import compute_commit
from stock_pipeline.publishing.state import CommitInputs, PublishedState
from stock_pipeline.reference.sources import ParsedTable, describe_source_error
from stock_pipeline.scheduling.planner import RunPlanner
from stock_pipeline.schemas.datasets import LISTINGS_DATASET, PUBLISHED_DATASET, REFERENCE_DATASETS
from stock_pipeline.schemas.declarations import Table
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY
from stock_pipeline.schemas.reference_tables import OVERRIDES, REFERENCE_TABLES, VEHICLES
from stock_pipeline.steps.build_listings import read_merged_sources
from stock_pipeline.steps.enrich_listings import select_identifiers
from stock_pipeline.steps.load_reference import read_secret, read_valid_table
from stock_pipeline.steps.resolve_keys import ReferenceTables, resolve_from_cache
from stock_pipeline.storage.lake.published_parts import read_published_state


@dataclass
class ReferencePreview:
    tables: dict[Table, ParsedTable] = field(default_factory=dict)  # that a run would use
    replaced_tables: dict[Table, ParsedTable] = field(default_factory=dict)  # active until then
    changed_tables: list[Table] = field(default_factory=list)  # includes those not loaded yet
    errors: list[str] = field(default_factory=list)  # one per source that would not be applied

    @property
    def overrides(self) -> pl.DataFrame:
        parsed = self.tables.get(OVERRIDES)
        return parsed.rows if parsed else OVERRIDES.create_empty_frame()


def preview_references(planner: RunPlanner) -> ReferencePreview:
    """Read and validate each reference table that a run would load."""
    sources, state, preview = planner.reference_sources, planner.state, ReferencePreview()
    changed_sources = (
        planner.find_changed_references()
        if sources.redbook.detects_changes
        else sources.find_tables()
    )
    for table in REFERENCE_TABLES:
        dataset = planner.lake.read_intact_dataset(REFERENCE_DATASETS[table])
        if active := dataset and ParsedTable(dataset.rows, read_secret(dataset, state)):
            preview.tables[table] = active
        if (source := changed_sources.get(table)) is None:
            continue
        try:
            if source.is_being_written:
                raise UnreadableFileError("a file is still open for writing")
            parsed = read_valid_table(table, source, sources, dataset, state, accept_shrunken=False)
        except (InvalidFileError, UnreadableFileError) as error:
            preview.errors.append(describe_source_error(source, error))
            continue
        if active and active.rows.equals(parsed.rows) and active.secret == parsed.secret:
            continue
        preview.tables[table] = parsed
        preview.changed_tables.append(table)
        # A restored state database may lack the cipher keys, which leaves nothing to compare with.
        if active and bool(active.secret) == bool(parsed.secret):
            preview.replaced_tables[table] = active
    return preview


def count_affected_listings(
    preview: ReferencePreview, providers: Iterable[str], planner: RunPlanner
) -> dict[Table, int]:
    """Count, for each replaced table, the current listings whose result its change alters.

    A result is the key and catalogue columns, their origin, or the rejection reason. The other
    tables have their new versions on both sides of each comparison.
    """
    if not preview.replaced_tables or len(preview.tables) < len(REFERENCE_TABLES):
        return {}
    counts = Counter(dict.fromkeys(preview.replaced_tables, 0))
    versions = [
        preview.tables,
        *(preview.tables | {table: active} for table, active in preview.replaced_tables.items()),
    ]
    for provider in providers:
        if states := _simulate_commits(provider, versions, planner):
            for table, state in zip(preview.replaced_tables, states[1:], strict=True):
                counts[table] += _count_differences(states[0], state)
    return counts


def _simulate_commits(
    provider: str, versions: Sequence[ReferenceTables], planner: RunPlanner
) -> list[PublishedState]:
    """Return what the stored listings of `provider` would publish with each of `versions`."""
    settings, lake = planner.settings, planner.lake
    if (listings := lake.read_intact_dataset(LISTINGS_DATASET, provider)) is None:
        return []
    previous = read_published_state(lake.read_dataset(PUBLISHED_DATASET, provider))
    rows, autograb = listings.rows, AutograbService(planner.state, settings)
    return [
        compute_commit(
            previous,
            CommitInputs(
                provider,
                settings,
                datetime.now(UTC),
                "dry-run",
                rows,
                listings.read_part("files"),
                resolve_from_cache(provider, select_identifiers(rows), tables, settings, autograb),
                tables[VEHICLES].rows,
                tables[OVERRIDES].rows,
                merged_sources=read_merged_sources(listings),
            ),
        ).state
        for tables in versions
    ]


def _count_differences(*states: PublishedState) -> int:
    """Return the number of listings whose result is not the same in the two `states`."""
    columns = (*LISTING_KEY, "resolution_method", "recovered_by", "^redbook_.*$", "^reason$")
    results = pl.concat(
        (
            frame.select(columns).unique()
            for state in states
            for frame in (state.stock, state.rejected)
        ),
        how="diagonal",
    )
    return results.unique(keep="none").select(LISTING_KEY).n_unique()
