"""Serialize a table of strings in each file format that providers export."""

import gzip
import io
import json
import zipfile
from collections.abc import Sequence

import xlsxwriter

from stock_pipeline.demo.exports import Rows, export_csv, export_xml

_DELIMITERS = {"csv": ",", "txt": ";", "tsv": "\t", "psv": "|"}


def export_table(header: Sequence[str], rows: Rows, extension: str) -> bytes:
    """Serialize `header` and `rows` in the format of `extension`, such as `csv` or `json.gz`.

    A trailing `.gz` or `.zip` compresses the format that precedes it.
    """
    inner_extension, _, outer_extension = extension.rpartition(".")
    match outer_extension:
        case "gz":
            return gzip.compress(export_table(header, rows, inner_extension), compresslevel=1)
        case "zip":
            content = export_table(header, rows, inner_extension)
            return build_zip({f"stock.{inner_extension}": content})
        case "json":
            objects = ",\n".join(_format_json_object(header, row) for row in rows)
            return f'{{"vehicles": [\n{objects}\n]}}'.encode()
        case "jsonl":
            return "".join(f"{_format_json_object(header, row)}\n" for row in rows).encode()
        case "xml":
            return export_xml(header, rows, "listings", "listing")
        case "xlsx":
            return build_workbook({"Stock": [header, *rows]})
    return export_csv(header, rows, _DELIMITERS[outer_extension])


def build_zip(members: dict[str, bytes]) -> bytes:
    """Return a zip archive of `members`, which maps a file name to its content."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_workbook(sheets: dict[str, Sequence[Sequence[object]]]) -> bytes:
    """Return an XLSX workbook of `sheets`, which maps a worksheet name to its rows."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(
        buffer, {"strings_to_formulas": False, "strings_to_urls": False}
    ) as workbook:
        for name, rows in sheets.items():
            worksheet = workbook.add_worksheet(name)
            for row_index, row in enumerate(rows):
                worksheet.write_row(row_index, 0, row)
    return buffer.getvalue()


def _format_json_object(header: Sequence[str], row: Sequence[str]) -> str:
    return json.dumps(dict(zip(header, row, strict=True)), ensure_ascii=False)
