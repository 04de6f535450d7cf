"""The listings or vehicles that files have in common."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import polars as pl

from stock_pipeline.feeds.files import FeedFile

# Returns frames with the rows of the files to compare.
type RowLoader = Callable[[], Iterable[pl.DataFrame]]


class FileKeys(NamedTuple):
    """The hashes of a file's keys that occur in another file, and the count of all its keys."""

    shared: frozenset[int]
    total_count: int


_NO_SHARED_KEYS = FileKeys(frozenset(), 0)


class FileOverlaps:
    """Compares files by the non-null values of `key`. Most runs need no rows, so it is lazy."""

    def __init__(self, load_rows: RowLoader, key: pl.Expr) -> None:
        self._load_rows = load_rows
        self._key = key

    def get_keys(self, file: FeedFile) -> FileKeys:
        """Return the keys of `file`. `total_count` is 0 if it shares none."""
        return self._keys_by_file_id.get(file.file_id, _NO_SHARED_KEYS)

    @cached_property
    def _keys_by_file_id(self) -> dict[int, FileKeys]:
        shared_keys = (
            pl.concat(rows.select("file_id", key=self._key) for rows in self._load_rows())
            .drop_nulls()
            .select("file_id", pl.col("key").hash())
            .unique()
            .with_columns(total_count=pl.len().over("file_id"))
            .filter(pl.col("key").is_duplicated())
            .group_by("file_id")
            .agg("key", pl.first("total_count"))
        )
        return {
            file_id: FileKeys(frozenset(keys), total_count)
            for file_id, keys, total_count in shared_keys.iter_rows()
        }
