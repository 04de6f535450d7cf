"""Reading the old system's export of keys, in any format that a feed can have."""

from collections.abc import Iterator

import polars as pl

from stock_pipeline.errors import InvalidFileError
from stock_pipeline.feeds.formats.archives import unpack_file
from stock_pipeline.feeds.formats.detection import read_raw_tables
from stock_pipeline.feeds.formats.raw_table import ROW_NUMBER_COLUMN, NoHeaderError, RawTable
from stock_pipeline.feeds.headers import HeaderMapper, normalize_header
from stock_pipeline.feeds.value_parsers import (
    parse_identifier,
    parse_lookup_id,
    remove_code_placeholder,
)
from stock_pipeline.resolution.codes import clean_key, is_valid_vin, normalize_code
from stock_pipeline.schemas.declarations import INTEGER, TEXT
from stock_pipeline.settings.feeds import ProviderSettings
from stock_pipeline.settings.models import Settings

_COLUMNS = ("vin", "agvi", "vehicle_key")
# A standard or a legacy key. The digit of its year excludes words such as `incorrect_key`.
_KEY_PATTERN = r"^(?:[A-Z0-9 -]{8}|[A-Z0-9 -]{10,15})$"
# The parsers find a header by its stock number or VIN, and an export may have only an agvi.
_HEADER_SETTINGS = ProviderSettings(
    columns={"stock_no": ("agvi",), "supplied_key": ("vehicle_key",)}
)


class MissingKeyColumnsError(InvalidFileError):
    """The export lacks `vehicle_key`, or both `vin` and `agvi`."""

    def __init__(self) -> None:
        super().__init__(
            "it needs the column vehicle_key, and vin or agvi. The old system's "
            "redbook_vehicle_key is the supplied key, so export resolved_key as vehicle_key"
        )


def read_key_export(name: str, data: bytes, settings: Settings) -> pl.DataFrame:
    """Return the `source_row`, `vin`, `agvi` and `vehicle_key` of each non-blank row in `data`.

    An invalid value is null, and so is each value of a malformed row.
    """
    frames = [_select_cells(table) for table in _read_tables(name, data, settings)]
    if not frames:
        raise MissingKeyColumnsError
    vin, key = normalize_code(pl.col("vin")), normalize_code(clean_key(pl.col("vehicle_key")))
    return pl.concat(frames).with_columns(
        vin=pl.when(is_valid_vin(vin, settings.autograb.placeholder_vin_prefixes)).then(vin),
        agvi=parse_lookup_id(remove_code_placeholder(pl.col("agvi"))),
        vehicle_key=pl.when(
            key.str.contains(_KEY_PATTERN), key.str.contains("[A-Z]"), key.str.contains("[0-9]")
        ).then(key),
    )


def _read_tables(name: str, data: bytes, settings: Settings) -> Iterator[RawTable]:
    for member in unpack_file(name, data, settings.feeds.max_file_bytes):
        if member.error:
            raise member.error
        try:
            yield from read_raw_tables(member.content, HeaderMapper(_HEADER_SETTINGS))
        except NoHeaderError:
            raise MissingKeyColumnsError from None


def _select_cells(table: RawTable) -> pl.DataFrame:
    headers = list(map(normalize_header, table.header))
    values = dict.fromkeys(_COLUMNS, pl.lit(None, TEXT))
    for column in _COLUMNS:
        if (column_count := headers.count(normalize_header(column))) > 1:
            raise InvalidFileError(f"it has {column_count} columns named {column}. Keep one")
        if column_count:
            values[column] = parse_identifier(pl.nth(headers.index(normalize_header(column))))
    if "vehiclekey" not in headers or {"vin", "agvi"}.isdisjoint(headers):
        raise MissingKeyColumnsError
    rows = (
        pl.DataFrame(table.cells)
        .filter(pl.any_horizontal(pl.exclude(ROW_NUMBER_COLUMN).str.contains(r"\S")))
        .select(pl.col(ROW_NUMBER_COLUMN).cast(INTEGER), **values)
    )
    malformed = pl.Series(ROW_NUMBER_COLUMN, [row.row_number for row in table.malformed], INTEGER)
    return pl.concat([rows, malformed.to_frame()], how="diagonal").sort(ROW_NUMBER_COLUMN)
