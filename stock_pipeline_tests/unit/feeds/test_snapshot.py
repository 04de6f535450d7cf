import gzip
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from stock_pipeline.checks.feeds import check_refused_files
from stock_pipeline.feeds import listings, reader
from stock_pipeline.settings.feeds import FeedSettings
from stock_pipeline.settings.models import Settings
from stock_pipeline_tests.support.exports import build_zip
from stock_pipeline_tests.support.feed_builders import make_settings, make_stock_csv

UNCLOSED_QUOTE_CSV = 'dealer_id,stock_no\nD1,"B\n'


def test_apply_files_omitted_listing_is_delisted(builder):
    builder.apply_file(make_stock_csv("AB"), "D1_20260104.csv")
    builder.apply_file(make_stock_csv("BC"), "D1_20260105.tsv")
    assert builder.get_live_stock_numbers() == ["B", "C"]
    assert builder.snapshot.delisted["stock_no"].to_list() == ["A"]


def test_apply_files_older_file_received_late_is_superseded(builder):
    builder.apply_file(make_stock_csv("B"), "D1_20260105.csv")
    builder.apply_file(make_stock_csv("A"), "D1_20260104.csv")
    assert builder.get_live_stock_numbers() == ["B"]
    _, (status, detail) = builder.get_file_rows("status", "detail")
    assert status == "superseded"
    assert "D1_20260105.csv" in detail


def test_apply_files_without_timestamps_orders_by_modification_time(builder):
    builder.apply_file(make_stock_csv("ABC"), "first.csv")
    builder.apply_file(make_stock_csv("ABD"), "restored.csv", datetime(2001, 9, 9, tzinfo=UTC))
    assert builder.get_live_stock_numbers() == ["A", "B", "C"]


def test_apply_files_without_dealer_column_uses_feed_name(builder):
    builder.apply_file("stock_no,make\nA,Kia\n", "north yard_20260104.csv")
    assert builder.get_live_rows("feed", "dealer_id") == [("north yard", "north yard")]


def test_apply_files_repeated_content_becomes_active_again(builder):
    for stock_no in "ABA":
        builder.apply_file(make_stock_csv(stock_no))
    assert builder.get_live_stock_numbers() == ["A"]
    assert builder.get_file_rows("status") == [("superseded",), ("superseded",), ("taken",)]


def test_apply_files_row_counts_include_duplicate_and_sold_rows(builder):
    builder.apply_file("stock_no,status\nA,\nA,\nB,\nB,sold\n")
    assert builder.get_file_rows("rows", "sold_rows") == [(4, 1)]


def test_apply_files_refused_file_leaves_previous_and_other_files_active(builder):
    builder.apply_file(make_stock_csv("A"), "D1.csv")
    builder.apply_batch({"D1.csv": UNCLOSED_QUOTE_CSV, "D2.csv": make_stock_csv("C", "D2")})
    assert builder.get_live_stock_numbers() == ["A", "C"]
    assert builder.get_file_rows("feed", "status") == [
        ("D1", "taken"),
        ("D1", "refused"),
        ("D2", "taken"),
    ]


def test_apply_files_zip_members_are_independent_feeds(builder):
    first_members = {"D1.csv": b"id\nA\n", "in/D2.csv.gz": gzip.compress(b"id\nB\n")}
    second_members = {"D1.csv": b"id\nC\n", "in/D2.csv.gz": gzip.compress(b"id\nD\n")[:-9]}
    builder.apply_file(build_zip(first_members), "all_20260104.zip")
    builder.apply_file(build_zip(second_members), "all_20260105.zip")
    assert builder.get_live_stock_numbers() == ["B", "C"]
    assert builder.get_file_rows("path", "feed", "status") == [
        ("all_20260104.zip/D1.csv", "all/D1", "superseded"),
        ("all_20260104.zip/in/D2.csv.gz", "all/in/D2", "taken"),
        ("all_20260105.zip/D1.csv", "all/D1", "taken"),
        ("all_20260105.zip/in/D2.csv.gz", "all/in/D2", "refused"),
    ]
    assert builder.get_outstanding_refusals() == ["all_20260105.zip/in/D2.csv.gz"]


def test_select_outstanding_refusals_truncated_zip_is_replaced_by_later_zip(builder):
    content = build_zip({"D1.csv": b"id\nA\n"})
    builder.apply_file(content[:-30], "all_20260104.zip")
    assert builder.get_outstanding_refusals() == ["all_20260104.zip"]
    builder.apply_file(content, "all_20260105.zip")
    assert builder.get_outstanding_refusals() == []


