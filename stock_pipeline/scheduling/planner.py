"""The planner: reads the current inputs, and finds the reference tables and providers to run."""

import hashlib
import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from stock_pipeline.checks.results import format_truncated_list
from stock_pipeline.errors import PipelineError, UnknownProviderError
from stock_pipeline.ids import find_matching_ids
from stock_pipeline.reference.protocol import SourceTable
from stock_pipeline.reference.sources import ReferenceSources
from stock_pipeline.scheduling.staleness import (
    InboxState,
    StaleCause,
    StaleStatus,
    get_stale_status,
)
from stock_pipeline.schemas.datasets import LISTINGS_DATASET, PUBLISHED_DATASET, REFERENCE_DATASETS
from stock_pipeline.schemas.declarations import Table
from stock_pipeline.settings.models import Settings
from stock_pipeline.steps.input_versions import (
    InputName,
    get_day_versions,
    get_release_versions,
    get_settings_versions,
)
from stock_pipeline.steps.known_providers import list_all_providers
from stock_pipeline.steps.load_reference import read_secret
from stock_pipeline.steps.pending_parts import exclude_pending_parts
from stock_pipeline.steps.sync_warehouse import find_unsynced_source, is_sync_window_open
from stock_pipeline.storage.lake.dataset import merge_input_versions
from stock_pipeline.storage.lake.lake import DERIVED_DATASETS, Lake
from stock_pipeline.storage.lake.stored_file import DamagedObjectError
from stock_pipeline.storage.sources.inbox import Inbox
from stock_pipeline.storage.sources.rename_watcher import find_complete_before
from stock_pipeline.storage.state.database import StateDatabase
from stock_pipeline.storage.state.file_registry import FileRegistry, list_known_providers
from stock_pipeline.storage.state.invalidations import count_invalidations
from stock_pipeline.storage.state.releases import ReleaseKind, get_release_times
from stock_pipeline.storage.state.run_leases import count_finished_runs
from stock_pipeline.storage.state.warehouse_syncs import get_synced_version

_PROVIDER_DATASETS = [s for s in DERIVED_DATASETS if s not in REFERENCE_DATASETS.values()]


class ProviderPlan(NamedTuple):
    stale: list[StaleStatus]  # the most new bytes first, so that the longest run starts first
    errors: dict[str, PipelineError]  # by provider, for those whose inputs could not be read
    expires_at: float  # when the plan may change although its inputs do not, in epoch seconds


