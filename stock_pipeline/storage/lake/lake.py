"""Reading and committing datasets."""

import contextlib
import json
import logging
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, tzinfo
from functools import partial
from itertools import chain
from typing import Any

import polars as pl

from stock_pipeline.errors import FormatVersionError, MissingDatasetError
from stock_pipeline.schemas.datasets import (
    ASSET_DATASETS,
    HISTORY_DATASET,
    OVERRIDE_MATCHES_DATASET,
    DatasetSpec,
    Metadata,
    PublishedMetadata,
)
from stock_pipeline.schemas.published_tables import STOCK_DAILY
from stock_pipeline.storage.file_names import to_file_name
from stock_pipeline.storage.lake.dataset import Dataset, Part, read_part
from stock_pipeline.storage.lake.log_migration import migrate_published_parts
from stock_pipeline.storage.lake.manifest import (
    COMMIT_MARKER_NAME,
    FORMAT_VERSION,
    MANIFEST_FILE_NAME,
    Manifest,
)
from stock_pipeline.storage.lake.migration import migrate_manifest, migrate_parts
from stock_pipeline.storage.lake.object_store import ObjectStore
from stock_pipeline.storage.lake.patches import PatchedFile, plan_patch
from stock_pipeline.storage.lake.stored_file import (
    Checksum,
    DamagedObjectError,
    SharedFile,
    StoredFile,
    encode_parquet,
)
from stock_pipeline.storage.remote import map_concurrently

logger = logging.getLogger(__name__)

# The datasets that a run can rebuild.
DERIVED_DATASETS = (*ASSET_DATASETS.values(), OVERRIDE_MATCHES_DATASET)


