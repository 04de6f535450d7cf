"""`raw_feed_files`: copy new files from the inbox to the archive, and register them."""

import hashlib
import math
import time
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import NamedTuple

import polars as pl

from stock_pipeline.errors import InvalidFileError, UnreadableFileError
from stock_pipeline.schemas.datasets import RAW_FILES_DATASET, RawFilesMetadata
from stock_pipeline.schemas.declarations import TEXT
from stock_pipeline.schemas.intermediate_tables import RAW_FEED_FILES
from stock_pipeline.settings.feeds import FeedSettings
from stock_pipeline.settings.models import Settings
from stock_pipeline.steps.input_versions import InputName
from stock_pipeline.steps.pending_parts import exclude_pending_parts
from stock_pipeline.storage.lake.archive import Archive
from stock_pipeline.storage.lake.dataset import Dataset
from stock_pipeline.storage.lake.lake import Lake
from stock_pipeline.storage.remote import map_concurrently
from stock_pipeline.storage.sources.inbox import Inbox
from stock_pipeline.storage.sources.protocol import FileInfo
from stock_pipeline.storage.state.database import StateDatabase
from stock_pipeline.storage.state.file_registry import FileRegistry, ReceivedFile
from stock_pipeline.storage.state.invalidations import count_invalidations, mark_stale

_MAX_FILES_PER_BATCH = 1_000
_MAX_SECONDS_PER_BATCH = 1
_MAX_BYTES_PER_BATCH = 2**22  # reading one archived file decompresses its whole batch
_MTIME_TOLERANCE_SECONDS = 1e-5  # the lake stores microseconds


class FetchedFile(NamedTuple):
    file: ReceivedFile
    content: bytes  # empty if the file could not be read
    existing_id: int | None  # set if only the file's metadata changed, as after chmod or a restore


def ingest_files(
    provider: str,
    settings: Settings,
    inbox: Inbox,
    lake: Lake,
    state: StateDatabase,
    settled_before: float = math.inf,
    restart_timeout: Callable[[], object] = lambda: None,
) -> Dataset[RawFilesMetadata]:
    """Archive each new or changed file of `provider` that last changed before `settled_before`.

    A finite `settled_before`, as the sensor sets, also waits for the parts of a snapshot.
    Each batch is committed to the registry, and is followed by a call of `restart_timeout`.
    """
    registry = FileRegistry(state, provider)
    known_files = _repair_registry(provider, registry, lake)
    # Read the counter before listing, so that a later event leaves the provider stale.
    invalidation_count = count_invalidations(state, provider)
    inbox_files = inbox.list_feed_files(provider)
    complete_files = inbox_files
    if settled_before < math.inf:
        complete_files = exclude_pending_parts(provider, inbox_files, settings, lake)
    if len(complete_files) < len(inbox_files) and settings.inbox.queue_url:
        mark_stale(state, provider)  # no further event may announce the pending parts
    last_known_id = known_files.select(pl.max("arrival_id")).item() or 0
    archive = Archive(lake.store, known_files)
    new_file_count = 0
    for batch in _split_into_batches(
        fetch_changed_files(complete_files, settings.feeds, inbox, registry, settled_before)
    ):
        new_file_count += _store_batch(batch, archive, registry)
        restart_timeout()

    files = pl.concat([known_files, registry.read_files(last_known_id)], how="diagonal")
    return Dataset(
        {"rows": mark_files_in_inbox(files, inbox_files)},
        RawFilesMetadata(new_file_count=new_file_count),
        {
            InputName.FILES: str(files["arrival_id"].max() or 0),
            InputName.INVALIDATIONS: str(invalidation_count),
        },
    )


