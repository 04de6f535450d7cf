"""The lookups that a run would request, computed in memory with no write and no request."""

from collections.abc import Iterable, Iterator

import polars as pl

from stock_pipeline.autograb.models import Lookup
from stock_pipeline.autograb.service import AutograbService
from stock_pipeline.resolution.lookup import classify_listings, select_initial_lookups
from stock_pipeline.resolution.overrides import apply_overrides
from stock_pipeline.schemas.datasets import RAW_FILES_DATASET, RawFilesMetadata
from stock_pipeline.settings.models import Settings
from stock_pipeline.steps.build_listings import build_listings
from stock_pipeline.steps.enrich_listings import select_identifiers
from stock_pipeline.steps.ingest_files import fetch_changed_files, mark_files_in_inbox
from stock_pipeline.storage.lake.archive import Archive
from stock_pipeline.storage.lake.dataset import Dataset
from stock_pipeline.storage.lake.lake import Lake
from stock_pipeline.storage.sources.inbox import Inbox
from stock_pipeline.storage.state.database import StateDatabase
from stock_pipeline.storage.state.file_registry import FileRegistry, to_registry_frame


def estimate_lookups(
    provider: str,
    settings: Settings,
    inbox: Inbox,
    overrides: pl.DataFrame,
    lake: Lake,
    state: StateDatabase,
) -> set[Lookup]:
    """Return the lookups that `provider` needs, except follow-ups to uncached VIN responses."""
    registry, inbox_files = FileRegistry(state, provider), inbox.list_feed_files(provider)
    fetched = list(fetch_changed_files(inbox_files, settings.feeds, inbox, registry))
    contents = {file.sha256: content for file, content, _ in fetched}
    new_files = [file for file, _, existing_id in fetched if not existing_id]
    known_files = registry.read_files()
    # The registry lacks archived files after the state database is deleted or restored.
    stored = lake.read_intact_dataset(RAW_FILES_DATASET, provider)
    stored_files = stored.rows if stored else known_files.clear()
    archive = Archive(lake.store, pl.concat([known_files, stored_files], how="diagonal"))

    def read_archive(digests: Iterable[str]) -> Iterator[bytes]:
        digests = list(digests)
        archived = archive.read_files(digest for digest in digests if digest not in contents)
        return (contents[digest] if digest in contents else next(archived) for digest in digests)

    numbered = enumerate(new_files, registry.get_last_arrival_id() + 1)
    files = known_files.vstack(to_registry_frame([(n, *file) for n, file in numbered]))
    raw_files = Dataset(
        {"rows": mark_files_in_inbox(files, inbox_files)},
        RawFilesMetadata(new_file_count=len(new_files)),
    )
    listings = build_listings(provider, raw_files, settings, lake, state, read_archive)
    classified = classify_listings(
        apply_overrides(select_identifiers(listings.rows), provider, overrides),
        settings.autograb.placeholder_vin_prefixes,
    )
    plan = AutograbService(state, settings).plan_lookups(select_initial_lookups(classified))
    pending = plan.get_pending_lookups()
    return {*pending.uncached, *pending.expired}
