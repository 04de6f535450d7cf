from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from stock_pipeline.feeds.filename_timestamps import parse_path

RECEIVED_AT = datetime(2027, 1, 5, 12, tzinfo=UTC)
TIMEZONE = ZoneInfo("UTC")


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("D12_20270104.csv", "2027-01-04T00:00:00Z"),
        ("D12-2027-01-04T06.30.15Z.csv.gz", "2027-01-04T06:30:15Z"),
        ("D12_20270104_0630.json", "2027-01-04T06:30:00Z"),
        ("D12 04.01.2027.xlsx", "2027-01-04T00:00:00Z"),
        ("D12_04012027.csv", "2027-01-04T00:00:00Z"),
        ("4Jan2027 D12.csv", "2027-01-04T00:00:00Z"),
        ("D12_1799020800.xml", "2027-01-04T00:00:00Z"),
        ("D12_1799020800000.xml", "2027-01-04T00:00:00Z"),
        ("2027/01/04/D12.csv", "2027-01-04T00:00:00Z"),
        ("2027-01-04/D12_20270104063015.csv", "2027-01-04T06:30:15Z"),
    ],
)
def test_parse_path_with_timestamp_returns_stem_and_timestamp(path, expected):
    assert parse_path(path, RECEIVED_AT, TIMEZONE) == ("D12", datetime.fromisoformat(expected))


@pytest.mark.parametrize("stem", ["D12_20190104", "D12_20270109", "D12_20271340", "dealer_10234"])
def test_parse_path_invalid_or_out_of_range_date_stays_in_stem(stem):
    assert parse_path(f"{stem}.csv", RECEIVED_AT, TIMEZONE) == (stem, None)
