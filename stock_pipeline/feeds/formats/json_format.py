"""Parser for JSON and JSON Lines."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from stock_pipeline.feeds.formats.error_responses import check_error_response
from stock_pipeline.feeds.formats.errors import CorruptFileError, TruncatedFileError
from stock_pipeline.feeds.formats.flat_json_lines import read_flat_lines
from stock_pipeline.feeds.formats.raw_table import (
    MAX_NESTING_DEPTH,
    MAX_RAW_TEXT_LENGTH,
    MalformedRow,
    RawTable,
    build_cell_table,
    check_row_count,
    format_number,
    make_nesting_error,
)
from stock_pipeline.feeds.formats.records import create_empty_table, flatten_records
from stock_pipeline.feeds.headers import HeaderMapper

# Numbers are decoded as text so that a 16-digit id keeps every digit. strict=False accepts
# unescaped control characters, such as tabs, in strings.
_DECODER = json.JSONDecoder(
    parse_int=str,
    parse_float=lambda text: format_number(float(text)),
    parse_constant=lambda _: None,
    strict=False,
)
_MAX_ENVELOPE_SCORE = 2  # an envelope may have keys such as `id` and `status`; a listing has more
_CHUNK_LENGTH = 2**16
_LINE_MARKER = "\0"


def read_json(text: str, header_mapper: HeaderMapper, properties: Mapping[str, str]) -> RawTable:
    """Parse `text` as one JSON document or, if that fails, as JSON Lines."""
    try:
        try:
            document = _DECODER.decode(text)
        except json.JSONDecodeError as error:
            properties = {"format": "JSON Lines", **properties}
            return _read_json_lines(text, error, header_mapper, properties)
    except RecursionError:
        raise make_nesting_error() from None
    _check_nesting_depth([document], text)
    properties = {"format": "JSON", **properties}
    if _is_empty_feed(document):
        # A single listing can contain an empty list too, as in `"images": []`.
        is_listing = document and header_mapper.score_header(list(document)) > _MAX_ENVELOPE_SCORE
        if not is_listing:
            check_error_response("", document)
            return create_empty_table(properties)
    return flatten_records("", document, header_mapper, properties)


def _read_json_lines(
    text: str,
    document_error: json.JSONDecodeError,
    header_mapper: HeaderMapper,
    properties: Mapping[str, str],
) -> RawTable:
    """Parse each line of `text`, returning invalid lines as malformed rows.

    `document_error` is the result of parsing `text` as one document. It is reported if `text` is
    a corrupt document and not JSON Lines.
    """
    items: list[Any] = []
    malformed = []
    line_count = text.count("\n") + 1
    check_row_count(line_count - 1)
    if table := _read_as_columns(text, line_count - text.endswith("\n"), header_mapper, properties):
        return table
    for chunk in _iter_line_chunks(text) if text.lstrip().startswith("{") else ():
        if values := _decode_lines(chunk):
            items += values
            continue
        for line in chunk.split("\n"):
            try:
                items.append(_DECODER.decode(line) if line.strip() else None)
            except json.JSONDecodeError as error:
                items.append(None)
                reason = f"the line is not valid JSON ({error.msg})"
                malformed.append(MalformedRow(len(items), reason, line[:MAX_RAW_TEXT_LENGTH]))
    record_count = list(map(type, items)).count(dict)
    starts_with_valid_value = document_error.msg == "Extra data"
    if not record_count or (not starts_with_valid_value and record_count <= len(malformed)):
        raise CorruptFileError(
            f"the JSON is truncated or invalid at line {document_error.lineno}, "
            f"column {document_error.colno} ({document_error.msg})",
            document_error.lineno,
        )
    if malformed and malformed[-1].row_number == line_count:
        raise TruncatedFileError(
            f"the file is truncated: line {line_count} is incomplete and has no line ending",
            line_count,
        )
    _check_nesting_depth(items, text)
    table = flatten_records("", items, header_mapper, properties)
    return replace(table, malformed=sorted([*table.malformed, *malformed]))


def _read_as_columns(
    text: str, line_count: int, header_mapper: HeaderMapper, properties: Mapping[str, str]
) -> RawTable | None:
    """Return the table of a long `text` if its lines are flat listings like the first ones."""
    if len(text) <= 2 * _CHUNK_LENGTH:
        return None
    sample_text = next(_iter_line_chunks(text))
    sample = _decode_lines(sample_text) or []
    if len(sample) < 2 or any(type(item) is not dict for item in sample):
        return None
    cells = read_flat_lines(text, line_count, sample_text)
    if cells is None or not header_mapper.score_header(cells.column_names):
        return None
    table = flatten_records("", sample, header_mapper, properties)
    return replace(table, cells=build_cell_table(cells.columns, 1, line_count))


def _iter_line_chunks(text: str) -> Iterator[str]:
    """Yield the parts of `text` between newlines that are about _CHUNK_LENGTH apart."""
    start, last_newline = 0, text.rfind("\n")
    while start <= last_newline:  # the last line, which is usually empty, is a chunk of its own
        end = text.find("\n", min(start + _CHUNK_LENGTH, last_newline))
        yield text[start:end]
        start = end + 1
    yield text[start:]


def _decode_lines(chunk: str) -> list[Any] | None:
    """Return the value of each line of `chunk`, or None unless each has exactly one.

    The lines are decoded as one array, so that they share their keys. Markers between the lines
    reveal a line that has several values or only part of one.
    """
    elements = chunk.replace("\n", f',"{_LINE_MARKER}",')
    try:
        values = _DECODER.decode(f"[{elements}]")
    except json.JSONDecodeError:
        return None
    markers = [_LINE_MARKER] * chunk.count("\n")
    return values[::2] if values[1::2] == markers else None


def _check_nesting_depth(values: list[Any], text: str) -> None:
    """Raise FileLimitError if any of `values`, from `text`, is deeper than MAX_NESTING_DEPTH."""
    containers = [value for value in values if type(value) in (dict, list)]
    unvisited_count = text.count("{") + text.count("[")  # an upper bound
    for remaining_depth in reversed(range(MAX_NESTING_DEPTH)):
        unvisited_count -= len(containers)
        if unvisited_count <= remaining_depth:
            return
        containers = [
            child
            for container in containers
            for child in (container.values() if type(container) is dict else container)
            if type(child) is not str and type(child) in (dict, list)
        ]
    if containers:
        raise make_nesting_error()


def _is_empty_feed(value: Any) -> bool:
    """Return whether `value` is `[]`, or an object with an empty list and no records."""
    if type(value) is not dict:
        return bool(value == [])
    if any(map(_has_records, value.values())):
        return False
    return any(_is_empty_feed(child) for key, child in value.items() if "error" not in key.lower())


def _has_records(value: Any) -> bool:
    if type(value) is dict:
        return any(map(_has_records, value.values()))
    return type(value) is list and any(type(item) in (dict, list) for item in value)
