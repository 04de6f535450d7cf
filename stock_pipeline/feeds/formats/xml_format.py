"""Parser for XML. Namespaces are ignored, and entities are never expanded."""

import re
from collections.abc import Iterable, Mapping
from typing import Any
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

from stock_pipeline.feeds.formats.error_responses import check_error_response
from stock_pipeline.feeds.formats.errors import CorruptFileError, UnsupportedFormatError
from stock_pipeline.feeds.formats.raw_table import (
    MAX_NESTING_DEPTH,
    NoHeaderError,
    RawTable,
    make_nesting_error,
)
from stock_pipeline.feeds.formats.record_keys import Record, strip_namespace
from stock_pipeline.feeds.formats.records import create_empty_table, flatten_records
from stock_pipeline.feeds.formats.xml_repair import iter_repaired_chunks
from stock_pipeline.feeds.headers import HeaderMapper

# Maps each element that is still open to the record of its children that are already converted.
type _PartialRecords = dict[Element, Record]

_MAX_PROLOG_LENGTH = 2**16
# Tags whose `name` attribute is the field name, as in `<field name="price">`.
_GENERIC_FIELD_TAGS = {"field", "attribute", "property", "column", "component"}
_FEED_METADATA_TAGS = {"link", "author", "dealer"}
_CONTAINER_TAG = re.compile(r"(?i)listings|vehicles|cars|items|ads|stock|inventory|channel|feed")
_HTML_PREFIX = re.compile(
    r"(?is)\s*+(?:(?><\?.*?\?>|<!--.*?-->)\s*+)*+"
    r"<(?:!doctype html|html|head|body|meta|style|div"
    r"|table\b[^>]*+>\s*+<(?:tr|tbody|thead|col|colgroup|caption))\b"
)
_SPREADSHEET_ML_ROOT = re.compile(r"<(?:\w+:)?Workbook\s[^<>]*office:spreadsheet")


def read_xml(text: str, header_mapper: HeaderMapper, properties: Mapping[str, str]) -> RawTable:
    """Parse the XML document `text` and return its listing records as a table."""
    if "<!ENTITY" in text:
        raise UnsupportedFormatError("XML with entity declarations", "Export it without entities")
    if _HTML_PREFIX.match(text):
        raise UnsupportedFormatError(
            "HTML",
            "If it is a spreadsheet, open it and save it as xlsx. Otherwise, check whether the "
            "export saved a login or error page",
        )
    if _SPREADSHEET_ML_ROOT.search(text, 0, _MAX_PROLOG_LENGTH):
        raise UnsupportedFormatError("SpreadsheetML", "Open it and save it as xlsx")
    start = text.index("<")
    document = _parse_document(iter_repaired_chunks(text[start:]), text.count("\n", 0, start))
    ((root_tag, root),) = document.items()
    root_name = strip_namespace(root_tag)
    if root is None:
        check_error_response(root_name, root_name)  # `<Error/>` reports a failure by its tag alone
    properties = {"format": "XML", **properties}
    try:
        table = flatten_records(root_name, root, header_mapper, properties)
    except NoHeaderError:
        if root is None or _is_empty_feed(root_name, root):
            return create_empty_table(properties)
        raise
    # An Atom feed with no entries has its own `id`, which must not be read as a stock number.
    is_envelope = table.list_names == (root_name,) and _CONTAINER_TAG.fullmatch(root_name)
    if is_envelope and header_mapper.score_header(table.header) < 2:
        return create_empty_table(properties)
    return table


def _parse_document(chunks: Iterable[bytes], skipped_line_count: int) -> Record:
    """Convert the UTF-8 `chunks` to a record whose only key is the root tag.

    Closed elements are converted and released after each chunk, so the whole element tree is never
    in memory.
    """
    builder = TreeBuilder()
    document = builder.start("", {})  # a synthetic parent exposes the tree during parsing
    parser = XMLParser(target=builder, encoding="utf-8")  # overrides the declaration
    partial_records: _PartialRecords = {}
    try:
        for chunk in chunks:
            parser.feed(chunk)
            _convert_closed_elements(document, partial_records)
        parser.close()
    except ParseError as error:
        line_number = error.position[0] + skipped_line_count
        # The position that follows the colon does not count the stripped leading lines.
        cause = str(error).partition(":")[0]
        raise CorruptFileError(
            f"the XML is truncated or invalid at line {line_number} ({cause})", line_number
        ) from None
    return _add_children({}, document, partial_records, depth=1)


def _convert_closed_elements(document: Element, partial_records: _PartialRecords) -> None:
    """Move closed elements from `document` to `partial_records`. Only a last child can be open."""
    element, depth, is_mixed_content = document, 0, False
    while len(element):
        depth += 1
        if depth > MAX_NESTING_DEPTH:
            raise make_nesting_error()
        is_mixed_content = is_mixed_content or _has_own_text(element)
        if len(element) > 1 and not is_mixed_content:
            record = partial_records.setdefault(element, {})
            _add_children(record, element[:-1], partial_records, depth)
            del element[:-1]
        element = element[-1]


def _add_children(
    record: Record, children: Iterable[Element], partial_records: _PartialRecords, depth: int
) -> Record:
    """Add `children` to `record` and return it. The values of a repeated tag form a list."""
    if depth > MAX_NESTING_DEPTH:
        raise make_nesting_error()
    for child in children:
        name = child.tag
        value = _convert_element(child, partial_records, depth) if len(child) else child.text
        if attributes := child.items():
            name, value = _merge_attributes(name, value, dict(attributes))
        if name not in record:
            record[name] = value
        elif type(record[name]) is list:
            record[name].append(value)
        else:
            record[name] = [record[name], value]
    return record


def _convert_element(element: Element, partial_records: _PartialRecords, depth: int) -> Any:
    """Convert an `element` that has children to a record, or to text if it has mixed content."""
    if element not in partial_records:
        if _has_own_text(element):
            return " ".join(filter(None, map(str.strip, element.itertext())))
        leaves = {child.tag: child.text for child in element if not (len(child) or child.keys())}
        if len(leaves) == len(element) and depth < MAX_NESTING_DEPTH:
            return leaves
    return _add_children(partial_records.pop(element, {}), element, partial_records, depth + 1)


def _merge_attributes(name: str, value: Any, attributes: Record) -> tuple[str, Any]:
    """Return an element's name and value with `attributes` as children. Its text has the key ""."""
    if name in _GENERIC_FIELD_TAGS and attributes.keys() == {"name"}:
        return attributes["name"], value
    if type(value) is dict:
        return name, attributes | value
    return name, attributes | ({"": value} if value and value.strip() else {})


def _has_own_text(element: Element) -> bool:
    return bool(element.text and element.text.strip())


def _is_empty_feed(name: str, value: Any) -> bool:
    """Return whether element `name` is or contains a listing container that has only metadata."""
    is_container = bool(_CONTAINER_TAG.search(name))
    if type(value) is not dict:
        return is_container and not (value or "").strip()
    if any(type(child) is list for child in value.values()):
        return False
    containers = {
        key: child for key, child in value.items() if _CONTAINER_TAG.search(strip_namespace(key))
    }
    if containers:
        return all(_is_empty_feed(key, child) for key, child in containers.items())
    record_tags = {
        strip_namespace(key)
        for key, child in value.items()
        if type(child) is dict and "" not in child
    }
    return is_container and record_tags <= _FEED_METADATA_TAGS
