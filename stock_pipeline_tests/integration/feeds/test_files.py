"""The effect of ignored, removed and refused inbox files on a run."""

import hashlib
import os

from stock_pipeline.scheduling.staleness import StaleCause
from stock_pipeline_tests.support.exports import build_zip
from stock_pipeline_tests.support.harness import get_failed_checks, make_feed_csv

UNCLOSED_QUOTE_CSV = 'dealer_id,stock_no,redbook\nD1,"B,\n'
UNCLOSED_QUOTE_SHA256 = hashlib.sha256(UNCLOSED_QUOTE_CSV.encode()).hexdigest()


def test_run_ignored_files_are_not_registered(pipeline):
    for name in (".D1.csv", "~$D1.xlsx", "D1.csv.part", "D1.tmp", "D1.filepart", "p/photo.JPG"):
        pipeline.deliver_file(make_feed_csv("X"), name)
    pipeline.run_provider(make_feed_csv("A"))
    assert pipeline.run_query("select path, status from feed_files") == [("stock.csv", "taken")]


def test_run_file_with_older_modification_time_is_superseded(pipeline):
    pipeline.run_provider(make_feed_csv("ABC"), "first.csv")
    os.utime(pipeline.deliver_file(make_feed_csv("ABD"), "restored.csv"), (1e9, 1e9))
    pipeline.run_provider()
    assert sorted(pipeline.get_outcomes()) == ["A", "B", "C"]


def test_run_active_file_removed_from_inbox_retains_listings(pipeline):
    path = pipeline.deliver_file(make_feed_csv("A"))
    pipeline.run_provider()
    path.unlink()
    assert pipeline.get_stale_status() is None
    pipeline.run_provider()
    assert pipeline.run_query("select stock_no from stock_int") == [("A",)]


def test_refused_files_check_fails_until_file_is_removed(pipeline):
    pipeline.run_provider(make_feed_csv("A"), "D1.csv")
    refused_path = pipeline.deliver_file(UNCLOSED_QUOTE_CSV, "D1.csv")
    summary = pipeline.run_provider(make_feed_csv("C", dealer="D2"), "D2.csv")
    check = get_failed_checks(summary)["refused_files"]
    assert (check.is_error, check.affected_ids) == (True, [f"D1.csv {UNCLOSED_QUOTE_SHA256}"])
    assert sorted(pipeline.get_outcomes()) == ["A", "C"]
    assert pipeline.get_stale_status() is None
    refused_path.unlink()
    assert pipeline.get_stale_status().causes == [StaleCause.REFUSED_FILE_REMOVED]
    assert get_failed_checks(pipeline.run_provider()) == {}


def test_run_refused_zip_member_fails_check_without_leaving_provider_stale(pipeline):
    members = {"D1.csv": make_feed_csv("A").encode(), "D2.csv": UNCLOSED_QUOTE_CSV.encode()}
    summary = pipeline.run_provider(build_zip(members), "all.zip")
    (file_id,) = get_failed_checks(summary)["refused_files"].affected_ids
    assert file_id.split()[0] == "all.zip/D2.csv"
    assert pipeline.get_stale_status() is None


def test_run_changed_settings_reparse_active_and_refused_files_once(pipeline):
    pipeline.deliver_file("Ref,Cost\nC,3000\n", "plain.csv")
    members = {"a.csv": b"id,Cost\nA,1000\n", "b.csv": b"Ref,Cost\nB,2000\n"}
    pipeline.run_provider(build_zip(members), "all.zip")
    assert pipeline.run_query("select stock_no, price from stock_rejected") == [("A", None)]
    pipeline.update_settings("providers.dms.columns", stock_no="Ref", price="Cost")
    pipeline.update_settings("providers.dms", dealer="D9")
    assert get_failed_checks(pipeline.run_provider()) == {}
    rows = pipeline.run_query("select dealer_id, stock_no, price from stock_rejected order by all")
    assert rows == [("D9", "A", 1000), ("D9", "B", 2000), ("D9", "C", 3000)]
    assert pipeline.run_query("select status from feed_files") == [("taken",)] * 3
