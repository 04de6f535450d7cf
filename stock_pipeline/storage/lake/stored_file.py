"""An immutable Parquet file in the lake, which is verified on every read."""

import io
import json
import zlib
from dataclasses import dataclass
from functools import lru_cache
from itertools import batched
from typing import NamedTuple, Self

import polars as pl

from stock_pipeline.errors import StorageError
from stock_pipeline.schemas.frames import build_null_column, find_null_columns
from stock_pipeline.storage.lake.object_store import ObjectStore

_BYTES_PER_BATCH = 4_000_000
_NULL_COLUMNS_KEY = "null_columns"  # in the Parquet metadata: a JSON array of names


class DamagedObjectError(StorageError):
    """A committed object is missing, empty or corrupt."""

    def __init__(self, lake_url: str, key: str, problem: str) -> None:
        super().__init__(
            f"The lake file {lake_url}/{key} {problem}. "
            "Run stock-pipeline doctor to see whether it is rebuilt or needs a backup."
        )
        self.key = key
        self.problem = problem


class Checksum(NamedTuple):
    size: int
    crc32: int

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(len(data), zlib.crc32(data))


@dataclass(frozen=True)
class StoredFile:
    store: ObjectStore
    key: str
    checksum: Checksum | None = None  # None if format version 1 wrote the file

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    def read_bytes(self) -> bytes:
        """Return the content, or raise DamagedObjectError."""
        if (data := self.store.read_object(self.key)) is None:
            raise DamagedObjectError(self.store.url, self.key, "is missing")
        if not (Checksum.from_bytes(data) == self.checksum if self.checksum else _is_parquet(data)):
            raise DamagedObjectError(self.store.url, self.key, "is corrupt")
        return data

    def verify_size(self) -> None:
        """Raise DamagedObjectError if the file is missing or truncated, without reading it."""
        if (size := self.store.get_size(self.key)) is None:
            raise DamagedObjectError(self.store.url, self.key, "is missing")
        if not size or (self.checksum and size != self.checksum.size):
            raise DamagedObjectError(self.store.url, self.key, "is corrupt")

    def scan_parquet(self) -> pl.LazyFrame:
        return pl.scan_parquet(self.read_bytes())

    def read_compact_frame(self) -> pl.DataFrame:
        return decode_compact_frame(self.read_bytes())


def decode_compact_frame(data: bytes) -> pl.DataFrame:
    """Return the Parquet `data` in one chunk, with a literal in place of each all-null column.

    This takes longer for a small file, and far less memory for a large one that is then joined.
    """
    scan = pl.scan_parquet(data)
    schema = scan.collect_schema()
    null_names = json.loads(pl.read_parquet_metadata(data).get(_NULL_COLUMNS_KEY, "[]"))
    names = [name for name in schema if name not in null_names]
    # Merging a column's chunks copies it, so decode a few columns at a time.
    batch_size = max(1, len(names) * _BYTES_PER_BATCH // len(data))
    columns = [
        column
        for batch in batched(names, batch_size, strict=False)
        for column in scan.select(batch).collect().rechunk()
    ]
    nulls = (build_null_column(name, schema[name]) for name in null_names)
    return pl.DataFrame(columns).with_columns(nulls)[schema.names()]


def encode_parquet(frame: pl.DataFrame) -> bytes:
    null_names = sorted(find_null_columns(frame)) if frame.height else []
    metadata, buffer = {_NULL_COLUMNS_KEY: json.dumps(null_names)}, io.BytesIO()
    frame.write_parquet(buffer, compression="lz4", statistics=False, metadata=metadata)
    return buffer.getvalue()


class SharedFile(StoredFile):
    """A file that is verified on every read, and decoded once per process."""

    def read_frame(self) -> pl.DataFrame:
        return _decode_parquet(self.read_bytes())


@lru_cache(maxsize=8)
def _decode_parquet(data: bytes) -> pl.DataFrame:
    return pl.read_parquet(data)


def _is_parquet(data: bytes) -> bool:
    try:
        pl.read_parquet(data)
    except pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError:
        return False
    return True