class Lake:
    def __init__(
        self,
        store: ObjectStore,
        grace_minutes: float,
        timezone: tzinfo = UTC,
        verify_locks: Callable[[], object] = lambda: None,
    ) -> None:
        """Keep unreferenced files for `grace_minutes`, and call `verify_locks` before a commit.

        `timezone` is that of the stored days, which the migration from version 1 needs.
        """
        self.store = store
        self._grace_seconds = 60 * grace_minutes
        self._timezone = timezone
        self._verify_locks = verify_locks

    def read_dataset[M: Metadata](
        self, spec: DatasetSpec[M], provider: str | None = None
    ) -> Dataset[M] | None:
        """Return the current version of the dataset, or None if it has never been committed."""
        return self.read_directory(spec, _get_directory(spec.name, provider))

    def read_intact_dataset[M: Metadata](
        self, spec: DatasetSpec[M], provider: str | None = None
    ) -> Dataset[M] | None:
        """Like `read_dataset`, but return None if any file is damaged. The caller rebuilds it."""
        directory = _get_directory(spec.name, provider)
        try:
            if (manifest := self._read_manifest(spec, directory)) is None:
                return None
            for file in self._list_files(directory, manifest):
                file.read_bytes()
        except DamagedObjectError as error:
            logger.warning(f"Rebuilding {directory}, because {error.key} {error.problem}.")
            return None
        return self._to_dataset(spec, directory, manifest)

    def verify_sizes(self, spec: DatasetSpec[Any], provider: str | None = None) -> None:
        """Raise DamagedObjectError if a file of the dataset is missing or truncated."""
        for file in self.list_stored_files(spec, _get_directory(spec.name, provider)):
            file.verify_size()

    def list_provider_directories(self, spec: DatasetSpec[Any]) -> list[str]:
        return [f"{spec.name}/{name}" for name in self.store.list_names(spec.name)]

    def list_stored_files(self, spec: DatasetSpec[Any], directory: str) -> list[StoredFile]:
        manifest = self._read_manifest(spec, directory)
        return self._list_files(directory, manifest) if manifest else []

    def read_directory[M: Metadata](
        self, spec: DatasetSpec[M], directory: str
    ) -> Dataset[M] | None:
        manifest = self._read_manifest(spec, directory)
        return self._to_dataset(spec, directory, manifest) if manifest else None

    def require_dataset[M: Metadata](
        self, spec: DatasetSpec[M], provider: str | None = None
    ) -> Dataset[M]:
        if (dataset := self.read_dataset(spec, provider)) is None:
            raise MissingDatasetError(spec.name, provider)
        return dataset

    def read_provider_datasets[M: Metadata](self, spec: DatasetSpec[M]) -> dict[str, Dataset[M]]:
        """Return the dataset of each provider that has one, by provider."""
        directories = self.list_provider_directories(spec)
        manifests = map_concurrently(
            partial(self._read_manifest, spec),
            directories,
            is_remote=self.store.is_remote,
        )
        return {
            str(manifest.provider): self._to_dataset(spec, directory, manifest)
            for directory, manifest in zip(directories, manifests, strict=True)
            if manifest
        }

    def commit_dataset[M: Metadata](
        self, spec: DatasetSpec[M], provider: str | None, dataset: Dataset[M]
    ) -> None:
        """Write the new parts of `dataset`, then switch to all of them with one manifest write."""
        directory = _get_directory(spec.name, provider)
        try:
            previous = self._read_manifest(spec, directory)
        except DamagedObjectError:
            if spec not in DERIVED_DATASETS:
                raise
            previous = None
        previous_files = self._to_stored_files(directory, previous) if previous else {}
        files_by_part = {
            name: self._write_part(spec, directory, name, part, previous_files.get(name))
            for name, part in dataset.parts.items()
        }
        files = [file for part_files in files_by_part.values() for file in part_files]
        previous_keys = {file.key for file in chain.from_iterable(previous_files.values())}
        self.store.sync_objects(file.key for file in files if file.key not in previous_keys)
        # A run that has lost its locks must not overwrite the run that now holds them. Verify them
        # after the parts, which can take long to write and which nothing refers to yet.
        self._verify_locks()
        names = set(self.store.list_names(directory))
        retained_names = {MANIFEST_FILE_NAME, COMMIT_MARKER_NAME, *(file.name for file in files)}
        manifest = Manifest(
            format=FORMAT_VERSION,
            provider=provider,
            files={name: base.name for name, (base, *_) in files_by_part.items()},
            patches={
                name: [patch.name for patch in patches]
                for name, (_, *patches) in files_by_part.items()
                if patches
            },
            checksums={file.name: file.checksum for file in files if file.checksum},
            input_versions=dict(dataset.input_versions),
            metadata=dataset.metadata.model_dump(mode="json"),
            unreferenced_since=self._collect_garbage(
                directory, names - retained_names, previous.unreferenced_since if previous else {}
            ),
        )
        document = manifest.model_dump_json().encode()
        self.store.write_object(f"{directory}/{MANIFEST_FILE_NAME}", document)
        if COMMIT_MARKER_NAME not in names:
            self.store.write_object(f"{directory}/{COMMIT_MARKER_NAME}", b"")

    def _write_part(
        self,
        spec: DatasetSpec[Any],
        directory: str,
        name: str,
        part: Part,
        previous_files: Sequence[StoredFile] | None,
    ) -> Sequence[StoredFile]:
        """Return the base file and the patches of `part`, writing only what is not yet stored."""
        if isinstance(part, StoredFile):
            return [part]
        if isinstance(part, PatchedFile):
            return [part.base, *part.patches]
        frame, plan = read_part(part), None
        if previous_files and (key := spec.patch_keys.get(name.partition(".")[0])):
            with contextlib.suppress(DamagedObjectError):  # the part is then written in full
                plan = plan_patch(previous_files, frame, key)
        if plan is None:
            return [self._write_frame(directory, name, frame)]
        if plan.patch is None:
            return plan.retained_files
        return [*plan.retained_files, self._write_frame(directory, name, plan.patch)]

    def _write_frame(self, directory: str, name: str, frame: pl.DataFrame) -> StoredFile:
        key, data = f"{directory}/{name}.{uuid.uuid7().hex}.parquet", encode_parquet(frame)
        self.store.stage_object(key, data)
        return StoredFile(self.store, key, Checksum.from_bytes(data))

    def _collect_garbage(
        self, directory: str, unreferenced_names: set[str], unreferenced_since: Mapping[str, float]
    ) -> dict[str, float]:
        """Delete the unreferenced files whose grace period is over, and return the others."""
        now, remaining = time.time(), {}
        for name in unreferenced_names:
            since = unreferenced_since.get(name, now)
            if now - since > self._grace_seconds:
                self.store.delete_object(f"{directory}/{name}")
            else:
                remaining[name] = since
        return remaining

    def _read_manifest(self, spec: DatasetSpec[Any], directory: str) -> Manifest | None:
        key = f"{directory}/{MANIFEST_FILE_NAME}"
        if (data := self.store.read_object(key)) is None:
            if self.store.read_object(f"{directory}/{COMMIT_MARKER_NAME}") is None:
                return None
            # The first commit may have completed between those two reads.
            if (data := self.store.read_object(key)) is None:
                raise DamagedObjectError(self.store.url, key, "is missing")
        try:
            document = json.loads(data)
            if (version := document["format"]) > FORMAT_VERSION:
                raise FormatVersionError(f"{self.store.url}/{key}", version, FORMAT_VERSION)
            if version < FORMAT_VERSION:
                manifest = migrate_manifest(spec.name, document)
            else:
                manifest = Manifest.model_validate(document)
            spec.metadata_type.model_validate(manifest.metadata)
        except ValueError, KeyError, TypeError:
            raise DamagedObjectError(self.store.url, key, "is corrupt") from None
        return manifest

    def _to_stored_files(
        self, directory: str, manifest: Manifest, file_type: type[StoredFile] = StoredFile
    ) -> dict[str, list[StoredFile]]:
        """Return the base file of each part, followed by its patches."""
        return {
            part_name: [
                file_type(self.store, f"{directory}/{name}", manifest.checksums.get(name))
                for name in (base_name, *manifest.patches.get(part_name, ()))
            ]
            for part_name, base_name in manifest.files.items()
        }

    def _list_files(self, directory: str, manifest: Manifest) -> list[StoredFile]:
        return [*chain.from_iterable(self._to_stored_files(directory, manifest).values())]

    def _to_dataset[M: Metadata](
        self, spec: DatasetSpec[M], directory: str, manifest: Manifest
    ) -> Dataset[M]:
        file_type = SharedFile if spec.is_shared else StoredFile
        parts: Mapping[str, Part] = {
            name: PatchedFile(base, tuple(patches)) if patches else base
            for name, (base, *patches) in self._to_stored_files(
                directory, manifest, file_type
            ).items()
        }
        metadata = spec.metadata_type.model_validate(manifest.metadata)
        if manifest.format < FORMAT_VERSION:
            parts = migrate_parts(spec.name, parts)
            if isinstance(metadata, PublishedMetadata):
                read_daily_parts = partial(self._read_daily_parts, manifest.provider)
                parts = migrate_published_parts(
                    parts, metadata.commit_id, metadata.day, read_daily_parts, self._timezone
                )
        return Dataset(parts, metadata, manifest.input_versions)

    def _read_daily_parts(self, provider: str | None) -> Mapping[str, Part]:
        history = self.read_dataset(HISTORY_DATASET, provider)
        return history.select_parts(STOCK_DAILY.name) if history else {}


def _get_directory(dataset_name: str, provider: str | None) -> str:
    return dataset_name if provider is None else f"{dataset_name}/{to_file_name(provider)}"
