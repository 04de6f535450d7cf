"""Flattening of nested JSON and XML records into a `RawTable`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import pyarrow as pa

from stock_pipeline.feeds.formats.error_responses import check_envelope_status, check_error_response
from stock_pipeline.feeds.formats.link_tables import has_link_field, join_links
from stock_pipeline.feeds.formats.raw_table import (
    LIST_NAME_COLUMN,
    MAX_RAW_TEXT_LENGTH,
    MalformedRow,
    NoHeaderError,
    RawTable,
    build_cell_table,
    check_row_count,
)
from stock_pipeline.feeds.formats.record_columns import build_columns, to_text_array
from stock_pipeline.feeds.formats.record_inheritance import INHERITED_HEADERS, is_inherited
from stock_pipeline.feeds.formats.record_keys import to_text
from stock_pipeline.feeds.formats.record_lists import (
    Batch,
    RecordList,
    find_record_lists,
    is_metadata,
    is_stock_list,
    sample_key_paths,
)
from stock_pipeline.feeds.formats.table_selection import (
    describe_unread_table,
    select_listing_tables,
)
from stock_pipeline.feeds.headers import HeaderMapper

_MAX_DISPLAYED_LIST_NAMES = 5


def flatten_records(
    root_name: str, document: Any, header_mapper: HeaderMapper, properties: Mapping[str, str]
) -> RawTable:
    """Find the listing records at any depth of `document`. Return them as rows numbered from 1."""
    is_envelope = type(document) is not list
    items = [document] if is_envelope else document
    candidates = find_record_lists(
        root_name, [Batch({}, items)], header_mapper, is_envelope=is_envelope
    )
    if not any(is_stock_list(candidate, header_mapper) for candidate in candidates):
        check_error_response(root_name, items)
    elif len(items) == 1 and candidates[0].batches[0].items is not items:
        check_envelope_status(items[0])
    if not candidates:
        raise NoHeaderError(", ".join(sample_key_paths(items)))
    is_selected = select_listing_tables([each.key_paths for each in candidates], header_mapper)
    table = _build_table(list(compress(candidates, is_selected)), header_mapper, properties)
    for candidate, is_listing_table in zip(candidates, is_selected, strict=True):
        if not is_listing_table and not is_metadata(candidate, header_mapper):
            table = _join_other_list(table, candidate, header_mapper)
    return table


def create_empty_table(properties: Mapping[str, str]) -> RawTable:
    """Return the table for a valid document that contains no listings."""
    cells = build_cell_table([pa.array([], pa.string())], first_row_number=1, row_count=0)
    return RawTable(("stock_no",), cells, (), properties)


def _build_table(
    record_lists: list[RecordList], header_mapper: HeaderMapper, properties: Mapping[str, str]
) -> RawTable:
    batches = [batch for record_list in record_lists for batch in record_list.batches]
    listing_items = [item for batch in batches for item in batch.items]
    check_row_count(len(listing_items))
    records = [item if type(item) is dict else {} for item in listing_items]
    columns = build_columns(records, header_mapper)

    for name in INHERITED_HEADERS:
        has_values = any(name in batch.inherited_values for batch in batches)
        if has_values and is_inherited(name, [header for header, _ in columns], header_mapper):
            values = [batch.inherited_values.get(name) for batch in batches]
            columns.append((name, _expand_batch_values(values, batches)))
    if len(record_lists) > 1:
        names = [record_list.name for record_list in record_lists for _ in record_list.batches]
        columns.append((LIST_NAME_COLUMN, _expand_batch_values(names, batches)))

    malformed = [
        MalformedRow(row_number, "the record has no fields", to_text(item)[:MAX_RAW_TEXT_LENGTH])
        for row_number, item in enumerate(listing_items, start=1)
        if type(item) is not dict and item is not None
    ]
    list_names = tuple(record_list.name for record_list in record_lists)
    displayed_names = [name or "the top level" for name in list_names[:_MAX_DISPLAYED_LIST_NAMES]]
    return RawTable(
        tuple(name for name, _ in columns),
        build_cell_table([cells for _, cells in columns], 1, len(records)),
        malformed,
        {**properties, "records": ", ".join(displayed_names)},
        list_names,
    )


def _join_other_list(
    table: RawTable, record_list: RecordList, header_mapper: HeaderMapper
) -> RawTable:
    """Return `table` with the URLs in `record_list`, or else with a warning that names it."""
    if has_link_field(record_list.key_paths, header_mapper):
        items = [item for batch in record_list.batches for item in batch.items]
        records = [item for item in items if type(item) is dict]
        header, columns = zip(*build_columns(records, header_mapper), strict=True)
        cells = build_cell_table(columns, 1, len(records))
        if joined_table := join_links(table, header, cells, header_mapper):
            return joined_table
    warning = describe_unread_table("list", record_list.name, record_list.item_count)
    return replace(table, warnings=(*table.warnings, warning))


def _expand_batch_values(values: Sequence[str | None], batches: list[Batch]) -> pa.Array:
    """Repeat each of `values` once per item of the corresponding batch."""
    pairs = zip(values, batches, strict=True)
    return to_text_array([cell for value, batch in pairs for cell in [value] * len(batch.items)])