@dataclass(frozen=True)
class RunPlanner:
    settings: Settings
    inbox: Inbox
    reference_sources: ReferenceSources
    lake: Lake
    state: StateDatabase

    def list_providers(self, provider_filter: str | None = None) -> list[str]:
        """Return all providers, or only `provider_filter`, which must exist."""
        providers = list_all_providers(self.inbox, self.state)
        if provider_filter is None:
            return providers
        if not (matches := find_matching_ids(provider_filter, providers)):
            known_providers = format_truncated_list(providers)
            raise UnknownProviderError(self.inbox.source.url, provider_filter, known_providers)
        return matches

    def find_changed_references(self) -> dict[Table, SourceTable]:
        """Return the reference tables whose source has changed since it was last read."""
        return {
            table: source
            for table, source in self.reference_sources.find_tables().items()
            if self._is_reference_stale(table, source)
        }

    def get_reference_versions(self) -> dict[str, str] | None:
        """Return the active version of each reference table, or None if one is not loaded yet."""
        datasets = [self.lake.read_dataset(spec) for spec in REFERENCE_DATASETS.values()]
        versions = [dataset.input_versions for dataset in datasets if dataset]
        return merge_input_versions(*versions) if len(versions) == len(datasets) else None

    def plan_providers(
        self,
        providers: Iterable[str],
        reference_versions: Mapping[str, str],
        settled_before: float = math.inf,
        *,
        list_inbox: bool = True,
        renames: Mapping[str, float] = {},
    ) -> ProviderPlan:
        """Find the stale `providers`, ignoring files that changed at or after `settled_before`.

        A file that is unchanged since its ctime in `renames`, by address, need not settle.
        """
        stale, errors, expires_at = [], {}, math.inf
        can_sync = is_sync_window_open(self.settings, self.state)
        for provider in providers:
            try:
                inbox = None
                if list_inbox:
                    inbox = self._read_inbox_state(provider, settled_before, renames)
                status, changes_at = self._plan_provider(
                    provider, reference_versions, inbox, can_sync=can_sync
                )
            except PipelineError as error:
                errors[provider] = error
                continue
            stale += [status] if status else []
            expires_at = min(expires_at, changes_at)
        stale.sort(key=lambda status: -sum(file.size for file in status.new_files))
        return ProviderPlan(stale, errors, expires_at)

    def compute_input_digest(self, *other_inputs: object, has_event_queue: bool) -> str:
        """Return a digest of everything that a plan depends on, without reading the lake.

        With `has_event_queue`, omit the inbox and the reference tables in S3, which send events.
        """
        inputs = [
            *other_inputs,
            count_finished_runs(self.state),
            self.settings.model_dump_json(),
            is_sync_window_open(self.settings, self.state),
            [
                (
                    provider,
                    self._get_input_versions(provider),
                    get_synced_version(self.state, provider),
                )
                for provider in sorted(list_known_providers(self.state))
            ],
            self.reference_sources.list_versions(include_billed=not has_event_queue),
            None if has_event_queue else self.inbox.list_versions(),
        ]
        return hashlib.sha256(ascii(inputs).encode()).hexdigest()[:32]

    def _plan_provider(
        self,
        provider: str,
        reference_versions: Mapping[str, str],
        inbox: InboxState | None,
        *,
        can_sync: bool,
    ) -> tuple[StaleStatus | None, float]:
        """Return the status of `provider`, and when it may change although its inputs do not."""
        published, now = self.lake.read_dataset(PUBLISHED_DATASET, provider), time.time()
        input_versions = {
            **reference_versions,
            **self._get_input_versions(provider),
            **self._detect_damage(provider),
        }
        needs_sync = can_sync and bool(
            find_unsynced_source(provider, self.settings, self.lake, self.state)
        )
        status = get_stale_status(
            provider, published, input_versions, inbox, now, needs_sync=needs_sync
        )
        if status and not inbox and self._is_waiting_for_parts(status):
            return None, now
        if inbox and inbox.has_waiting_files:
            return status, now
        times = (published.metadata.next_deadline, published.metadata.retry_at) if published else ()
        return status, min(
            (due_at for due_at in times if due_at and due_at > now), default=math.inf
        )

    def _is_reference_stale(self, table: Table, source: SourceTable) -> bool:
        # The sensor calls this on every tick, which is too often to download the table from S3.
        lake = self.lake
        read_dataset = lake.read_dataset if lake.store.is_remote else lake.read_intact_dataset
        try:
            dataset = read_dataset(REFERENCE_DATASETS[table])
        except DamagedObjectError:
            return True
        if dataset is None or dataset.metadata.source_version != source.version:
            return True
        # A new or restored state database may lack the secret, which the source can supply again.
        has_secret = bool(dataset.metadata.secret_key) and not dataset.metadata.error
        return has_secret and not read_secret(dataset, self.state)

    def _detect_damage(self, provider: str) -> dict[str, str]:
        """Return a version that makes `provider` stale if its derived data needs a rebuild.

        Raise DamagedObjectError for published data. In S3 this would cost a request per file on
        every tick, so damage there is found by the next read.
        """
        if self.lake.store.is_remote:
            return {}
        self.lake.verify_sizes(PUBLISHED_DATASET, provider)
        try:
            for spec in _PROVIDER_DATASETS:
                self.lake.verify_sizes(spec, provider)
        except DamagedObjectError:
            return {InputName.FILES: "damaged"}
        return {}

    def _get_input_versions(self, provider: str) -> dict[str, str]:
        return {
            **get_settings_versions(self.settings, provider),
            InputName.INVALIDATIONS: str(count_invalidations(self.state, provider)),
            **get_day_versions(self.settings),
            **get_release_versions(
                *(get_release_times(self.state, provider, kind) for kind in ReleaseKind)
            ),
            InputName.FILES: str(FileRegistry(self.state, provider).get_last_arrival_id()),
        }

    def _is_waiting_for_parts(self, status: StaleStatus) -> bool:
        """Return whether the S3 events behind `status` announced only pending snapshot parts."""
        if status.causes != [StaleCause.INVALIDATED]:
            return False
        provider = status.provider
        listings = self.lake.read_dataset(LISTINGS_DATASET, provider)
        if not (listings and listings.metadata.multipart_stems):
            return False
        new_files = self._read_inbox_state(provider, math.inf, {}).new_files
        return bool(new_files) and not exclude_pending_parts(
            provider, new_files, self.settings, self.lake
        )

    def _read_inbox_state(
        self, provider: str, settled_before: float, renames: Mapping[str, float]
    ) -> InboxState:
        files = self.inbox.list_feed_files(provider)
        versions = FileRegistry(self.state, provider).get_versions_by_path(
            file.path for file in files
        )
        unregistered = [file for file in files if versions.get(file.path) != file.version]
        unsettled = (file for file in unregistered if file.changed_at >= settled_before)
        settled_before = max(settled_before, find_complete_before(unsettled, renames))
        settled = self.inbox.select_ready_files(files, versions, settled_before)
        if settled_before < math.inf:
            settled = exclude_pending_parts(provider, settled, self.settings, self.lake)
        new = [file for file in settled if versions.get(file.path) != file.version]
        return InboxState(
            {file.path for file in files},
            settled,
            new,
            settled_before,
            len(new) < len(unregistered),
        )
