"""A file that cannot be listed, read or parsed affects only itself."""

import errno
import os
import shutil
import sys
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

from stock_pipeline import factories
from stock_pipeline.errors import StorageError
from stock_pipeline.feeds import reader, trial_parse
from stock_pipeline.feeds.snapshot import Snapshot
from stock_pipeline.schemas.datasets import LISTINGS_DATASET
from stock_pipeline.steps import build_listings as listings_step
from stock_pipeline.steps.ingest_files import ingest_files
from stock_pipeline.steps.parse_recovery import ParseRecovery
from stock_pipeline.storage.lake.archive import Archive
from stock_pipeline_tests.support.harness import make_feed_csv

# The real worker, with a parser that dies or hangs on marked content.
FAULTY_WORKER = """
import os, signal, time
from stock_pipeline.feeds import trial_parse
parse = trial_parse.parse_and_discard
def parse_with_faults(data, *options):
    if b"FATAL" in data:
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(60 if b"SLOW" in data else 0)
    parse(data, *options)
trial_parse.parse_and_discard = parse_with_faults
trial_parse.serve_requests()
"""


class ProcessDeath(BaseException):
    pass


def deliver_feeds(pipeline, *dealers):
    return [pipeline.deliver_file(make_feed_csv([d], dealer=d), f"{d}.csv") for d in dealers]


def build_with_recovery(runner):
    settings, lake, state = runner.settings, runner.lake, runner.state
    files = ingest_files("dms", settings, factories.create_inbox(settings), lake, state)
    recovery = ParseRecovery("dms", settings, Archive(lake.store, files.rows), lake, state)
    listings = listings_step.build_listings(
        "dms", files, settings, lake, state, recovery.read_archive, recovery
    )
    lake.commit_dataset(LISTINGS_DATASET, "dms", listings)
    return listings


def get_results(listings):
    return sorted(listings.rows["stock_no"]), sorted(listings.read_part("refused")["path"])


def inject_error(patch, owner, name, error_type):
    """Make the function `name` raise when its arguments contain FATAL."""
    function = getattr(owner, name)

    def call_function(*arguments):
        if "FATAL" in repr(arguments):
            raise error_type("injected")
        return function(*arguments)

    patch.setattr(owner, name, call_function)


@pytest.mark.parametrize(
    ("name", "error_type"),
    [
        ("unpack_file", KeyError),
        ("open_document", MemoryError),
        ("to_listings", pl.exceptions.PanicException),
    ],
)
def test_build_listings_exception_refuses_only_that_file(
    pipeline, runner, monkeypatch, name, error_type
):
    deliver_feeds(pipeline, "A", "FATAL", "B")
    inject_error(monkeypatch, reader, name, error_type)
    assert get_results(build_with_recovery(runner)) == (["A", "B"], ["FATAL.csv"])


def test_build_listings_after_crash_refuses_fatal_file_until_replaced(
    pipeline, runner, monkeypatch
):
    deliver_feeds(pipeline, "A", "B", "FATAL")
    inject_error(monkeypatch, reader, "open_document", ProcessDeath)
    monkeypatch.setattr(trial_parse, "WORKER_COMMAND", (sys.executable, "-c", FAULTY_WORKER))
    with pytest.raises(ProcessDeath):
        build_with_recovery(runner)
    listings = build_with_recovery(runner)
    assert get_results(listings) == (["A", "B"], ["FATAL.csv"])
    assert not listings.metadata.has_unreadable_files
    pipeline.deliver_file(make_feed_csv("C", dealer="C"), "FATAL.csv")
    assert get_results(build_with_recovery(runner)) == (["A", "B", "C"], [])


def test_build_listings_after_unrelated_crash_resumes_at_checkpoint_and_refuses_nothing(
    pipeline, runner, monkeypatch
):
    def apply_first_file(snapshot, *arguments):
        if snapshot.files.height:
            raise ProcessDeath
        return apply_files(snapshot, *arguments)

    deliver_feeds(pipeline, "A", "B", "C")
    apply_files = Snapshot.apply_files
    with monkeypatch.context() as patch:
        patch.setattr(listings_step, "_MAX_BYTES_PER_BATCH", 1)
        patch.setattr(Snapshot, "apply_files", apply_first_file)
        with pytest.raises(ProcessDeath):
            build_with_recovery(runner)
    listings = build_with_recovery(runner)
    assert get_results(listings) == (["A", "B", "C"], [])
    assert listings.metadata.parsed_file_count == 2


def test_find_fatal_error_hanging_parser_returns_error_with_timeout(pipeline, monkeypatch):
    monkeypatch.setattr(trial_parse, "WORKER_COMMAND", (sys.executable, "-c", FAULTY_WORKER))
    options = pipeline.settings.get_provider("dms")
    with closing(trial_parse.TrialParser(options, 100, timeout_seconds=0.05)) as parser:
        assert "0.05" in str(parser.find_fatal_error(b"SLOW"))


def test_unreadable_directory_entries_are_refused_alone_and_retried(pipeline, runner, monkeypatch):
    def scan_unless_private(path):
        if Path(path).name == "private":  # file modes do not restrict root
            raise PermissionError(errno.EACCES, "Permission denied")
        return scan_directory(path)

    (path,) = deliver_feeds(pipeline, "A")
    pipeline.deliver_file(make_feed_csv("B", dealer="B"), "private/B.csv")
    for directory in path.parents[:2]:
        (directory / "loop.csv").symlink_to("loop.csv")
    scan_directory = os.scandir
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scan_unless_private)
        listings = build_with_recovery(runner)
    assert get_results(listings) == (["A"], ["loop.csv", "private"])
    assert listings.metadata.has_unreadable_files
    assert get_results(build_with_recovery(runner)) == (["A", "B"], ["loop.csv"])
    assert factories.create_inbox(pipeline.settings).find_misplaced_files() == ["loop.csv"]


def test_oversized_file_is_refused_and_not_retried(pipeline, runner):
    pipeline.update_settings("feeds", max_file_bytes=10)
    runner.settings = pipeline.settings
    deliver_feeds(pipeline, "A")
    assert runner.publish_provider().state.files["status"].to_list() == ["refused"]
    assert pipeline.get_stale_status() is None


def test_list_providers_missing_inbox_raises_storage_error(pipeline):
    shutil.rmtree(pipeline.path / "inbox")
    with pytest.raises(StorageError):
        factories.create_inbox(pipeline.settings).list_providers()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports open writers")
def test_file_open_for_writing_is_skipped_until_closed(pipeline, runner):
    _, path = deliver_feeds(pipeline, "A", "B")
    with path.open("ab"):
        assert runner.publish_provider().state.files["path"].to_list() == ["A.csv"]
        assert pipeline.get_stale_status() is None
    assert [file.path for file in pipeline.get_stale_status().new_files] == ["B.csv"]
    runner.publish_provider()
    assert sorted(pipeline.get_outcomes()) == ["A", "B"]
