from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest

from stock_pipeline.publishing.change_log import (
    append_commit,
    find_changed_keys,
    select_changes_since,
)
from stock_pipeline.schemas.published_tables import (
    FEED_FILES,
    STOCK_DAILY,
    STOCK_INT,
    STOCK_REJECTED,
)

START = datetime(2027, 2, 1, 1, 2, 3, 456_789, tzinfo=UTC)


def build_log(*day_offsets):
    """Return a log in which the commit `c<offset>` changes the dealer `D<offset>`."""
    log = None
    for offset in day_offsets:
        keys = {STOCK_INT: pl.Series([f"D{offset}"])}
        log = append_commit(log, "parent", f"c{offset}", START + timedelta(days=offset), keys)
    return log


def list_changed_dealers(log, commit_id):
    return sorted(select_changes_since(log, commit_id)[STOCK_INT])


@pytest.mark.parametrize(
    ("old_count", "new_count", "expected"),
    [(0, 1, ["D1"]), (0, 2, ["D1"]), (1, 2, ["D1"]), (2, 0, ["D1"]), (2, 2, []), (0, 0, [])],
)
def test_find_changed_keys_identical_rows_are_compared_by_count(old_count, new_count, expected):
    old_rows, new_rows = (
        pl.concat(
            [
                STOCK_REJECTED.create_empty_frame(),
                pl.DataFrame({"dealer_id": ["D2"] + ["D1"] * count}),
            ],
            how="diagonal",
        )
        for count in (old_count, new_count)
    )
    assert find_changed_keys(STOCK_REJECTED, old_rows, new_rows).to_list() == expected


@pytest.mark.parametrize(
    ("new_rows", "expected"),
    [
        ([("D1", "a"), ("D2", "b"), ("D3", "c"), ("D4", "d")], ["D4"]),
        ([("D1", "a"), ("D2", None), ("D3", "c")], ["D2"]),
        ([("D1", "a"), ("D3", "c"), ("D2", "b")], []),
        ([("D1", "a")], ["D2", "D3"]),
    ],
    ids=["appended", "updated", "reordered", "removed"],
)
def test_find_changed_keys_rows_after_equal_prefix_are_compared_in_any_order(new_rows, expected):
    frames = (
        pl.concat(
            [
                STOCK_REJECTED.create_empty_frame(),
                pl.DataFrame(rows, ["dealer_id", "stock_no"], orient="row"),
            ],
            how="diagonal",
        )
        for rows in ([("D1", "a"), ("D2", "b"), ("D3", "c")], new_rows)
    )
    assert sorted(find_changed_keys(STOCK_REJECTED, *frames)) == expected


def test_select_changes_since_earlier_commit_returns_keys_of_later_commits():
    log = build_log(0, 1, 2)
    assert list_changed_dealers(log, "parent") == ["D0", "D1", "D2"]
    assert list_changed_dealers(log, "c0") == ["D1", "D2"]
    assert select_changes_since(log, "c2") == {}


def test_select_changes_since_unknown_commit_returns_none():
    assert select_changes_since(build_log(0), "restored") is None


@pytest.mark.parametrize(("table", "key"), [(FEED_FILES, START), (STOCK_DAILY, date(2027, 2, 1))])
def test_select_changes_since_temporal_key_round_trips(table, key):
    log = append_commit(None, "parent", "c0", START, {table: pl.Series([key])})
    assert select_changes_since(log, "parent")[table].to_list() == [key]


def test_append_commit_after_retention_keeps_only_last_expired_commit():
    log = build_log(0, 1, 20)
    assert select_changes_since(log, "c0") is None
    assert list_changed_dealers(log, "c1") == ["D20"]
