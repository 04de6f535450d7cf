"""How one file would be parsed, by the same code that a run uses."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

import polars as pl

from stock_pipeline.diagnostics.column_report import ColumnReport
from stock_pipeline.errors import InvalidFileError
from stock_pipeline.feeds.files import FeedFile, FileKind, FileStatus, from_frame
from stock_pipeline.feeds.formats.detection import read_raw_tables
from stock_pipeline.feeds.formats.raw_table import RawTable
from stock_pipeline.feeds.layouts import Layout, LayoutResolver, create_layout_resolver
from stock_pipeline.feeds.reader import reopen_files
from stock_pipeline.feeds.row_validation import is_live, validate_rows
from stock_pipeline.feeds.snapshot import Snapshot
from stock_pipeline.feeds.statuses import is_sold
from stock_pipeline.resolution.lookup import classify_listings
from stock_pipeline.schemas.additional_columns import remove_custom_prefix
from stock_pipeline.schemas.enums import LookupKind
from stock_pipeline.schemas.fields import FIELDS_BY_NAME
from stock_pipeline.schemas.intermediate_tables import RAW_FEED_FILES
from stock_pipeline.settings.feeds import ProviderSettings
from stock_pipeline.settings.models import Settings


class StatusValue(NamedTuple):
    column: str
    value: str
    sold: bool
    row_count: int


@dataclass
class Inspection:
    file: FeedFile
    table_properties: list[dict[str, str]] = field(default_factory=list)  # one per raw table
    assumptions: list[str] = field(default_factory=list)
    columns: ColumnReport = field(default_factory=ColumnReport)
    statuses: list[StatusValue] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # about the file, not one of its rows
    listings: pl.DataFrame = field(default_factory=pl.DataFrame)

    @property
    def fields_by_header(self) -> dict[str, str]:
        """Return the first field of each column, or `extra` or `private`."""
        return {header: fields[0] for header, fields in self.columns.fields_by_header.items()}

    def count_branches(self) -> dict[str, int]:
        """Return how many live listings take each lookup branch, the most common first."""
        branches = self.listings.get_column("branch", default=pl.Series())
        return dict(Counter(branches.drop_nulls()).most_common())

    def list_validation_errors(self) -> list[tuple[int, str]]:
        """Return the row number and description of each rejected row and each warning."""
        if self.listings.is_empty():
            return []
        rejection = pl.format("{}: {}", "reason", "detail")
        error = pl.concat_str(rejection, "warnings", separator=" ", ignore_nulls=True)
        return self.listings.select("source_row", error=error).filter(pl.col("error") != "").rows()


def inspect_file(
    name: str, content: bytes | InvalidFileError, provider: str, settings: Settings
) -> list[Inspection]:
    """Return one Inspection for the file, or one per member if it is a zip.

    `content` is an error if the file is refused without being read.
    """
    data = content if isinstance(content, bytes) else b""

    def read_archive(digests: Iterable[str]) -> Iterator[bytes]:
        return (data for _ in digests)

    snapshot = Snapshot(provider, settings).apply_files(
        _build_raw_files(name, content), read_archive
    )
    files = from_frame(snapshot.files)
    inspections = {file.file_id: Inspection(file) for file in files}
    resolver = create_layout_resolver(provider, settings)
    valid_files = [file for file in files if file.status != FileStatus.REFUSED]
    for file, member in reopen_files(valid_files, read_archive, settings):
        tables = read_raw_tables(member, resolver.header_mapper)
        _add_tables(inspections[file.file_id], tables, resolver, settings.get_provider(provider))
    rows = remove_custom_prefix(_add_branch_column(validate_rows(snapshot), settings))
    for file_id, listings in _split_by_file(rows):
        inspections[file_id].listings = listings
    return list(inspections.values())


def _build_raw_files(name: str, content: bytes | InvalidFileError) -> pl.DataFrame:
    """Return the `raw_feed_files` row that the file would get if it arrived now."""
    now = datetime.now(UTC)
    row = {"arrival_id": 1, "path": name, "modified_at": now, "received_at": now}
    if isinstance(content, bytes):
        row["sha256"] = hashlib.sha256(content).hexdigest()
    else:
        row["read_error"] = str(content)
    return pl.DataFrame([row], RAW_FEED_FILES.schema)


def _add_tables(
    inspection: Inspection,
    tables: Iterable[RawTable],
    resolver: LayoutResolver,
    settings: ProviderSettings,
) -> None:
    """Add the properties, columns, statuses and warnings of `tables` to `inspection`."""
    inspection.columns.is_stock_file = inspection.file.kind != FileKind.SUPPLEMENT
    fields = set[str]()
    for table in tables:
        layout = resolver.resolve_layout(table)
        inspection.table_properties.append(dict(table.properties))
        inspection.columns.add_layout(layout)
        inspection.statuses += _list_statuses(table, layout, settings)
        inspection.warnings += [*table.warnings, *layout.warnings]
        fields.update(layout.column_names)
    inspection.assumptions = _list_assumptions(inspection.file, fields, settings)


def _split_by_file(rows: pl.DataFrame) -> Iterator[tuple[int, pl.DataFrame]]:
    """Yield each `file_id` in `rows` with its rows, in order of `source_row`."""
    # Sorting copies every column, whereas a slice copies none.
    if not rows.select(pl.struct("file_id", "source_row")).to_series().is_sorted():
        rows = rows.sort("file_id", "source_row")
    offset = 0
    for row_count, file_id in rows["file_id"].rle().struct.unnest().iter_rows():
        yield file_id, rows.slice(offset, row_count)
        offset += row_count


def _add_branch_column(rows: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    branch = (
        pl.when(~is_live()).then(None)
        .when(pl.col("own_key").is_not_null()).then(pl.lit("own key"))
        .when(pl.col("kind") == LookupKind.AGVI).then(pl.lit("agvi lookup"))
        .when(pl.col("kind") == LookupKind.VIN).then(pl.lit("VIN lookup"))
        .otherwise(pl.lit("no lookup"))
    )  # fmt: skip
    classified = classify_listings(rows, settings.autograb.placeholder_vin_prefixes)
    return rows.with_columns(classified.select(branch=branch))


def _list_statuses(
    table: RawTable, layout: Layout, settings: ProviderSettings
) -> list[StatusValue]:
    """Return each distinct value of the status columns of `table`, the most common first."""
    statuses = []
    for index in layout.indexes_by_field.get(FIELDS_BY_NAME["sold"], ()):
        header, value = table.header[index], pl.col("value")
        counts = (
            pl.DataFrame({"value": pl.Series(table.cells.column(index), dtype=pl.String)})
            .select(value.str.strip_chars())
            .filter(value != "")
            .group_by("value")
            .len()
            .sort("len", "value", descending=[True, False])
            .select(value, is_sold(value, header, settings.sold_words).alias("sold"), "len")
        )
        statuses += [StatusValue(header, *row) for row in counts.iter_rows()]
    return statuses


def _list_assumptions(file: FeedFile, fields: set[str], settings: ProviderSettings) -> list[str]:
    conditions = {
        f"dealer_id is {settings.dealer or file.feed}, because no column has it.": (
            "dealer_id" not in fields
        ),
        "stock_no is the VIN, because no column has it.": "stock_no" not in fields,
        f"A price without a currency is in {settings.currency}.": (
            "price" in fields and "currency" not in fields
        ),
        f"An odometer value without a unit is in {settings.odometer_unit}.": (
            "odometer_km" in fields and not fields & {"odometer_unit", "is_miles"}
        ),
        "No listing is sold, because no column has a status.": "sold" not in fields,
    }
    return [assumption for assumption, applies in conditions.items() if applies]