def fetch_changed_files(
    files: list[FileInfo],
    settings: FeedSettings,
    inbox: Inbox,
    registry: FileRegistry,
    settled_before: float = math.inf,
) -> Iterator[FetchedFile]:
    """Read the ready `files` that differ from `registry`, oldest first."""
    registered = registry.get_latest_by_path(file.path for file in files)

    def fetch_file(info: FileInfo) -> FetchedFile | None:
        content, sha256, read_error = b"", None, None
        try:
            check_file_size(info.size, settings)
            if (data := inbox.source.read_file(info)) is None:
                return None  # it is still being written, so the next listing will differ too
            content, sha256 = data, hashlib.sha256(data).hexdigest()
        except (InvalidFileError, UnreadableFileError) as error:
            read_error = str(error)
        file = ReceivedFile(
            info.path, info.version, sha256, info.size, info.modified_at, time.time(), read_error
        )
        if (
            (previous := registered.get(info.path))
            and previous.sha256 == sha256
            and abs(previous.modified_at - info.modified_at) < _MTIME_TOLERANCE_SECONDS
        ):
            return FetchedFile(file, content, previous.arrival_id)
        return FetchedFile(file, content, None)

    versions = {path: row.version for path, row in registered.items()}
    changed_files = [
        file
        for file in inbox.select_ready_files(files, versions, settled_before)
        if not (previous := registered.get(file.path))
        or previous.version != file.version
        or not previous.sha256
    ]
    # Parsing and replay read files in this order, so they then need one bundle after another.
    changed_files.sort(key=attrgetter("modified_at"))
    is_remote = inbox.source.is_remote
    return filter(None, map_concurrently(fetch_file, changed_files, is_remote=is_remote))


def check_file_size(size: int, settings: FeedSettings) -> None:
    if size > settings.max_file_bytes:
        raise InvalidFileError(
            f"size={size:,} bytes exceeds feeds.max_file_bytes={settings.max_file_bytes:,}"
        )


def mark_files_in_inbox(files: pl.DataFrame, inbox_files: list[FileInfo]) -> pl.DataFrame:
    """Return the registry rows `files` as `raw_feed_files` rows."""
    paths = pl.Series([file.path for file in inbox_files], dtype=TEXT).implode()
    return RAW_FEED_FILES.conform_frame(files.with_columns(in_inbox=pl.col("path").is_in(paths)))


def _store_batch(batch: list[FetchedFile], archive: Archive, registry: FileRegistry) -> int:
    """Archive and then register `batch`, and return the number of new deliveries in it."""
    keys = archive.store_files({file.sha256: content for file, content, _ in batch if file.sha256})
    new_files = [
        file._replace(archive_key=keys[file.sha256]) if file.sha256 else file
        for file, _, existing_id in batch
        if not existing_id
    ]
    new_versions = {existing_id: file.version for file, _, existing_id in batch if existing_id}
    registry.record_files(new_files, new_versions)
    return len(new_files)


def _split_into_batches(files: Iterator[FetchedFile]) -> Iterator[list[FetchedFile]]:
    """Yield batches that are limited in size and in the time taken to fetch them."""
    while True:
        batch, byte_count, deadline = [], 0, time.monotonic() + _MAX_SECONDS_PER_BATCH
        for file in files:
            batch.append(file)
            byte_count += len(file.content)
            is_full = len(batch) == _MAX_FILES_PER_BATCH or byte_count >= _MAX_BYTES_PER_BATCH
            if is_full or time.monotonic() > deadline:
                break
        if not batch:
            return
        yield batch


def _repair_registry(provider: str, registry: FileRegistry, lake: Lake) -> pl.DataFrame:
    """Rebuild `registry` from `lake` if they disagree, as after a move or a restore of either.

    Otherwise a new file could get the arrival id of one that is already parsed, and be skipped.
    Return every registered file. Most come from the lake, which is faster to read.
    """
    # A damaged dataset is rebuilt from the registry, unless that is lost too.
    read_dataset = lake.read_intact_dataset if registry.get_last_arrival_id() else lake.read_dataset
    dataset = read_dataset(RAW_FILES_DATASET, provider)
    lake_files = dataset.rows if dataset else RAW_FEED_FILES.create_empty_frame()
    identity = ("arrival_id", "sha256", "received_at")
    last_file = lake_files.select(identity).drop_nulls().tail(1)
    last_id = int(last_file["arrival_id"].sum())
    is_consistent = registry.read_last_archived(last_id).select(identity).equals(last_file)
    # A run that died before its commit leaves registry rows that the lake does not list yet.
    uncommitted = registry.read_files(last_id)
    last_keys = uncommitted.drop_nulls("sha256").tail(1)["archive_key"]
    if not is_consistent or None in map(lake.store.get_size, last_keys):
        registry.replace_files(lake_files)
        uncommitted = registry.read_files(last_id)
    committed_files = lake_files.filter(pl.col("arrival_id") <= last_id)
    return pl.concat([committed_files, uncommitted], how="diagonal")
