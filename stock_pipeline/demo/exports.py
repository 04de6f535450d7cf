"""Serialize a table of strings in the file formats that the demo's providers export."""

import csv
import io
from collections.abc import Iterable, Sequence
from xml.sax.saxutils import escape

type Rows = Iterable[Sequence[str]]


def export_csv(header: Sequence[str], rows: Rows, delimiter: str = ",") -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerows([header, *rows])
    return buffer.getvalue().encode()


def export_xml(header: Sequence[str], rows: Rows, list_tag: str, record_tag: str) -> bytes:
    """Return a `list_tag` document with one `record_tag` element for each of `rows`."""
    records = (f"<{record_tag}>{_format_xml_cells(header, row)}</{record_tag}>\n" for row in rows)
    return f"<{list_tag}>\n{''.join(records)}</{list_tag}>".encode()


def _format_xml_cells(header: Sequence[str], row: Sequence[str]) -> str:
    cells = (f"<{name}>{escape(cell)}</{name}>" for name, cell in zip(header, row, strict=True))
    return "".join(cells)
