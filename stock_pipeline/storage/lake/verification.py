"""A full read of the lake, which finds every missing or corrupt file."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from stock_pipeline.schemas.datasets import (
    HISTORY_DATASET,
    PUBLISHED_DATASET,
    RAW_FILES_DATASET,
    REFERENCE_DATASETS,
    DatasetSpec,
)
from stock_pipeline.storage.lake.archive import Archive
from stock_pipeline.storage.lake.lake import DERIVED_DATASETS, Lake
from stock_pipeline.storage.lake.stored_file import DamagedObjectError
from stock_pipeline.storage.remote import map_concurrently


class Damage(NamedTuple):
    key: str
    problem: str
    is_derived: bool


def find_damage(lake: Lake) -> list[Damage]:
    """Verify each manifest, each file that it names, and each archived file."""
    damage: list[Damage] = []
    for spec in (*DERIVED_DATASETS, PUBLISHED_DATASET, HISTORY_DATASET):
        is_reference = spec in REFERENCE_DATASETS.values()
        for directory in [spec.name] if is_reference else lake.list_provider_directories(spec):
            damage += _verify_directory(lake, spec, directory)
    return damage


def _verify_directory(lake: Lake, spec: DatasetSpec[Any], directory: str) -> list[Damage]:
    is_derived = spec in DERIVED_DATASETS
    try:
        file_reads = [file.read_bytes for file in lake.list_stored_files(spec, directory)]
        if damage := list(_attempt_reads(lake, file_reads, is_derived=is_derived)):
            return damage
        dataset = lake.read_directory(spec, directory)
    except DamagedObjectError as error:
        return [Damage(error.key, error.problem, is_derived)]
    if dataset is None or spec != RAW_FILES_DATASET:
        return []
    archive = Archive(lake.store, dataset.rows)
    groups = archive.group_by_key(dataset.rows["sha256"].drop_nulls().to_list())
    reads = [partial(archive.read_objects, key, groups[key]) for key in sorted(groups)]
    return list(_attempt_reads(lake, reads, is_derived=False))


def _attempt_reads(
    lake: Lake, reads: Iterable[Callable[[], object]], *, is_derived: bool
) -> Iterator[Damage]:
    def attempt_read(read: Callable[[], object]) -> Damage | None:
        try:
            read()
        except DamagedObjectError as error:
            return Damage(error.key, error.problem, is_derived)
        return None

    return filter(None, map_concurrently(attempt_read, reads, is_remote=lake.store.is_remote))
