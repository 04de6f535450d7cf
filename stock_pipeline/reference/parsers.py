"""Parsers for the Redbook tables and the mock mappings, in CSV or Parquet.

No error message may quote file contents, because a file may contain cipher keys.
"""

import io
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from stock_pipeline.errors import InvalidFileError
from stock_pipeline.feeds.formats.decoding import decode_text
from stock_pipeline.feeds.formats.delimited import read_delimited
from stock_pipeline.feeds.formats.errors import CorruptFileError
from stock_pipeline.feeds.formats.raw_table import ROW_NUMBER_COLUMN, NoHeaderError
from stock_pipeline.feeds.headers import normalize_header
from stock_pipeline.feeds.value_parsers import parse_identifier, parse_year, remove_null_marker
from stock_pipeline.resolution.codes import normalize_code
from stock_pipeline.resolution.decryption import CipherKey
from stock_pipeline.resolution.tiers import deduplicate_mapping
from stock_pipeline.schemas.declarations import DAY, TEXT, Table
from stock_pipeline.schemas.reference_tables import VEHICLES

# Day-first, as is the Australian convention. `%y` precedes `%Y`, which would parse 26 as AD 26.
_DATE_FORMATS = ("%d-%m-%y", "%d-%b-%y", "%d-%m-%Y", "%d-%b-%Y", "%d-%B-%Y", "%Y-%m-%d", "%Y%m%d")
_MIN_EFFECTIVE_YEAR = 1990
_DES_KEY_BYTES = 8


class TableFile(NamedTuple):
    """The name and content of a CSV or Parquet file, or of a database table."""

    name: str
    data: bytes | pl.DataFrame
    headers: Mapping[str, str] = {}  # maps a column name to its header in the file, if different

    @property
    def text_content(self) -> bytes | None:
        """The content of a CSV file, or None for any other source."""
        if isinstance(self.data, pl.DataFrame) or self.name.lower().endswith(".parquet"):
            return None
        return self.data


class MissingColumnsError(InvalidFileError):
    """The header lacks the required `columns`."""

    def __init__(self, columns: Sequence[str]) -> None:
        super().__init__(f"the header lacks required columns: {', '.join(columns)}")
        self.columns = list(columns)


class InvalidRowError(InvalidFileError):
    """Row `row_number` violates the validation rule named `rule`."""

    def __init__(self, row_number: int, rule: str, message: str) -> None:
        super().__init__(f"row {row_number}: {message}")
        self.row_number = row_number
        self.rule = rule


def read_table(
    source: TableFile, required: Sequence[str], *, known: Sequence[str] = (), numbered: bool = False
) -> pl.DataFrame:
    """Read `source` as trimmed text: the `required` columns, then the others in snake case.

    `known` lists optional headers that also identify the header row. `numbered` adds the column
    `source_row`. Raise NoHeaderError if no row has a required or known header, and
    MissingColumnsError if the header is incomplete. One malformed row invalidates the table,
    because skipping it could hide a conflicting mapping.
    """
    required_by_header = {
        normalize_header(source.headers.get(column, column)): column for column in required
    }
    if isinstance(source.data, pl.DataFrame):
        header, cells, row_numbers = _number_rows(source.data)
    elif source.text_content is None:
        header, cells, row_numbers = _read_parquet(source.data)
    else:
        expected_headers = {*required_by_header, *map(normalize_header, known)}
        header, cells, row_numbers = _read_csv(source.data, expected_headers, required)

    columns: dict[str, pl.Expr] = {}
    for index, header_text in enumerate(header):
        if not (normalized_header := normalize_header(header_text)):
            continue
        default_name = _to_snake_case(header_text)
        if default_name in required:  # `source.headers` may assign this name to another column
            default_name += "_unmapped"
        name = required_by_header.get(normalized_header, default_name)
        columns.setdefault(name, parse_identifier(pl.nth(index)))
    if missing_columns := [column for column in required if column not in columns]:
        raise MissingColumnsError(missing_columns)
    ordered_columns = {column: columns[column] for column in required} | columns
    rows = cells.select(**ordered_columns)
    if numbered:
        rows = rows.with_columns(row_numbers.alias(ROW_NUMBER_COLUMN))
    return rows.filter(pl.any_horizontal(pl.col(list(ordered_columns)).is_not_null()))


def read_vehicles(source: TableFile) -> pl.DataFrame:
    """Read the distinct catalogue rows of `source` that have a `vehicle_key`."""
    rows = read_table(source, VEHICLES.names)
    vehicles = rows.with_columns(remove_null_marker(pl.col(name)) for name in VEHICLES.names)
    vehicles = vehicles.drop_nulls("vehicle_key")
    return vehicles.with_columns(year=parse_year(pl.col("year"))).unique(maintain_order=True)


