"""`compare`: compare the old system's export with the published stock."""

import io
from pathlib import Path

import polars as pl

from stock_pipeline.cli.file_arguments import convert_read_error, write_output_file
from stock_pipeline.cli.output import ExitCode, print_line, print_table, write_csv
from stock_pipeline.diagnostics.compare import (
    DIFFERENT_KEYS,
    NO_KEY,
    SAME_KEY,
    compare_keys,
    read_export,
)
from stock_pipeline.errors import InvalidFileError, UsageError
from stock_pipeline.factories import create_lake
from stock_pipeline.reference.parsers import TableFile
from stock_pipeline.settings.models import Settings


def print_comparison(settings: Settings, export_path: Path, output_path: Path | None) -> ExitCode:
    with convert_read_error(export_path, "the old system's export"):
        content = export_path.read_bytes()
    try:
        export = read_export(TableFile(export_path.name, content))
    except InvalidFileError as error:
        raise UsageError(f"{export_path} cannot be compared: {error}.") from None
    rows = compare_keys(create_lake(settings), export)
    examples = pl.format("{}/{}", "dealer_id", "stock_no").drop_nulls().head(2).str.join(", ")
    groups = rows.group_by("cause").agg(listings=pl.len(), examples=examples)
    print_table(groups.columns, groups.sort("listings", descending=True).rows())
    if output_path:
        differences = rows.filter(~pl.col("cause").is_in([SAME_KEY, NO_KEY]))
        write_csv(buffer := io.StringIO(), differences.columns, differences.iter_rows())
        write_output_file(output_path, buffer.getvalue().encode())
        print_line(f"\nWrote {differences.height:,} differences to {output_path}.")
    if conflict_count := rows.filter(cause=DIFFERENT_KEYS).height:
        message = f"\n{conflict_count:,} listings have different keys. Use `explain` on each one."
        print_line(message, "red")
        return ExitCode.ACTION_REQUIRED
    print_line("\nNo listing has different keys.")
    return ExitCode.SUCCESS
