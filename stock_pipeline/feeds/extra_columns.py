"""The `extra` column: a JSON object of the cells that no field stores unchanged."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from stock_pipeline.schemas.declarations import TEXT

_MAX_BATCH_CELLS = 500_000

type _Redactor = Callable[[pl.Series], pl.Series]


def build_extra_keys(header: Sequence[str], indexes: Sequence[int]) -> dict[int, str]:
    """Return a distinct JSON key, encoded, for each of the `indexes` of `header`."""
    indexes_by_key: dict[str, int] = {}
    for index in indexes:
        name = header[index].strip()
        is_ambiguous = not name or name in indexes_by_key
        indexes_by_key[f"{name or 'column'} {index + 1}" if is_ambiguous else name] = index
    return {index: json.dumps(key, ensure_ascii=False) for key, index in indexes_by_key.items()}


def needs_escaping(texts: pl.Expr) -> pl.Expr:
    """Return whether any of `texts` has a character that JSON escapes."""
    # One search is cheaper than one per cell.
    return texts.str.join("").str.contains(r'["\\\x00-\x1f]')


def build_extra_json(
    keys_by_index: Mapping[int, str], escaped_indexes: Collection[int], last_members: pl.Expr | None
) -> pl.Expr:
    """Return a JSON object of the non-null cells in `keys_by_index` and `last_members`, or null."""
    if not keys_by_index:
        return pl.lit(None, TEXT) if last_members is None else "{" + last_members + "}"
    # Each member starts by closing the previous one's value, so the whole row is one concatenation.
    parts: list[pl.Expr] = []
    for index, key in keys_by_index.items():
        cell = pl.col(str(index))
        parts.append(pl.when(cell.is_not_null()).then(pl.lit(f'",{key}:"')))
        parts.append(_escape_text(cell) if index in escaped_indexes else cell)
    if last_members is not None:
        parts.append('",' + last_members.str.head(-1))
    members = pl.concat_str(parts, ignore_nulls=True).str.slice(2).replace("", None)
    return pl.concat_str(pl.lit("{"), members, pl.lit('"}'))


def _escape_text(text: pl.Expr) -> pl.Expr:
    # Polars encodes only structs as JSON, so encode `{"":"value"}` and slice out the value.
    escaped = pl.struct(text.alias("")).struct.json_encode().str.slice(5).str.head(-2)
    return pl.when(text.is_not_null()).then(escaped)


def encode_sparse_members(
    cells: pa.Table, keys_by_index: Mapping[int, str], redact_json: _Redactor
) -> pl.Series:
    """Return each row's comma-separated JSON members for the columns in `keys_by_index`, or null.

    Memory is proportional to the non-empty cells. A Polars column takes 16 bytes per empty cell.
    """
    fragments, batch, batch_cell_count = [], [], 0
    for index, key in keys_by_index.items():
        column = cells.column(index)
        row_indexes = pc.indices_nonzero(pc.binary_length(column))
        values = pl.DataFrame(pa.table({"row": row_indexes, "value": column.take(row_indexes)}))
        batch.append(
            values.insert_column(0, pl.Series("key", [key]).new_from_index(0, len(values)))
        )
        batch_cell_count += values.height
        if batch_cell_count > _MAX_BATCH_CELLS:
            fragments.append(_encode_batch(batch, redact_json))
            batch, batch_cell_count = [], 0
    if batch:
        fragments.append(_encode_batch(batch, redact_json))
    members = _join_by_row(pl.concat(fragments))
    empty_column = pl.repeat(None, cells.num_rows, dtype=TEXT, eager=True)
    return empty_column.scatter(members["row"], members["members"])


def _encode_batch(batch: Sequence[pl.DataFrame], redact_json: _Redactor) -> pl.DataFrame:
    values = pl.concat(batch, rechunk=True).with_columns(pl.col("value").str.strip_chars())
    values = values.with_columns(redact_json(values["value"]))
    members = pl.format('{}:"{}"', "key", _escape_text(pl.col("value")))
    return _join_by_row(values.filter(pl.col("value") != "").select("row", members=members))


def _join_by_row(members: pl.DataFrame) -> pl.DataFrame:
    return members.group_by("row").agg("members").with_columns(pl.col("members").list.join(","))
