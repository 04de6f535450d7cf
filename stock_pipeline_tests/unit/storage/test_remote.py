import threading

import pytest

from stock_pipeline.storage.remote import S3Location, map_concurrently, parse_s3_url


@pytest.mark.parametrize(
    ("url", "expected_prefix"),
    [
        ("s3://bucket", ""),
        ("s3://bucket/", ""),
        ("s3://bucket//", ""),
        ("s3://bucket/inbox", "inbox/"),
        ("s3://bucket/inbox//", "inbox/"),
        ("s3://bucket/a b/c?d#e", "a b/c?d#e/"),
    ],
)
def test_parse_s3_url_returns_bucket_and_normalized_prefix(url, expected_prefix):
    assert parse_s3_url(url) == S3Location("bucket", expected_prefix)


@pytest.mark.parametrize("url", ["", "inbox", "/data/s3://bucket", "snowflake://database/schema"])
def test_parse_s3_url_other_location_returns_none(url):
    assert parse_s3_url(url) is None


@pytest.mark.parametrize("is_remote", [False, True])
def test_map_concurrently_preserves_order(is_remote):
    assert list(map_concurrently(abs, range(0, -50, -1), is_remote=is_remote)) == list(range(50))


def test_map_concurrently_remote_calls_overlap():
    barrier = threading.Barrier(3, timeout=10)
    indices = map_concurrently(lambda _: barrier.wait(), range(3), is_remote=True)
    assert sorted(indices) == [0, 1, 2]