def read_mapping(source: TableFile, table: Table) -> pl.DataFrame:
    """Read the distinct, normalised pairs of the mapping `table` from `source`."""
    pairs = read_table(source, table.names).select(
        normalize_code(remove_null_marker(pl.col(column))) for column in table.names
    )
    return pairs.drop_nulls().unique(maintain_order=True)


def read_cipher_keys(source: TableFile) -> list[CipherKey]:
    """Read the distinct cipher keys of `source`, newest first."""
    rows = read_table(source, ["cipher_key", "effective_date"], numbered=True).select(
        ROW_NUMBER_COLUMN, "cipher_key", effective_date=_parse_date(pl.col("effective_date"))
    )
    for row_number, secret, effective_date in rows.iter_rows():
        if len((secret or "").encode()) != _DES_KEY_BYTES:
            message = f"cipher_key must have exactly {_DES_KEY_BYTES} bytes, the DES key size"
            raise InvalidRowError(row_number, "invalid_key_length", message)
        if effective_date is None:
            message = "effective_date must be a date such as 2026-12-01 or 1/12/2026"
            raise InvalidRowError(row_number, "invalid_date", message)
    newest_first = rows.sort("effective_date", "cipher_key", descending=True).unique(
        "cipher_key", keep="first", maintain_order=True
    )
    return [
        CipherKey(secret.encode(), effective_date)
        for _, secret, effective_date in newest_first.iter_rows()
    ]


def find_conflicting_codes(table: Table, rows: pl.DataFrame) -> list[str]:
    """Return the codes in `rows` that map to several keys, or the duplicate keys of VEHICLES."""
    code_column = table.names[0]
    if table is VEHICLES:
        keys = rows.select(normalize_code(pl.col(code_column))).to_series()
        return keys.filter(keys.is_duplicated()).unique().sort().to_list()
    return deduplicate_mapping(rows, code_column).drop_nulls("conflict")["code"].sort().to_list()


def _read_parquet(data: bytes) -> tuple[Sequence[str], pl.DataFrame, pl.Series]:
    """Return the header, the scalar columns as text, and the row numbers of `data`."""
    try:
        frame = pl.read_parquet(io.BytesIO(data))
        cells = frame.select(pl.exclude(pl.List, pl.Array, pl.Struct).cast(TEXT))
    except pl.exceptions.PolarsError as error:
        # Report only the type, because a Polars message can quote cell values.
        raise CorruptFileError(f"the file is not valid Parquet ({type(error).__name__})") from None
    return _number_rows(cells)


def _number_rows(cells: pl.DataFrame) -> tuple[Sequence[str], pl.DataFrame, pl.Series]:
    return cells.columns, cells, pl.int_range(1, cells.height + 1, eager=True)


def _read_csv(
    data: bytes, expected_headers: set[str], required: Sequence[str]
) -> tuple[Sequence[str], pl.DataFrame, pl.Series]:
    """Return the header, the cells and the row numbers of the delimited text `data`."""

    def score_header(cells: Sequence[str]) -> int:
        return len(expected_headers.intersection(map(normalize_header, cells)))

    text, _ = decode_text(data)
    try:
        table = read_delimited(text, score_header, {})
    except NoHeaderError:
        # Raise a new error without `sample`, which is the first line of the file.
        hint = f"expected the columns {', '.join(required)}" if required else ""
        raise NoHeaderError(hint=hint) from None
    if table.malformed:
        first_row = table.malformed[0]
        raise InvalidRowError(first_row.row_number, "wrong_cell_count", first_row.reason)
    cells = pl.DataFrame(table.cells)
    return table.header, cells, cells[ROW_NUMBER_COLUMN]


def _parse_date(text: pl.Expr) -> pl.Expr:
    """Parse `text` with the first of _DATE_FORMATS that matches, ignoring any time of day."""
    without_time = text.str.replace(r"[T ]\d\d?:\d\d.*$", "")
    hyphenated = without_time.str.replace_all(r"[/., ]+", "-")
    dates = (hyphenated.str.to_date(date_format, strict=False) for date_format in _DATE_FORMATS)
    return pl.coalesce(
        pl.when(date.dt.year() >= _MIN_EFFECTIVE_YEAR).then(date) for date in dates
    ).cast(DAY)


def _to_snake_case(header: str) -> str:
    words = "".join(character if character.isalnum() else " " for character in header)
    return "_".join(words.lower().split())
