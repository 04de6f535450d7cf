"""The contract of the raw archive, in a local directory and in S3."""

import hashlib
import io
import os
import shutil
import tarfile

import polars as pl
import pytest

from stock_pipeline import factories
from stock_pipeline.scheduling.cost_estimate import estimate_lookups
from stock_pipeline.schemas.datasets import RAW_FILES_DATASET
from stock_pipeline.schemas.intermediate_tables import RAW_FEED_FILES
from stock_pipeline.schemas.reference_tables import OVERRIDES
from stock_pipeline.storage.lake.archive import Archive
from stock_pipeline.storage.lake.stored_file import DamagedObjectError
from stock_pipeline.storage.lake.verification import find_damage
from stock_pipeline.storage.state.file_registry import FileRegistry, ReceivedFile
from stock_pipeline_tests.support.harness import make_feed_csv


@pytest.fixture(params=["local", "s3"])
def store(request, pipeline, backends):
    if request.param == "s3":
        backends.use_s3_lake()
    return pipeline.lake.store


def compute_digest(data):
    return hashlib.sha256(data).hexdigest()


def open_archive(store, *key_mappings):
    rows = [item for keys in key_mappings for item in keys.items()]
    schema = {name: RAW_FEED_FILES.schema[name] for name in ("sha256", "archive_key")}
    return Archive(store, pl.DataFrame(rows, schema, orient="row"))


def store_files(archive, *contents):
    return archive.store_files({compute_digest(data): data for data in contents})


def read_files(archive, *contents):
    return tuple(archive.read_files(map(compute_digest, contents)))


def read_raw_files(pipeline):
    return pipeline.lake.require_dataset(RAW_FILES_DATASET, "dms").rows


def test_read_files_across_bundles_returns_requested_order_with_repeats(store):
    archive = open_archive(store)
    keys = store_files(archive, b"a", b"", b"c") | store_files(archive, b"d", b"\xff\x00")
    contents = (b"d", b"a", b"\xff\x00", b"a", b"", b"d", b"c")
    assert len(set(keys.values())) == 2
    assert read_files(open_archive(store, keys), *contents) == contents


def test_store_files_writes_tar_with_digests_as_names(store):
    (key,) = set(store_files(open_archive(store), b"a", b"b").values())
    with tarfile.open(fileobj=io.BytesIO(store.read_object(key))) as bundle:
        members = {member.name: bundle.extractfile(member).read() for member in bundle}
    assert members == {compute_digest(b"a"): b"a", compute_digest(b"b"): b"b"}


def test_store_files_known_content_keeps_its_key(store):
    old_keys = store_files(open_archive(store), b"a", b"b")
    new_keys = store_files(open_archive(store, old_keys), b"a", b"c")
    assert new_keys[compute_digest(b"a")] == old_keys[compute_digest(b"a")]
    assert new_keys[compute_digest(b"c")] not in old_keys.values()


@pytest.mark.parametrize("damaged_content", [None, b"", b"other bytes"])
def test_damaged_bundle_raises_with_key_until_file_is_stored_again(store, damaged_content):
    old_keys = store_files(open_archive(store), b"a", b"b")
    (key,) = set(old_keys.values())
    store.delete_object(key)
    if damaged_content is not None:
        store.write_object(key, damaged_content)
    archive = open_archive(store, old_keys, store_files(open_archive(store, old_keys), b"a"))
    assert read_files(archive, b"a") == (b"a",)
    with pytest.raises(DamagedObjectError) as raised:
        read_files(archive, b"b")
    assert raised.value.key == key


def test_read_files_unknown_digest_raises(store):
    with pytest.raises(DamagedObjectError):
        read_files(open_archive(store), b"a")


def test_store_files_damaged_bundle_is_readable_through_old_keys(store):
    old_keys = store_files(open_archive(store), b"a", b"b", b"c")
    store.delete_object(old_keys[compute_digest(b"a")])
    store_files(open_archive(store, old_keys), b"b", b"a")
    assert read_files(open_archive(store, old_keys), b"a", b"b") == (b"a", b"b")


@pytest.mark.parametrize("lost_directory", ["raw", "raw_feed_files"])
def test_ingest_touched_files_after_damage_repair_it_without_new_delivery(
    pipeline, runner, lost_directory
):
    paths = [pipeline.deliver_file(make_feed_csv(name), f"{name}.csv") for name in "AB"]
    runner.publish_provider()
    expected_rows = read_raw_files(pipeline)
    shutil.rmtree(pipeline.lake.store.get_path(lost_directory))
    for path in paths:
        path.chmod(0o600)
        runner.publish_provider()
    assert read_raw_files(pipeline).equals(expected_rows)
    contents = tuple(path.read_bytes() for path in paths)
    assert read_files(Archive(pipeline.lake.store, expected_rows), *contents) == contents
    assert find_damage(pipeline.lake) == []


def test_ingest_lost_dataset_with_empty_plain_file_keeps_registry(pipeline, runner):
    digest = compute_digest(b"")
    key = f"raw/{digest[:2]}/{digest}"
    pipeline.lake.store.write_object(key, b"")
    file = ReceivedFile("empty.csv", "1", digest, 0, 1.0, 1.0, None, key)
    FileRegistry(runner.state, "dms").record_files([file], {})
    pipeline.deliver_file(make_feed_csv("A"))
    runner.publish_provider()
    assert read_raw_files(pipeline)["path"].to_list() == ["empty.csv", "stock.csv"]


def test_estimate_lookups_lost_registry_reparses_archived_file(pipeline, runner):
    path = pipeline.deliver_file("dealer_id,stock_no,other_id\nD1,A,123\n")
    runner.publish_provider()
    path.unlink()
    FileRegistry(runner.state, "dms").replace_files(RAW_FEED_FILES.create_empty_frame())
    pipeline.update_settings("providers.dms.columns", agvi="other_id")
    settings, overrides = pipeline.settings, OVERRIDES.create_empty_frame()
    inbox = factories.create_inbox(settings)
    lookups = estimate_lookups("dms", settings, inbox, overrides, runner.lake, runner.state)
    assert lookups == {("agvi", "123")}


def test_ingest_backlog_registers_files_in_order_of_modification(pipeline, runner):
    names = [f"{name}.csv" for name in "CAEBD"]
    for name in sorted(names):
        path = pipeline.deliver_file(make_feed_csv(name[0], dealer=name[0]), name)
        os.utime(path, (0, path.stat().st_mtime - 60 + 10 * names.index(name)))
    runner.publish_provider()
    assert pipeline.lake.require_dataset(RAW_FILES_DATASET, "dms").rows["path"].to_list() == names
