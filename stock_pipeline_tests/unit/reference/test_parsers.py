from datetime import date

import pytest

from stock_pipeline.errors import InvalidFileError
from stock_pipeline.feeds.formats.raw_table import NoHeaderError
from stock_pipeline.reference.override_parser import read_overrides
from stock_pipeline.reference.parsers import (
    InvalidRowError,
    MissingColumnsError,
    TableFile,
    read_cipher_keys,
    read_mapping,
    read_table,
)
from stock_pipeline.schemas.reference_tables import NVIC_MAP

CIPHER_KEY = "Zq7!Xw9#"
CIPHER_KEY_HEADER = "cipher_key,effective_date\n"
OVERRIDES_HEADER = "vin,provider,dealer_id,stock_no,vehicle_key\n"


def make_csv_file(text):
    return TableFile("table.csv", text.encode())


@pytest.mark.parametrize(
    "date_text",
    [
        "2026-12-01",
        "1/12/2026",
        "01.12.26",
        "1-Dec-2026",
        "1 December 2026",
        "2026-12-01 00:00:00",
        "20261201",
    ],
)
def test_read_cipher_keys_any_date_format_parses_day_first(date_text):
    (key,) = read_cipher_keys(make_csv_file(f"{CIPHER_KEY_HEADER}12345678,{date_text}"))
    assert (key.secret, key.effective_date) == (b"12345678", date(2026, 12, 1))


@pytest.mark.parametrize(
    ("row", "rule"),
    [
        ("short,2026-12-01", "invalid_key_length"),
        ("12345678,December", "invalid_date"),
        ("12345678,2026-12-01,extra", "wrong_cell_count"),
    ],
)
def test_read_cipher_keys_invalid_row_raises_with_row_number_and_rule(row, rule):
    with pytest.raises(InvalidRowError) as raised:
        read_cipher_keys(make_csv_file(f"{CIPHER_KEY_HEADER}{CIPHER_KEY},2026-10-01\n{row}\n"))
    assert (raised.value.row_number, raised.value.rule) == (3, rule)


@pytest.mark.parametrize(
    "source",
    [
        make_csv_file(f"{CIPHER_KEY},2026-12-01\n"),
        make_csv_file(f"{CIPHER_KEY},effective_date\n"),
        make_csv_file(f"{CIPHER_KEY_HEADER}{CIPHER_KEY},2026-12-01,extra\n"),
        make_csv_file(f"{CIPHER_KEY_HEADER}{CIPHER_KEY}0,2026-12-01\n"),
        make_csv_file(f"{CIPHER_KEY_HEADER}12345678,{CIPHER_KEY}\n"),
        TableFile("table.parquet", CIPHER_KEY.encode() * 4),
    ],
)
def test_read_cipher_keys_invalid_file_does_not_expose_key(source):
    with pytest.raises(InvalidFileError) as raised:
        read_cipher_keys(source)
    assert CIPHER_KEY not in f"{raised.value} {vars(raised.value)}"


def test_read_mapping_spreadsheet_export_retains_leading_zeros():
    text = "sep=;\r\nNVIC map;\r\n\r\nVehicle Key ;NVIC;\r\n auv1 ;012345;\r\n;;\r\n"
    mapping = read_mapping(TableFile("map.csv", text.encode("utf-16")), NVIC_MAP)
    assert mapping.rows() == [("012345", "AUV1")]


def test_read_table_without_header_raises_no_header_error():
    with pytest.raises(NoHeaderError):
        read_table(make_csv_file("a,b\n1,2\n"), [], known=["stock_no"])


def test_read_table_incomplete_header_raises_missing_columns_error():
    with pytest.raises(MissingColumnsError) as raised:
        read_table(make_csv_file("make,colour\nKia,Red\n"), ["make", "model", "year"])
    assert raised.value.columns == ["model", "year"]


@pytest.mark.parametrize(
    ("rows", "row_number", "rule"),
    [
        (",dms,D1,A,KEY1\n,dms,,B,KEY1\n", 3, "incomplete_identifier"),
        ("TBA,,,,KEY1\n", 2, "incomplete_identifier"),
        ("UNKNOWN,,,,KEY1\n", 2, "placeholder_vin"),
        (",dms,D1,A,KEY1\n,DMS,d1,A,KEY2\n", 2, "conflicting_keys"),
        (",dms,D1,A,KEY1\n,dms,D1,A,KEY2\n", 2, "conflicting_keys"),
    ],
)
def test_read_overrides_invalid_row_raises_with_row_number_and_rule(rows, row_number, rule):
    with pytest.raises(InvalidRowError) as raised:
        read_overrides(make_csv_file(OVERRIDES_HEADER + rows))
    assert (raised.value.row_number, raised.value.rule) == (row_number, rule)


def test_read_overrides_zero_width_characters_are_removed_except_inside_emoji():
    note = "\U0001f469\u200d\U0001f527"
    content = f"provider,dealer_id,stock_no,vin,vehicle_key,note\ndms,D1,A\u200d,N/A,KEY1,{note}\n"
    overrides = read_overrides(make_csv_file(content))
    assert overrides.select("stock_no", "vin", "note").rows() == [("A", None, note)]
