"""Metadata of received feed files, and their chronological order."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import auto
from functools import cmp_to_key

import polars as pl
import pyarrow as pa

from stock_pipeline.schemas.declarations import FLAG, INTEGER, TEXT, TIME
from stock_pipeline.schemas.enums import LiteralEnum

# Concurrent downloads can finish out of order, by less than this.
_MAX_CLOCK_CORRECTION = timedelta(minutes=15)


class FileStatus(LiteralEnum):
    TAKEN = auto()  # an active file of its feed
    SUPERSEDED = auto()
    REFUSED = auto()
    ROLLED_BACK = auto()


class FileKind(LiteralEnum):
    SNAPSHOT = auto()
    DELTA = auto()
    SUPPLEMENT = auto()


def is_delta_file() -> pl.Expr:
    return pl.col("kind") == FileKind.DELTA


def is_active_stock_file() -> pl.Expr:
    """Match the active snapshots and deltas."""
    return (pl.col("status") == FileStatus.TAKEN) & (pl.col("kind") != FileKind.SUPPLEMENT)


def is_valid_file() -> pl.Expr:
    """Match the files that were parsed and have not been rolled back."""
    return pl.col("status").is_in([FileStatus.TAKEN.value, FileStatus.SUPERSEDED.value])


@dataclass
class FeedFile:
    """A received file, or one member of a received zip. Fields are in FILES_SCHEMA order."""

    file_id: int
    arrival_id: int  # shared by the members of a zip
    path: str
    sha256: str | None
    archive_sha256: str | None  # of the file as received: for a member, its zip
    modified_at: datetime
    received_at: datetime
    stem: str  # `path` without extensions and timestamps
    archive_stem: str  # of the file as received: for a member, its zip
    filename_timestamp: datetime | None
    feed: str | None = None
    status: str = FileStatus.TAKEN
    detail: str | None = None
    rows: int = 0
    sold_rows: int = 0
    dealers: list[str] = field(default_factory=list)  # named in the file; excludes defaults
    is_expired: bool = False  # superseded by `feeds.expire_days`, not by another file
    # Each of these is a JSON array of headers, or None if the file has not been parsed.
    headers: str | None = None
    required_headers: str | None = None  # mapped, and not an optional key of JSON or XML records
    unmapped_headers: str | None = None  # excludes confidential columns
    dated_at: datetime | None = None  # lateness and expiry count from this; see file_age.py
    unterminated_row: int | None = None  # the last row, if delimited text has no final terminator
    warnings: str | None = None  # names the parts that were not read, or a failed reparse
    kind: str = FileKind.SNAPSHOT
    columns: list[str] = field(
        default_factory=list
    )  # of `stock_listings`, that it has a source for
    # Those of `dealer_id` and `stock_no` that only inference, or a header added since, supplies.
    inferred_ids: list[str] = field(default_factory=list)
    is_sparse: bool = False  # a record can omit a column, as in JSON and XML


FILES_SCHEMA = pl.Schema(
    {
        "file_id": INTEGER,
        "arrival_id": INTEGER,
        "path": TEXT,
        "sha256": TEXT,
        "archive_sha256": TEXT,
        "modified_at": TIME,
        "received_at": TIME,
        "stem": TEXT,
        "archive_stem": TEXT,
        "filename_timestamp": TIME,
        "feed": TEXT,
        "status": TEXT,
        "detail": TEXT,
        "rows": INTEGER,
        "sold_rows": INTEGER,
        "dealers": pl.List(TEXT),
        "is_expired": FLAG,
        "headers": TEXT,
        "required_headers": TEXT,
        "unmapped_headers": TEXT,
        "dated_at": TIME,
        "unterminated_row": INTEGER,
        "warnings": TEXT,
        "kind": TEXT,
        "columns": pl.List(TEXT),
        "inferred_ids": pl.List(TEXT),
        "is_sparse": FLAG,
    }
)
_FILE_STRUCT = pa.struct(FILES_SCHEMA.to_arrow())


def to_frame(files: Iterable[FeedFile]) -> pl.DataFrame:
    """Convert `files` to a frame with FILES_SCHEMA."""
    # Polars converts Python lists and datetimes several times slower than pyarrow does.
    records = pa.array(list(map(vars, files)), _FILE_STRUCT)
    return pl.DataFrame(pa.RecordBatch.from_struct_array(records))


def from_frame(files: pl.DataFrame) -> list[FeedFile]:
    """Convert the frame `files`, which has FILES_SCHEMA, to FeedFile objects."""
    return [FeedFile(*row) for row in files.iter_rows()]


def is_later(file: FeedFile, other: FeedFile) -> bool:
    """Return whether `file` is later than `other`.

    For one path, the order of arrival decides. Otherwise filename timestamps do and, if they are
    equal or either is missing, modification times, of which a future one counts as the arrival.
    """
    arrived_later = (file.arrival_id, file.file_id) > (other.arrival_id, other.file_id)
    if file.path == other.path:
        return arrived_later
    timestamp, other_timestamp = file.filename_timestamp, other.filename_timestamp
    if timestamp and other_timestamp and timestamp != other_timestamp:
        return timestamp > other_timestamp
    first, second = (other, file) if arrived_later else (file, other)
    if first.received_at > second.received_at + _MAX_CLOCK_CORRECTION:
        return arrived_later  # the system clock was ahead, so the times of `first` are wrong
    modified_at, other_modified_at = (min(f.modified_at, f.received_at) for f in (file, other))
    return arrived_later if modified_at == other_modified_at else modified_at > other_modified_at


def sort_oldest_first(files: Iterable[FeedFile]) -> list[FeedFile]:
    """Sort `files` in the order that `is_later` defines."""

    def compare_files(file: FeedFile, other: FeedFile) -> int:
        return 1 if is_later(file, other) else -1

    return sorted(files, key=cmp_to_key(compare_files))


def upsert_files(files: pl.DataFrame, changed_files: pl.DataFrame) -> pl.DataFrame:
    """Return `files`, which are in order of `file_id`, with `changed_files` replaced or added."""
    if changed_files.is_empty():
        return files
    # Old files rarely change, and there are ever more of them, so do not sort them again.
    index = int((files["file_id"] < changed_files["file_id"].min()).sum())
    recent_files = pl.concat([files.slice(index), changed_files]).unique("file_id", keep="last")
    return files.head(index).vstack(recent_files.sort("file_id"))
