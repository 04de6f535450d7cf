"""Conversion of raw tables to typed listings. All formats share this code."""

from collections.abc import Callable, Collection, Sequence
from itertools import compress
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from stock_pipeline.feeds.column_parsing import get_cell, parse_columns
from stock_pipeline.feeds.extra_columns import (
    build_extra_json,
    build_extra_keys,
    encode_sparse_members,
    needs_escaping,
)
from stock_pipeline.feeds.formats.raw_table import ROW_NUMBER_COLUMN, RawTable
from stock_pipeline.feeds.layouts import Layout, LayoutResolver
from stock_pipeline.feeds.listing_fields import add_fields
from stock_pipeline.feeds.private_columns import has_quoted_json
from stock_pipeline.schemas.additional_columns import conform_listings
from stock_pipeline.schemas.declarations import INTEGER, TEXT
from stock_pipeline.schemas.enums import RejectionReason
from stock_pipeline.schemas.last_cell import abbreviate_last_cell

# Unmapped columns from this index on are encoded cell by cell, because most are empty.
_FIRST_SPARSE_INDEX = 64
_SPARSE_MEMBERS_COLUMN = "sparse_members"
_ROWS_PER_SLICE = 50_000  # bounds the memory of intermediate columns


class FileTable(NamedTuple):
    file_id: int
    table: RawTable
    layout: Layout


def to_listings(tables: Sequence[FileTable], resolver: LayoutResolver) -> pl.DataFrame:
    """Return a `stock_listings` row for each non-blank row of `tables`.

    Tables with the same layout share one query, whose fixed cost far exceeds that of a small file.
    """
    cells_by_layout: dict[Layout, list[tuple[int, pa.Table]]] = {}
    for file_id, table, layout in tables:
        cells_by_layout.setdefault(layout, []).append((file_id, table.cells))
    frames = []
    if not tables or any(table.malformed for _, table, _ in tables):
        frames.append(
            conform_listings(_build_malformed_rows(tables, resolver), resolver.custom_fields)
        )
    for layout, cells_by_file in cells_by_layout.items():
        cells, file_ids = _combine_cells(cells_by_file)
        for offset in range(0, max(cells.num_rows, 1), _ROWS_PER_SLICE):
            rows = slice(offset, offset + _ROWS_PER_SLICE)
            frames.append(_parse_rows(cells[rows], file_ids[rows], layout, resolver))
    return pl.concat(frames)


def _combine_cells(cells_by_file: Sequence[tuple[int, pa.Table]]) -> tuple[pa.Table, pl.Series]:
    """Concatenate the (file_id, cells) pairs `cells_by_file`. Also return each row's `file_id`."""
    file_ids, cell_tables = zip(*cells_by_file, strict=True)
    row_counts = pl.DataFrame(
        {"file_id": file_ids, "row_count": [cells.num_rows for cells in cell_tables]}
    )
    row_file_ids = row_counts.select(
        pl.col("file_id").repeat_by("row_count").explode().drop_nulls()
    )
    return pa.concat_tables(cell_tables), row_file_ids.to_series()


def _build_malformed_rows(tables: Sequence[FileTable], resolver: LayoutResolver) -> pl.DataFrame:
    """Return the malformed rows. `detail` quotes a row only if no part can be confidential."""
    rows = [
        (
            file_id,
            row.row_number,
            row.detail,
            row.reason,
            row.raw_text,
            bool(layout.private_indexes),
        )
        for file_id, table, layout in tables
        for row in table.malformed
    ]
    if not rows:
        return pl.DataFrame()
    schema = {"file_id": INTEGER, ROW_NUMBER_COLUMN: INTEGER, "detail": TEXT, "cause": TEXT}
    frame = pl.DataFrame(rows, schema | {"raw_text": TEXT, "is_private": pl.Boolean}, orient="row")
    is_private = pl.col("is_private") | resolver.private_columns.find_private_json(
        frame["raw_text"]
    )
    unquoted_detail = pl.format("Cannot parse the row because {}.", "cause")
    return frame.with_columns(
        detail=pl.when(is_private).then(unquoted_detail).otherwise("detail"),
        reason=RejectionReason.ROW_MALFORMED.lit,
        sold=False,
    )


