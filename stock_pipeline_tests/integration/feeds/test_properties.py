"""Property-based tests of parsing, in every format, and of the order of arrival."""

from collections import Counter

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from stock_pipeline.feeds.formats.errors import CorruptFileError
from stock_pipeline.feeds.formats.raw_table import NoHeaderError
from stock_pipeline_tests.support.exports import export_table
from stock_pipeline_tests.support.feed_builders import SnapshotBuilder, make_stock_csv, parse_feed

DELIMITED_FORMATS = ["csv", "txt", "tsv", "psv"]
LINE_FORMATS = [*DELIMITED_FORMATS, "jsonl"]
TEXT_FORMATS = [*LINE_FORMATS, "json", "xml"]
# These have a closing token or a trailer, so truncation is always detectable.
TERMINATED_FORMATS = ["json", "xml", "xlsx", "csv.gz", "json.zip", "xlsx.zip"]
HEADER = ["stock_no", "description", "redbook", "make"]
LISTING_COLUMNS = ["stock_no", "description", "supplied_key", "make"]
SIGNATURE_BYTES = 4  # a shorter prefix does not identify the format
SAMPLE_ROWS = [("A1", "tidy", "K1", "Kia"), ("A2", "clean", "K2", "Mazda")]

free_text = st.text("ab é€😀,;|\t\n\"'<>&{}[]\\", max_size=12).map(str.strip)
# A code of only zeros or a hyphen is a null marker.
codes = st.text("0123AB-", min_size=1, max_size=6).filter(lambda code: code.strip("0-"))
tables = st.lists(st.tuples(codes, free_text, codes, free_text), min_size=1, max_size=6)
# An offset is reduced modulo the file size. A negative one counts from the end.
offsets = st.integers(-10_000, 10_000)
byte_edits = st.lists(
    st.tuples(offsets, st.binary(max_size=3) | free_text.map(str.encode)), min_size=1, max_size=4
)


def parse_rows(content):
    """Parse `content` and return its rows in the form that `tables` generates."""
    return [tuple(cell or "" for cell in row) for row in parse_feed(content, *LISTING_COLUMNS)]


def get_row_end_offsets(rows, extension):
    """Return the size of the export of `rows[:count]`, for each count from 0 to `len(rows)`."""
    return [len(export_table(HEADER, rows[:count], extension)) for count in range(len(rows) + 1)]


@pytest.mark.parametrize("extension", [*LINE_FORMATS, *TERMINATED_FORMATS])
@given(tables)
def test_parse_feed_exported_table_round_trips(extension, rows):
    assert parse_rows(export_table(HEADER, rows, extension)) == rows


@pytest.mark.parametrize("extension", TERMINATED_FORMATS)
@given(tables, offsets)
def test_parse_feed_truncated_terminated_format_is_always_refused(extension, rows, offset):
    content = export_table(HEADER, rows, extension)
    size = offset % len(content)
    expected = CorruptFileError if size >= SIGNATURE_BYTES else (CorruptFileError, NoHeaderError)
    with pytest.raises(expected):
        parse_feed(content[:size])


@pytest.mark.parametrize("extension", LINE_FORMATS)
def test_parse_feed_truncated_line_format_is_refused_or_returns_prefix(extension):
    outcomes = Counter()

    @given(tables, offsets)
    @example(SAMPLE_ROWS, get_row_end_offsets(SAMPLE_ROWS, extension)[1])
    @example(SAMPLE_ROWS, get_row_end_offsets(SAMPLE_ROWS, extension)[1] + 2)
    def check_truncation(rows, offset):
        content = export_table(HEADER, rows, extension)
        size = offset % (len(content) + 1)
        row_end_offsets = get_row_end_offsets(rows, extension)
        if size and size in row_end_offsets:
            assert parse_rows(content[:size]) == rows[: row_end_offsets.index(size)]
            outcomes["accepted"] += 1
            return
        try:
            parsed_rows = parse_rows(content[:size])
        except NoHeaderError:
            assert size < row_end_offsets[0]
        except CorruptFileError:
            outcomes["refused"] += 1  # allowed, because the last row is incomplete
        else:
            # Truncation is undetectable only within the last cell of a row.
            started_count = sum(start < size for start in row_end_offsets[:-1])
            assert len(parsed_rows) == started_count
            assert parsed_rows[:-1] == rows[:started_count][:-1]
            assert [row[:-1] for row in parsed_rows] == [row[:-1] for row in rows[:started_count]]

    check_truncation()
    assert outcomes.keys() == {"accepted", "refused"}


@pytest.mark.parametrize("extension", TEXT_FORMATS)
def test_parse_feed_corrupted_bytes_are_refused_or_return_valid_rows(extension):
    outcomes = Counter()
    value_offset = export_table(HEADER, SAMPLE_ROWS, extension).index(b"tidy")
    is_delimited = extension in DELIMITED_FORMATS
    header_line = export_table(HEADER, [], extension)

    @given(tables, byte_edits)
    @example(SAMPLE_ROWS, [(value_offset, b"x")])
    @example(SAMPLE_ROWS, [(value_offset, b"\0")])
    def check_corruption(rows, edits):
        original = content = export_table(HEADER, rows, extension)
        changed_bytes = b""
        for offset, replacement in edits:
            index = offset % len(content)
            changed_bytes += content[index : index + 1] + replacement
            content = content[:index] + replacement + content[index + 1 :]
        try:
            listings = parse_feed(content, "source_row", "stock_no", "reason")
        except (CorruptFileError, NoHeaderError) as error:
            error_type = type(error)
        else:
            row_numbers = [row_number for row_number, _, _ in listings]
            assert len(set(row_numbers)) == len(row_numbers)
            assert all(stock_no or reason for _, stock_no, reason in listings)
            outcomes["accepted"] += 1
            return
        assert content != original
        if is_delimited and content.startswith(header_line):
            # Below an intact header, only a change to the syntax or the encoding can refuse a file.
            assert error_type is not NoHeaderError
            assert not changed_bytes.isalnum()
        outcomes["refused"] += 1

    check_corruption()
    assert outcomes.keys() == {"accepted", "refused"}


def apply_batches(batches):
    """Apply each of `batches`, a list of (path, content) pairs, and return the live listings."""
    builder = SnapshotBuilder()
    for batch in batches:
        builder.apply_batch(dict(batch))
    return builder.get_live_rows("dealer_id", "stock_no", "source_file")


# Maps (dealer, day) to stock numbers.
daily_stock = st.dictionaries(
    st.tuples(st.sampled_from(["D1", "D2"]), st.integers(1, 9)),
    st.sets(st.sampled_from("ABCDEF"), max_size=4),
    min_size=1,
    max_size=5,
)


@given(daily_stock, st.data())
def test_apply_files_timestamped_files_in_any_order_give_same_stock(stock, data):
    paths = {(dealer, day): f"{dealer}_2027010{day}.csv" for dealer, day in sorted(stock)}
    files = [
        (path, make_stock_csv(sorted(stock[dealer, day]), dealer))
        for (dealer, day), path in paths.items()
    ]
    last_day_by_dealer = dict(sorted(stock))
    expected = sorted(
        (dealer, stock_no, paths[dealer, day])
        for dealer, day in last_day_by_dealer.items()
        for stock_no in stock[dealer, day]
    )
    shuffled_files = data.draw(st.permutations(files))
    assert apply_batches([shuffled_files]) == expected
    assert apply_batches([[file] for file in shuffled_files]) == expected
