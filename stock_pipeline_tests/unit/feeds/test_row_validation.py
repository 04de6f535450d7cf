import pytest

from stock_pipeline.feeds.row_validation import validate_rows
from stock_pipeline_tests.support.feed_builders import SnapshotBuilder, make_stock_csv


def test_validate_rows_duplicate_in_file_retains_last_row_even_if_sold(builder):
    builder.apply_file("stock_no,status\nA,\nA,\nB,\nB,sold\n")
    assert validate_rows(builder.snapshot).select("source_row", "reason").rows() == [
        (2, "duplicate_stock_no"),
        (3, None),
        (4, "duplicate_stock_no"),
        (5, None),
    ]
    assert builder.get_live_rows("stock_no", "source_row") == [("A", 3)]


def test_validate_rows_duplicate_across_feeds_retains_latest_file(builder):
    builder.apply_batch(
        {"used_20260105.csv": make_stock_csv("ABC"), "new_20260104.csv": make_stock_csv("AXY")}
    )
    rows = builder.get_live_rows("stock_no", "feed")
    assert [feed for stock_no, feed in rows if stock_no == "A"] == ["used"]


@pytest.mark.parametrize(
    ("provider_options", "expected_reasons"),
    [({"exclude_dealers": ["d2"]}, [None, "excluded"]), ({"exclude": True}, ["excluded"] * 2)],
)
def test_validate_rows_exclusion_setting_rejects_rows(provider_options, expected_reasons):
    builder = SnapshotBuilder(**provider_options)
    builder.apply_file("dealer_id,stock_no\nD1,A\nD2,B\n")
    assert validate_rows(builder.snapshot)["reason"].to_list() == expected_reasons
