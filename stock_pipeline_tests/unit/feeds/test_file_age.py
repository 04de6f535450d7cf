"""File order, age and expiry. The builder's clock starts at 2027-02-01 11:00 in Sydney."""

from datetime import UTC, datetime, timedelta

import pytest

from stock_pipeline_tests.support.feed_builders import make_stock_csv

YEAR = timedelta(days=365)


@pytest.mark.parametrize(
    ("first_offset", "second_offset"), [(YEAR, timedelta(0)), (timedelta(0), -YEAR)]
)
def test_apply_files_rewritten_path_wins_whatever_its_modification_time(
    builder, first_offset, second_offset
):
    builder.apply_file(make_stock_csv("A"), modified_at=builder.now + first_offset)
    builder.apply_file(make_stock_csv("B"), modified_at=builder.now + second_offset)
    builder.advance_clock()
    assert builder.get_live_stock_numbers() == ["B"]


def test_apply_files_future_modification_time_counts_as_arrival(builder):
    builder.apply_file(make_stock_csv("ABC"), "first.csv", builder.now + YEAR)
    builder.apply_file(make_stock_csv("ABD"), "second.csv")
    assert builder.get_live_stock_numbers() == ["A", "B", "D"]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("stock_20270120_031500.csv", datetime(2027, 1, 19, 16, 15, tzinfo=UTC)),
        ("stock_20270120.csv", datetime(2027, 1, 20, 12, 59, 59, tzinfo=UTC)),
        ("stock_20270201.csv", datetime(2027, 2, 1, 0, 1, tzinfo=UTC)),
        ("stock.csv", datetime(2027, 1, 25, tzinfo=UTC)),
    ],
)
def test_assign_file_dates_uses_name_then_modification_time_up_to_arrival(builder, path, expected):
    builder.apply_file(make_stock_csv("A"), path, datetime(2027, 1, 25, tzinfo=UTC))
    assert builder.get_file_rows("dated_at") == [(expected,)]


@pytest.mark.parametrize(
    ("path", "stock_no", "is_refreshed"),
    [
        ("stock.csv", "A", True),
        ("stock_20270120.csv", "B", True),
        ("stock_20270120.csv", "A", False),
    ],
)
def test_assign_file_dates_rewritten_path_counts_from_arrival_unless_dated_copy(
    builder, path, stock_no, is_refreshed
):
    modified_at = datetime(2027, 1, 25, tzinfo=UTC)
    builder.apply_file(make_stock_csv("A"), path, modified_at)
    builder.apply_file(make_stock_csv(stock_no), path, modified_at)
    first, second = builder.snapshot.files["dated_at"]
    assert second == (builder.now if is_refreshed else first)


@pytest.mark.parametrize(("path", "age"), [("stock_20260104.csv", 0 * YEAR), ("stock.csv", YEAR)])
def test_expire_feeds_file_from_last_year_is_not_live(builder, path, age):
    builder.apply_file(make_stock_csv("A"), path, builder.now - age)
    builder.advance_clock()
    assert builder.get_live_stock_numbers() == []
    assert builder.get_file_rows("status", "is_expired") == [("superseded", True)]


def test_apply_files_expired_file_does_not_replace_fresh_file(builder):
    builder.apply_file(make_stock_csv("ABC"), "stock.csv")
    builder.apply_file(make_stock_csv("ABD"), "stock_20260104.csv")
    builder.advance_clock()
    assert builder.get_live_stock_numbers() == ["A", "B", "C"]


def test_restore_feeds_corrected_clock_activates_latest_file(builder):
    true_time = builder.now + timedelta(hours=1)
    builder.apply_file(make_stock_csv("A"), "stock_20270131.csv")
    builder.advance_clock(days=365)
    builder.apply_file(make_stock_csv("B"), "stock_20270201.csv")
    builder.advance_clock()
    assert builder.get_live_stock_numbers() == []

    builder.snapshot = builder.snapshot.restore_feeds(true_time, builder.read_archive)
    assert builder.get_live_stock_numbers() == ["B"]


def test_restore_feeds_due_expiry_is_not_undone(builder):
    builder.apply_file(make_stock_csv("A"))
    builder.advance_clock(days=30)
    assert builder.snapshot.restore_feeds(builder.now, builder.read_archive).rows.is_empty()


def test_apply_files_after_clock_correction_later_arrival_wins(builder):
    builder.advance_clock(days=365)
    builder.apply_file(make_stock_csv("ABC"), "first.csv")
    builder.now -= YEAR
    builder.apply_file(make_stock_csv("ABD"), "second.csv")
    assert builder.get_live_stock_numbers() == ["A", "B", "D"]
