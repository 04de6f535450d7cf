"""Setting and removing one override in the content of the overrides file."""

from typing import NamedTuple

import polars as pl

from stock_pipeline.errors import InvalidFileError
from stock_pipeline.feeds.formats.raw_table import ROW_NUMBER_COLUMN
from stock_pipeline.feeds.value_parsers import remove_null_marker
from stock_pipeline.ids import normalize_id, normalize_id_column
from stock_pipeline.reference.csv_document import CsvDocument
from stock_pipeline.reference.override_parser import read_overrides
from stock_pipeline.reference.parsers import TableFile, read_table
from stock_pipeline.resolution.codes import normalize_code
from stock_pipeline.resolution.overrides import TARGET_COLUMNS
from stock_pipeline.schemas.reference_tables import OVERRIDES

EMPTY_CONTENT = f"{','.join(OVERRIDES.names)}\n".encode()
_FORMULA_PREFIXES = ("=", "+", "-", "@")


class OverrideTarget(NamedTuple):
    """The values of TARGET_COLUMNS: a VIN, a listing, or a listing while it has a VIN."""

    vin: str | None = None
    provider: str | None = None
    dealer_id: str | None = None
    stock_no: str | None = None


def set_override_row(content: bytes, target: OverrideTarget, key: str, note: str | None) -> bytes:
    """Return `content` with `key` in the rows of `target`, or in a new row if there is none.

    A `note` of None keeps the existing note. Raise InvalidFileError if the result is invalid.
    """
    is_selected = _match_rows(target)
    values = {"vehicle_key": key}
    if note is not None:
        values["note"] = f"'{note}" if note.startswith(_FORMULA_PREFIXES) else note
    rows, document = _read_rows(content), CsvDocument(content, "vehicle_key")
    row_numbers = rows.filter(is_selected)[ROW_NUMBER_COLUMN]
    for row_number in row_numbers:
        document.update_row(row_number, values)
    if row_numbers.is_empty():
        identifiers = {name: value for name, value in target._asdict().items() if value}
        document.append_row({n: _quote_identifier(v) for n, v in identifiers.items()} | values)
    return _verify_edit(rows, document.to_bytes(), is_selected, {key})


def remove_override_rows(content: bytes, target: OverrideTarget) -> bytes | None:
    """Return `content` without the rows of `target`, or None if it has none."""
    is_selected = _match_rows(target)
    rows, document = _read_rows(content), CsvDocument(content, "vehicle_key")
    if (row_numbers := rows.filter(is_selected)[ROW_NUMBER_COLUMN]).is_empty():
        return None
    for row_number in row_numbers:
        document.delete_row(row_number)
    return _verify_edit(rows, document.to_bytes(), is_selected, set())


def _match_rows(target: OverrideTarget) -> pl.Expr:
    """Match the rows of `target`. For a listing, a missing VIN on either side matches any VIN."""
    vin, provider, dealer_id, stock_no = (remove_null_marker(pl.col(n)) for n in TARGET_COLUMNS)
    has_vin = normalize_code(vin) == (target.vin or "").upper()
    if not (target.provider and target.dealer_id):
        return (has_vin & provider.is_null()).fill_null(False)
    return pl.all_horizontal(
        normalize_id_column(provider) == normalize_id(target.provider),
        normalize_id_column(dealer_id) == normalize_id(target.dealer_id),
        stock_no == target.stock_no,
        has_vin | vin.is_null() | (target.vin is None),
    ).fill_null(False)


def _quote_identifier(value: str) -> str:
    """Return `value` as a spreadsheet's text literal if it would otherwise be a formula."""
    # The parser removes this wrapper, whereas an apostrophe would become part of the identifier.
    return f'="{value.replace('"', '""')}"' if value.startswith(_FORMULA_PREFIXES) else value


def _read_rows(content: bytes) -> pl.DataFrame:
    """Return every row and column of `content`, including duplicates and additional columns."""
    rows = read_table(TableFile("", content), ["vehicle_key"], known=OVERRIDES.names, numbered=True)
    return pl.concat([OVERRIDES.create_empty_frame(), rows], how="diagonal")


def _verify_edit(
    previous_rows: pl.DataFrame, content: bytes, is_selected: pl.Expr, expected_keys: set[str]
) -> bytes:
    """Return `content` if it is valid, and the parser finds only the intended change in it."""
    read_overrides(TableFile("", content))
    rows = _read_rows(content)
    before, after = (
        frame.filter(~is_selected).drop(ROW_NUMBER_COLUMN) for frame in (previous_rows, rows)
    )
    if not before.equals(after) or set(rows.filter(is_selected)["vehicle_key"]) != expected_keys:
        raise InvalidFileError(
            "the edited file would not parse as intended, because of its quotes or headers, or of "
            "the identifiers. Edit the file manually"
        )
    return content
