"""`inspect`: print how a file would be parsed."""

import json
from pathlib import Path
from typing import Any

import polars as pl

from stock_pipeline.cli.file_arguments import convert_read_error
from stock_pipeline.cli.output import ExitCode, print_line, print_table, to_json_value
from stock_pipeline.diagnostics.column_report import EXTRA, PRIVATE
from stock_pipeline.diagnostics.inspect_file import Inspection, inspect_file
from stock_pipeline.errors import InvalidFileError
from stock_pipeline.feeds.files import FileStatus
from stock_pipeline.settings.models import Settings
from stock_pipeline.steps.ingest_files import check_file_size

_DEFAULT_PROVIDER = "provider"
_MAX_PRINTED_ROWS = 10
_MAX_EXAMPLE_LENGTH = 40
_SAMPLE_COLUMNS = (
    "source_row",
    "dealer_id",
    "stock_no",
    "vin",
    "supplied_key",
    "price",
    "currency",
    "odometer_km",
)
_INTERNAL_COLUMNS = ("file_id", "feed", "source_file", "raw_text", "last_cell")


def print_inspection(
    settings: Settings, path: Path, provider: str | None, output_format: str
) -> ExitCode:
    provider = provider or _DEFAULT_PROVIDER
    with convert_read_error(path, "a feed file"):
        content = _read_within_size_limit(path, settings)
    inspections = inspect_file(path.name, content, provider, settings)
    if output_format == "json":
        files = [_to_json_object(inspection, provider) for inspection in inspections]
        print(json.dumps({"files": files}, indent=2, default=to_json_value))
    else:
        for inspection in inspections:
            _print_text(inspection, provider)
    is_refused = any(inspection.file.status == FileStatus.REFUSED for inspection in inspections)
    return ExitCode.ACTION_REQUIRED if is_refused else ExitCode.SUCCESS


def _read_within_size_limit(path: Path, settings: Settings) -> bytes | InvalidFileError:
    try:
        check_file_size(path.stat().st_size, settings.feeds)
    except InvalidFileError as error:
        return error
    return path.read_bytes()


def _to_json_object(inspection: Inspection, provider: str) -> dict[str, Any]:
    """Return the JSON form of `inspection`. Its keys are a released interface."""
    file, columns = inspection.file, inspection.columns
    return {
        "path": file.path,
        "feed": file.feed,
        "stamp": file.filename_timestamp,
        "status": file.status,
        "kind": None if file.status == FileStatus.REFUSED else file.kind,
        "detail": file.detail,
        "recognised": inspection.table_properties,
        "assumed": inspection.assumptions,
        "columns": inspection.fields_by_header,
        "inferred_columns": columns.inferred_headers,
        "missing_fields": columns.list_missing_fields(),
        "settings_section": columns.format_settings_section(provider),
        "statuses": [status._asdict() for status in inspection.statuses],
        "warnings": inspection.warnings,
        "rows": file.rows,
        "sold_rows": file.sold_rows,
        "branches": inspection.count_branches(),
        "faults": [
            {"row": row, "fault": text} for row, text in inspection.list_validation_errors()
        ],
        "listings": inspection.listings.drop(_INTERNAL_COLUMNS, strict=False).to_dicts(),
    }


def _print_text(inspection: Inspection, provider: str) -> None:
    file = inspection.file
    if file.status == FileStatus.REFUSED:
        print_line(f"{file.path} refused: {file.detail}.", "red")
        return
    title = (
        f"{file.path}: {file.kind}, {file.rows:,} rows, {file.sold_rows:,} sold; feed {file.feed}"
    )
    if file.filename_timestamp:
        title += f", filename timestamp {file.filename_timestamp:%Y-%m-%d %H:%M} UTC"
    print_line(title, "bold")
    for properties in inspection.table_properties:
        print_line(
            "Detected: " + ", ".join(f"{name} {value}" for name, value in properties.items())
        )
    for assumption in [*inspection.assumptions, *filter(None, [file.detail])]:
        print_line(f"Assumed: {assumption}")
    for warning in inspection.warnings:
        print_line(f"Warning: {warning}", "yellow")
    print_line()
    _print_columns(inspection)
    if inspection.statuses:
        print_line()
        print_table(
            ["column", "status", "classification", "rows"],
            (
                (status.column, status.value, "sold" if status.sold else "live", status.row_count)
                for status in inspection.statuses
            ),
        )
    if not inspection.listings.is_empty():
        _print_sample(inspection)
    errors = inspection.list_validation_errors()
    print_line(f"Validation errors: {len(errors):,}")
    for row, text in errors[:_MAX_PRINTED_ROWS]:
        print_line(f"  row {row}: {text}", "yellow")
    if len(errors) > _MAX_PRINTED_ROWS:
        print_line("  Use --format json to list all of them.")
    if section := inspection.columns.format_settings_section(provider):
        print_line("\nTo pin the inferred columns or map a missing field, add to stock.toml:\n")
        for line in section.split("\n"):
            print_line(line)
    print_line()


def _print_columns(inspection: Inspection) -> None:
    """Print each mapped column with its fields and their first value, and then the others."""
    columns = inspection.columns
    rows = []
    for name, headers in columns.headers_by_field.items():
        values = inspection.listings.get_column(name, default=pl.Series()).drop_nulls()
        example = str(values[0])[:_MAX_EXAMPLE_LENGTH] if len(values) else ""
        for header in headers:
            source = "inferred" if header in columns.inferred_headers else ""
            rows.append((header, name, source, example if header == headers[0] else ""))
    print_table(["column", "field", "mapping", "field value"], rows)
    for label, names in (
        ("Kept in extra", columns.list_headers(EXTRA)),
        ("Private, never published", columns.list_headers(PRIVATE)),
        ("Missing fields", columns.list_missing_fields()),
    ):
        if names:
            print_line(f"{label}: {', '.join(names)}")


def _print_sample(inspection: Inspection) -> None:
    branch = pl.coalesce("branch", pl.when("sold").then(pl.lit("sold")), "reason")
    sample = inspection.listings.head(_MAX_PRINTED_ROWS).select(*_SAMPLE_COLUMNS, branch)
    print_line()
    print_table(sample.columns, sample.iter_rows(), integer_format="")
    counts = [f"{name} {count:,}" for name, count in inspection.count_branches().items()]
    print_line(f"\nBranches: {', '.join(counts) or 'none'}")
