"""Conversion of records to text columns, one per dotted key path."""

from collections.abc import Iterator, Sequence
from itertools import batched, repeat
from typing import Any

import pyarrow as pa

from stock_pipeline.feeds.formats.raw_table import (
    check_column_count,
    check_density,
)
from stock_pipeline.feeds.formats.record_keys import Record, join_key_path, to_text
from stock_pipeline.feeds.formats.typed_lists import convert_typed_column
from stock_pipeline.feeds.headers import HeaderMapper

type Cells = pa.Array | pa.ChunkedArray
_RECORDS_PER_CHUNK = 1_000  # these stay in the CPU cache while each of their keys is read
_KEYS_PER_PASS = 64  # bounds the columns that are built before the limits are checked


def build_columns(records: list[Record], header_mapper: HeaderMapper) -> list[tuple[str, Cells]]:
    """Return the columns of `records`, checking the limits before the table outgrows them."""
    keys = _collect_keys(records)
    top_level_value_count = sum(map(len, records))
    check_density(len(keys) * len(records), lambda: top_level_value_count)
    columns: list[tuple[str, Cells]] = []

    def count_values() -> int:
        return top_level_value_count + sum(len(cells) - cells.null_count for _, cells in columns)

    for column in _iter_columns(records, keys, "", header_mapper):
        columns.append(column)
        check_column_count(len(columns), is_lower_bound=True)
        check_density(len(columns) * len(records), count_values)
    return columns


def to_text_array(cells: list[Any]) -> pa.Array:
    return pa.array([None if cell in (None, []) else to_text(cell) for cell in cells], pa.string())


def _collect_keys(records: list[Record]) -> list[str]:
    """Return the keys of `records`, sorted so that files with the same fields have one header."""
    keys = set[str]().union(*records)
    check_column_count(len(keys), is_lower_bound=True)
    return sorted(keys)


def _iter_text_columns(
    records: list[Record], keys: Sequence[str]
) -> Iterator[tuple[str, pa.ChunkedArray | None]]:
    """Yield each of `keys` with its column, or with None unless every value is text or null."""
    for selected_keys in batched(keys, _KEYS_PER_PASS, strict=False):
        chunks_by_key: dict[str, list[pa.Array]] = {key: [] for key in selected_keys}
        for chunk in batched(records, _RECORDS_PER_CHUNK, strict=False):
            for key, arrays in list(chunks_by_key.items()):
                try:
                    arrays.append(pa.array(list(map(dict.get, chunk, repeat(key))), pa.string()))
                except pa.ArrowException, UnicodeError:
                    del chunks_by_key[key]
        for key in selected_keys:
            yield key, pa.chunked_array(chunks_by_key[key]) if key in chunks_by_key else None


def _iter_columns(
    records: list[Record], keys: Sequence[str], prefix: str, header_mapper: HeaderMapper
) -> Iterator[tuple[str, Cells]]:
    """Yield the dotted name and the text values of each column under the `keys` of `records`."""
    for key, text_column in _iter_text_columns(records, keys):
        name = join_key_path(prefix, key)
        if text_column is not None:
            yield name, text_column
            continue
        is_known_field = bool(header_mapper.map_known_columns([name, f"{name}.value"]))
        cells = list(map(dict.get, records, repeat(key)))
        cells = [
            cell[0] if type(cell) is list and len(cell) == 1 else cell
            for cell in convert_typed_column(cells, is_known_field=is_known_field)
        ]
        leaf_values = [None if type(cell) is dict else cell for cell in cells]
        if leaf_values.count(None) < len(leaf_values):
            yield name, to_text_array(leaf_values)
        nested_records = [cell if type(cell) is dict else {} for cell in cells]
        yield from _iter_columns(nested_records, _collect_keys(nested_records), name, header_mapper)