def _parse_rows(
    table: pa.Table, file_ids: pl.Series, layout: Layout, resolver: LayoutResolver
) -> pl.DataFrame:
    """Convert `table`, which is `RawTable.cells`, to listings."""
    last_index = len(layout.header) - 1
    indexes = {*range(min(last_index, _FIRST_SPARSE_INDEX)), last_index}
    indexes = indexes.union(*layout.indexes_by_field.values())
    extra_keys = build_extra_keys(layout.header, layout.extra_indexes)
    dense_keys = {index: key for index, key in extra_keys.items() if index < _FIRST_SPARSE_INDEX}
    sparse_keys = {index: key for index, key in extra_keys.items() if index not in dense_keys}
    redact_json = resolver.private_columns.redact_json
    sparse_members = encode_sparse_members(table, sparse_keys, redact_json) if sparse_keys else None
    cells = _select_rows(table, sorted(indexes), layout.header, file_ids, sparse_members)

    # A nested list is stored as JSON text, which may have confidential members.
    if json_indexes := _find_columns(cells, indexes, has_quoted_json):
        cells = cells.with_columns(redact_json(cells[str(index)]) for index in json_indexes)
    escaped_indexes = _find_columns(cells, dense_keys, needs_escaping)
    last_cell = pl.lit(None, TEXT) if last_index in layout.private_indexes else get_cell(last_index)

    settings = resolver.provider_settings
    columns = parse_columns(cells, layout, settings.sold_words)
    identifiers = [name for name in ("stock_no", "vin") if name in layout.column_names]
    when_unidentified = pl.when(pl.col("stock_no").is_null())
    listings = (
        add_fields(cells.lazy(), layout, columns, settings)
        .with_columns(
            stock_no=pl.coalesce(*identifiers, pl.lit(None, TEXT)),
            extra=build_extra_json(
                dense_keys, escaped_indexes, pl.col(_SPARSE_MEMBERS_COLUMN) if sparse_keys else None
            ),
            last_cell=last_cell,
        )
        .with_columns(
            reason=when_unidentified.then(RejectionReason.NO_IDENTIFIER.lit),
            detail=when_unidentified.then(pl.lit("The row has no stock number and no VIN.")),
        )
        .collect(engine="in-memory")
    )
    return conform_listings(listings, resolver.custom_fields).with_columns(abbreviate_last_cell())


def _find_columns(
    cells: pl.DataFrame, indexes: Collection[int], predicate: Callable[[pl.Expr], pl.Expr]
) -> list[int]:
    """Return those `indexes` of `cells` for which `predicate`, an aggregation, is true."""
    if not indexes:
        return []
    results = cells.select(predicate(get_cell(index)) for index in indexes).row(0)
    return list(compress(indexes, results))


def _select_rows(
    table: pa.Table,
    indexes: Sequence[int],
    header: Sequence[str],
    file_ids: pl.Series,
    sparse_members: pl.Series | None,
) -> pl.DataFrame:
    """Return the trimmed columns `indexes` of `table`, without blank rows and repeated headers."""
    names = list(map(str, indexes))
    frame = pl.DataFrame(table.select([*names, ROW_NUMBER_COLUMN]).combine_chunks())
    text_columns = pl.col(names)
    has_text = pl.any_horizontal(pl.col(*names, _SPARSE_MEMBERS_COLUMN).is_not_null())
    # Paginated reports repeat the header at the top of each page.
    is_repeated_header = pl.all_horizontal(
        get_cell(index).eq_missing(header[index].strip() or None) for index in indexes
    )
    return (
        frame.lazy()
        .with_columns(
            text_columns.str.strip_chars(),
            pl.col(ROW_NUMBER_COLUMN).cast(INTEGER),
            file_ids,
            (pl.lit(None, TEXT) if sparse_members is None else sparse_members).alias(
                _SPARSE_MEMBERS_COLUMN
            ),
        )
        .with_columns(pl.when(text_columns != "").then(text_columns))
        .filter(has_text & ~is_repeated_header)
        .collect(engine="in-memory")
    )