def test_reparse_files_new_settings_update_rows(builder):
    builder.apply_file("id,Cost\nA,1\n")
    settings = make_settings(columns={"price": "Cost"}, dealer="D9")
    snapshot = replace(builder.snapshot, settings=settings).reparse_files(builder.read_archive)
    assert snapshot.rows.select("dealer_id", "stock_no", "price").rows() == [("D9", "A", 1)]


@pytest.mark.parametrize(
    "broken_settings",
    [
        make_settings(columns={"description": "id"}),
        Settings(feeds=FeedSettings(max_file_bytes=5)),
    ],
    ids=["no_identifier", "above_limit"],
)
def test_reparse_files_unreadable_active_file_keeps_rows_and_fails_check_until_readable(
    builder, broken_settings
):
    def reparse_and_check(snapshot, settings):
        snapshot = replace(snapshot, settings=settings).reparse_files(builder.read_archive)
        refusals = snapshot.select_outstanding_refusals(builder.raw_files)
        return snapshot, check_refused_files(snapshot, refusals)

    builder.apply_file(gzip.compress(b"id,price\nA,1\n"))
    snapshot, result = reparse_and_check(builder.snapshot, broken_settings)
    assert snapshot.rows["stock_no"].to_list() == ["A"]
    assert (result.passed, result.affected_ids) == (False, ["stock"])
    _, result = reparse_and_check(snapshot, make_settings())
    assert result.passed


def test_expire_feeds_after_30_days_delists_only_inactive_feed(builder):
    builder.apply_file(make_stock_csv("A", "D1"), "inactive.csv")
    builder.advance_clock(days=29)
    builder.apply_file(make_stock_csv("B", "D2"), "active.csv")
    assert builder.get_live_stock_numbers() == ["A", "B"]
    builder.advance_clock(days=1)
    assert builder.get_live_stock_numbers() == ["B"]


def test_expire_feeds_sets_is_expired_only_on_file_that_was_active(builder):
    builder.apply_file(make_stock_csv("A"))
    builder.apply_file(make_stock_csv("B"))
    builder.advance_clock(days=30)
    assert builder.get_file_rows("status", "is_expired") == [
        ("superseded", False),
        ("superseded", True),
    ]


def test_expire_feeds_new_file_reactivates_feed(builder):
    builder.apply_file(make_stock_csv("A"))
    builder.advance_clock(days=30)
    builder.apply_file(make_stock_csv("AC"))
    builder.advance_clock(days=1)
    assert builder.get_live_stock_numbers() == ["A", "C"]
    assert builder.get_file_rows("feed", "is_expired") == [("stock", True), ("stock", False)]


def test_get_next_deadline_returns_lateness_then_expiry(builder):
    builder.apply_file(make_stock_csv("A"))
    now = builder.now
    deadlines = [now + timedelta(hours=48), now + timedelta(days=30)]
    actual = [builder.snapshot.get_next_deadline(time) for time in [now, *deadlines]]
    assert actual == [*deadlines, None]


def test_apply_files_shared_parser_call_keeps_faults_and_row_numbers_in_their_files(builder):
    header = "dealer_id,stock_no\n"
    builder.apply_batch(
        {
            "malformed.csv": f"{header}D1,A\nD1,B,x\nD1,C",
            "truncated.csv": f"{header}D2,A\nD2,B\nD2",
            "open_quote.csv": f'{header}D3,"A\n',
            "inch_mark.csv": f'Report\n{header}D4,A"\n',
            "trailing_delimiter.csv": f"{header}D5,A,\n",
        }
    )
    assert builder.snapshot.rows.select("source_file", "source_row", "stock_no").sort(
        "source_file", "source_row"
    ).rows() == [
        ("inch_mark.csv", 3, 'A"'),
        ("malformed.csv", 2, "A"),
        ("malformed.csv", 3, None),
        ("malformed.csv", 4, "C"),
        ("trailing_delimiter.csv", 2, "A"),
    ]
    assert builder.get_outstanding_refusals() == ["truncated.csv", "open_quote.csv"]


def test_apply_files_groups_and_slices_keep_every_row(builder, monkeypatch):
    monkeypatch.setattr(reader, "_BYTES_PER_GROUP", 1)
    monkeypatch.setattr(listings, "_ROWS_PER_SLICE", 2)
    builder.apply_batch({"D1.csv": make_stock_csv("ABC"), "D2.csv": make_stock_csv("D", "D2")})
    assert builder.get_live_rows("stock_no", "source_file", "source_row") == [
        ("A", "D1.csv", 2),
        ("B", "D1.csv", 3),
        ("C", "D1.csv", 4),
        ("D", "D2.csv", 2),
    ]
