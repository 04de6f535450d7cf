import gzip

import pytest

from stock_pipeline.feeds.formats.archives import UnpackedFile, is_ignored, unpack_file
from stock_pipeline.feeds.formats.errors import CorruptFileError
from stock_pipeline_tests.support.exports import build_zip
from stock_pipeline_tests.support.feed_builders import MAX_FILE_BYTES, build_zip_with_declared_size


def test_unpack_file_zip_returns_decompressed_feed_members():
    members = {
        "D1.csv": b"first",
        "in/D2.csv.gz": gzip.compress(b"second"),
        "photo.jpg": b"x",
        "in/_SUCCESS": b"",
        "D1.done": b"",
        "D1.csv.md5": b"x",
        "D1.csv.SHA256": b"x",
        "__MACOSX/._D1.csv": b"x",
    }
    assert unpack_file("all.zip", build_zip(members), MAX_FILE_BYTES) == [
        UnpackedFile("all.zip/D1.csv", b"first"),
        UnpackedFile("all.zip/in/D2.csv.gz", b"second"),
    ]


def test_unpack_file_truncated_member_does_not_affect_other_members():
    content = build_zip({"D1.csv.gz": gzip.compress(b"first")[:-9], "D2.csv": b"second"})
    truncated, valid = unpack_file("all.zip", content, MAX_FILE_BYTES)
    assert isinstance(truncated.error, CorruptFileError)
    assert valid == UnpackedFile("all.zip/D2.csv", b"second")


def test_unpack_file_member_above_declared_size_is_corrupt():
    content = build_zip_with_declared_size(bytes(10_000), declared_size=100)
    (member,) = unpack_file("all.zip", content, MAX_FILE_BYTES)
    assert isinstance(member.error, CorruptFileError)


@pytest.mark.parametrize(
    "path", [".D1.csv", "~$D1.xlsx", "D1.csv.part", "D1.tmp", "D1.filepart", "p/photo.JPG"]
)
def test_is_ignored_hidden_partial_or_image_file_returns_true(path):
    assert is_ignored(path)


@pytest.mark.parametrize("path", ["D1.csv", "parts/D1.csv.gz"])
def test_is_ignored_feed_file_returns_false(path):
    assert not is_ignored(path)
