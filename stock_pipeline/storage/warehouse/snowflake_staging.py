"""The transient table through which one sync loads its rows and keys into Snowflake.

One table stages every target's rows, so that the statement count does not multiply.
"""

import hashlib
import re
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from stock_pipeline.errors import StorageError
from stock_pipeline.publishing.change_log import REPLICATION_KEYS
from stock_pipeline.schemas.declarations import TEXT, Table
from stock_pipeline.schemas.published_tables import PUBLISHED_TABLES, STAGING_TARGET_COLUMN
from stock_pipeline.storage.snowflake_connection import quote_identifier
from stock_pipeline.storage.warehouse.replication import TableLoad
from stock_pipeline.storage.warehouse.snowflake_schema import (
    OWNERSHIP_COMMENT,
    SchemaObjects,
    format_columns,
)

_ROWS_PER_FILE = 1_000_000
_VERSION_1_NAME = re.compile(r"LOAD_[0-9A-F]{12}_\d")


class StagingTable(NamedTuple):
    name: str
    targets: set[str]  # those that have rows

    def format_select(self, target: str, column_names: Sequence[str]) -> str:
        return (
            f"SELECT {', '.join(map(quote_identifier, column_names))} "
            f"FROM {quote_identifier(self.name)} "
            f"WHERE {quote_identifier(STAGING_TARGET_COLUMN)} = '{target}'"
        )


def get_keys_target(table: Table) -> str:
    """Return the target of the keys to delete from `table`. That of its rows is its name."""
    return f"{table.name} keys"


def stage_loads(
    cursor: Any,
    provider: str,
    loads: Sequence[TableLoad],
    additional_schema: Mapping[str, pl.DataType],
) -> StagingTable:
    """Copy the rows and keys of `loads` into a new table, and verify its row count."""
    schema = pl.Schema(
        {
            STAGING_TARGET_COLUMN: TEXT,
            **{name: dtype for table in PUBLISHED_TABLES for name, dtype in table.schema.items()},
            **additional_schema,
        }
    )
    # The name is unique, so that a run that has lost its locks cannot replace another's rows.
    name = _get_name_prefix(provider) + uuid.uuid4().hex[:12].upper()
    table, stage = quote_identifier(name), f"@%{name}"
    cursor.execute(
        f"CREATE TRANSIENT TABLE {table} ({format_columns(schema)}) COMMENT = '{OWNERSHIP_COMMENT}'"
    )
    targets, row_count = set[str](), 0
    with tempfile.TemporaryDirectory() as directory:
        for index, rows in enumerate(_iter_staging_files(loads, schema)):
            rows.write_parquet(path := Path(directory, f"{index}.parquet"), compression="snappy")
            cursor.execute(f"PUT 'file://{path}' {stage} AUTO_COMPRESS = FALSE OVERWRITE = TRUE")
            path.unlink()
            targets.update(rows[STAGING_TARGET_COLUMN].unique())
            row_count += rows.height
    if row_count:
        cursor.execute(
            f"COPY INTO {table} FROM {stage} "
            "FILE_FORMAT = (TYPE = PARQUET USE_LOGICAL_TYPE = TRUE) "
            "MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE PURGE = TRUE"
        )
        if (loaded_count := _read_loaded_count(cursor)) != row_count:
            raise StorageError(
                f"Snowflake loaded {loaded_count:,} of {row_count:,} rows into {table}, so nothing "
                "was synced. Run again."
            )
    return StagingTable(name, targets)


def drop_staging_table(cursor: Any, name: str) -> None:
    cursor.execute(f"DROP TABLE IF EXISTS {quote_identifier(name)}")


def find_abandoned_tables(objects: SchemaObjects, provider: str) -> list[str]:
    """Return the staging tables that failed syncs of `provider`, or of version 1, have left."""
    return [
        name
        for name, comment in objects.comments.items()
        if comment == OWNERSHIP_COMMENT
        and (name.startswith(_get_name_prefix(provider)) or _VERSION_1_NAME.fullmatch(name))
    ]


def _get_name_prefix(provider: str) -> str:
    return f"LOAD_{hashlib.sha256(provider.encode()).hexdigest()[:12].upper()}_"


def _read_loaded_count(cursor: Any) -> int:
    """Return the total of a COPY's result, which has only `status` if it found no file."""
    names = [column.name.lower() for column in cursor.description]
    results = (dict(zip(names, row, strict=True)) for row in cursor.fetchall())
    return sum(int(result.get("rows_loaded") or 0) for result in results)


def _iter_staging_files(loads: Sequence[TableLoad], schema: pl.Schema) -> Iterator[pl.DataFrame]:
    def iter_frames() -> Iterator[pl.DataFrame]:
        for table, frames, keys, _ in loads:
            if keys is not None:
                target = pl.lit(get_keys_target(table)).alias(STAGING_TARGET_COLUMN)
                yield keys.to_frame(REPLICATION_KEYS[table]).with_columns(target)
            for rows in frames:
                yield rows.with_columns(pl.lit(table.name).alias(STAGING_TARGET_COLUMN))

    batch = schema.to_frame()
    for rows in iter_frames():
        batch = pl.concat([batch, rows], how="diagonal")
        if batch.height >= _ROWS_PER_FILE:
            yield batch
            batch = schema.to_frame()
    if batch.height:
        yield batch
