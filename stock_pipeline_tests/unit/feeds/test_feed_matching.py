import gzip

from stock_pipeline_tests.support.exports import build_zip
from stock_pipeline_tests.support.feed_builders import make_stock_csv


def test_feed_matcher_same_stem_supersedes_previous_file(builder):
    builder.apply_file(make_stock_csv("AB"), "D1_20260104.csv")
    builder.apply_file(make_stock_csv("BC"), "D1_20260105.tsv")
    assert builder.get_file_rows("feed", "status") == [("D1", "superseded"), ("D1", "taken")]


def test_feed_matcher_shared_vehicles_join_feed_under_first_name(builder):
    builder.apply_file(make_stock_csv("ABC"), "export-7f3a.csv")
    builder.apply_file(make_stock_csv("BCD"), "export-91bc.csv")
    expected = [("export-7f3a", "D1", stock_no) for stock_no in "BCD"]
    assert builder.get_live_rows("feed", "dealer_id", "stock_no") == expected


def test_feed_matcher_different_stems_and_vehicles_create_two_feeds(builder):
    builder.apply_file(make_stock_csv("AB"), "D1_new.csv")
    builder.apply_file(make_stock_csv("CD"), "D1_used.csv")
    assert builder.get_live_stock_numbers() == ["A", "B", "C", "D"]


def test_feed_matcher_same_stem_with_disjoint_dealers_creates_two_feeds(builder):
    summary_row = "Total,\n"
    builder.apply_file(make_stock_csv("AB", "D1") + summary_row, "stock_20260104_0900.csv")
    builder.apply_file(make_stock_csv("AB", "D2") + summary_row, "stock_20260104_0905.csv")
    builder.apply_file(make_stock_csv("BC", "D1"), "stock_20260105_0900.csv")
    assert builder.get_live_rows("dealer_id", "stock_no") == [
        ("D1", "B"),
        ("D1", "C"),
        ("D2", "A"),
        ("D2", "B"),
    ]


def test_feed_matcher_compressed_file_joins_uncompressed_feed(builder):
    builder.apply_file("id\nA\n", "D1.csv")
    builder.apply_file(gzip.compress(b"id\nB\n"), "D1.csv.gz")
    builder.apply_file(build_zip({"D1.csv": b"id\nC\n"}), "D1.zip")
    assert builder.get_live_rows("dealer_id", "stock_no") == [("D1", "C")]
