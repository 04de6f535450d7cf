"""The contract of the lake, in a local directory and in S3."""

import json
from datetime import timedelta

import polars as pl
import pytest
import time_machine

from stock_pipeline.errors import FormatVersionError, MissingDatasetError, StorageError
from stock_pipeline.schemas.datasets import DatasetSpec, RawFilesMetadata
from stock_pipeline.storage.lake.dataset import Dataset
from stock_pipeline.storage.lake.lake import Lake
from stock_pipeline.storage.lake.manifest import FORMAT_VERSION
from stock_pipeline.storage.lake.stored_file import DamagedObjectError

SPEC = DatasetSpec("table", RawFilesMetadata)


@pytest.fixture(params=["local", "s3"])
def lake(request, pipeline, backends):
    if request.param == "s3":
        backends.use_s3_lake()
    return pipeline.lake


def commit_version(lake, version, provider="dms"):
    parts = {"rows": pl.DataFrame({"version": [version]})}
    dataset = Dataset(parts, RawFilesMetadata(new_file_count=version), {"files": str(version)})
    lake.commit_dataset(SPEC, provider, dataset)


def test_read_dataset_never_committed_returns_none(lake):
    assert lake.read_dataset(SPEC, "dms") is None


def test_require_dataset_never_committed_raises_with_name_and_provider(lake):
    with pytest.raises(MissingDatasetError) as raised:
        lake.require_dataset(SPEC, "dms")
    assert (raised.value.name, raised.value.provider) == ("table", "dms")


def test_commit_dataset_round_trips_typed_metadata_and_input_versions(lake):
    commit_version(lake, 7)
    dataset = lake.read_dataset(SPEC, "dms")
    assert dataset.metadata == RawFilesMetadata(new_file_count=7)
    assert dataset.input_versions == {"files": "7"}


def test_commit_dataset_within_grace_period_keeps_version_of_open_reader(lake):
    commit_version(lake, 1)
    first = lake.read_dataset(SPEC, "dms")
    commit_version(lake, 2)
    assert (first.rows.item(), lake.read_dataset(SPEC, "dms").rows.item()) == (1, 2)


def test_commit_dataset_locks_lost_while_writing_parts_keeps_previous_version(lake):
    def verify_locks():
        if has_lost_locks:
            raise StorageError("The locks were lost.")

    def scan_rows():
        nonlocal has_lost_locks
        has_lost_locks = True
        return pl.LazyFrame({"version": [2]})

    commit_version(lake, 1)
    has_lost_locks, writer = False, Lake(lake.store, 10, verify_locks=verify_locks)
    dataset = Dataset({"rows": scan_rows}, RawFilesMetadata(new_file_count=2))
    with pytest.raises(StorageError):
        writer.commit_dataset(SPEC, "dms", dataset)
    assert lake.read_dataset(SPEC, "dms").rows.item() == 1


def test_commit_dataset_after_grace_period_deletes_unreferenced_files(lake):
    def commit_and_get_file_name(version):
        commit_version(lake, version)
        return lake.read_dataset(SPEC, "dms").parts["rows"].name

    commit_version(lake, 1)
    second = commit_and_get_file_name(2)
    with time_machine.travel(timedelta(minutes=11)):
        third = commit_and_get_file_name(3)
    assert set(lake.store.list_names("table/dms")) == {"manifest.json", "committed", second, third}


def test_commit_dataset_provider_names_with_path_syntax_stay_separate(lake):
    providers = ["../../up", "a/b", "A", "a", "*", "x" * 300]
    for version, provider in enumerate(providers):
        commit_version(lake, version, provider)
    datasets = lake.read_provider_datasets(SPEC)
    assert {provider: dataset.rows.item() for provider, dataset in datasets.items()} == {
        provider: version for version, provider in enumerate(providers)
    }


def test_read_dataset_later_format_raises_format_version_error(lake):
    manifest = json.dumps({"format": FORMAT_VERSION + 1}).encode()
    lake.store.write_object("table/dms/manifest.json", manifest)
    with pytest.raises(FormatVersionError) as raised:
        lake.read_dataset(SPEC, "dms")
    assert raised.value.found_version == FORMAT_VERSION + 1


@pytest.mark.parametrize("content", [None, b"", b"[]", b'{"format": 2}'])
def test_damaged_manifest_raises_with_key_and_blocks_commit(lake, content):
    commit_version(lake, 1)
    key, part = "table/dms/manifest.json", lake.read_dataset(SPEC, "dms").parts["rows"]
    lake.store.delete_object(key)
    if content is not None:
        lake.store.write_object(key, content)
    with pytest.raises(DamagedObjectError) as raised:
        lake.read_provider_datasets(SPEC)
    assert raised.value.key == key
    with pytest.raises(DamagedObjectError):
        commit_version(lake, 2)
    assert part.scan_parquet().collect().item() == 1


def test_read_dataset_from_s3_sends_one_request(pipeline, backends, caplog):
    backends.use_s3_lake()
    lake = pipeline.lake
    commit_version(lake, 1)
    with caplog.at_level("DEBUG", "botocore.endpoint"):
        lake.read_dataset(SPEC, "dms")
    assert sum(text.startswith("Sending http request") for text in caplog.messages) == 1
