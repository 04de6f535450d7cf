"""The contract of the inbox, in a local directory and in S3."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from stock_pipeline.factories import create_inbox
from stock_pipeline.scheduling.staleness import StaleCause
from stock_pipeline_tests.support.harness import make_feed_csv

SPECIAL_NAMES = ["a b+c", "100%25", "é漢", "it's", "q?x=1&y#z", "a/b/c", "-dash", "[*]", "t\tb"]
FILE_COUNT = 1_050  # S3 lists 1,000 keys per page


@pytest.fixture(params=["local", "s3"], autouse=True)
def inbox(request, pipeline, backends):
    if request.param == "s3":
        backends.use_s3_inbox()
    return create_inbox(pipeline.settings)


def test_list_root_separates_directories_from_files(pipeline, inbox):
    pipeline.deliver_file("content")
    assert inbox.source.list_root() == (["dms"], [])


def test_list_files_relative_path_as_directory_name_returns_nothing(pipeline, inbox):
    pipeline.deliver_file("content")
    assert inbox.source.list_files("../inbox/dms") == []


def test_read_file_changed_after_listing_returns_none(pipeline, inbox):
    pipeline.deliver_file("old")
    (file,) = inbox.list_feed_files("dms")
    assert inbox.source.read_file(file) == b"old"
    pipeline.deliver_file("newer")
    assert inbox.source.read_file(file) is None


def test_ingestion_many_files_with_tied_times_special_names_and_overwrites_loses_none(pipeline):
    names = [f"{SPECIAL_NAMES[i % len(SPECIAL_NAMES)]} {i}.csv" for i in range(FILE_COUNT)]

    def deliver_files(indices, stock_no):
        def deliver_feed(index):
            pipeline.deliver_file(make_feed_csv([stock_no], dealer=index), names[index])

        with ThreadPoolExecutor(4) as executor:
            list(executor.map(deliver_feed, indices))

    deliver_files(range(FILE_COUNT), "A")
    pipeline.run_provider()
    deliver_files(range(0, FILE_COUNT, 10), "B")
    status = pipeline.get_stale_status()
    assert status.causes == [StaleCause.NEW_FILES]
    assert sorted(file.path for file in status.new_files) == sorted(names[::10])
    pipeline.run_provider()
    assert dict(pipeline.run_query("select source_file, stock_no from stock_int")) == {
        name: "A" if index % 10 else "B" for index, name in enumerate(names)
    }
