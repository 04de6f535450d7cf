"""Loading the old system's keys into the response cache."""

import json
import time
from enum import auto

import polars as pl
import sqlalchemy as sa

from stock_pipeline.resolution.responses import IMPORTED_STATUS
from stock_pipeline.schemas.declarations import TEXT
from stock_pipeline.schemas.enums import LiteralEnum, LookupKind
from stock_pipeline.storage.state.database import StateDatabase
from stock_pipeline.storage.state.schema import autograb_responses

# A transaction excludes every other writer, so keep each one short for concurrent runs.
_ROWS_PER_TRANSACTION = 50_000
# One JSON parameter is several times faster than a parameter per value.
_PAIRS_BY_DIALECT = {
    "sqlite": "json_each(:pairs)",
    "postgresql": "json_each_text(CAST(:pairs AS json))",
}


class ImportOutcome(LiteralEnum):
    IMPORTED = auto()
    ALREADY_CACHED = auto()
    CONFLICTING = auto()
    INVALID = auto()


def import_keys(state: StateDatabase, export: pl.DataFrame) -> pl.DataFrame:
    """Cache the keys of `export`, from `read_key_export`, and return it with each row's `outcome`.

    An existing cache entry is never changed. A row conflicts if another row or an earlier import
    has another key for its VIN or agvi.
    """
    key, rows = pl.col("vehicle_key"), export
    for kind in LookupKind:
        rows = rows.join(
            _read_cache_entries(state, kind), on=kind.value, how="left", maintain_order="left"
        )
    has_code = {kind: pl.col(kind.value).is_not_null() for kind in LookupKind}
    is_new = {kind: has_code[kind] & pl.col(f"{kind}_entry").is_null() for kind in LookupKind}
    is_conflicting = pl.any_horizontal(
        has_code[kind]
        & (
            (key.min().over(kind.value) != key.max().over(kind.value))
            | (pl.col(f"{kind}_entry").replace("", None) != key)
        )
        for kind in LookupKind
    )
    rows = rows.with_columns(
        outcome=pl.when(key.is_null() | ~pl.any_horizontal(has_code.values()))
        .then(ImportOutcome.INVALID.lit)
        .when(is_conflicting)
        .then(ImportOutcome.CONFLICTING.lit)
        .when(pl.any_horizontal(is_new.values()))
        .then(ImportOutcome.IMPORTED.lit)
        .otherwise(ImportOutcome.ALREADY_CACHED.lit)
    )
    for kind in LookupKind:
        new_rows = rows.filter(is_new[kind], outcome=ImportOutcome.IMPORTED)
        _insert_keys(state, kind, new_rows.select(kind.value, key).unique().sort(kind.value))
    return rows.select(*export.columns, "outcome")


def _read_cache_entries(state: StateDatabase, kind: LookupKind) -> pl.DataFrame:
    """Return each cached code of `kind`, with its imported key, or "" for a real response."""
    columns = autograb_responses.c
    entry = sa.case((columns.status == IMPORTED_STATUS, columns.body), else_="")
    schema = {kind.value: TEXT, f"{kind}_entry": TEXT}
    with state.connect() as connection:
        result = connection.execute(sa.select(columns.code, entry).filter_by(kind=kind.value))
        return pl.DataFrame(list(map(tuple, result)), schema, orient="row")


def _insert_keys(state: StateDatabase, kind: LookupKind, pairs: pl.DataFrame) -> None:
    """Insert each code and key in `pairs`, unless a run has cached a response meanwhile."""
    constants = {"kind": kind.value, "status": IMPORTED_STATUS, "fetched_at": time.time()}
    for batch in pairs.iter_slices(_ROWS_PER_TRANSACTION):
        with state.begin_transaction() as connection:
            # SQLite needs the WHERE clause to parse ON CONFLICT after a SELECT.
            statement = sa.text(
                f"INSERT INTO {autograb_responses.name} (kind, code, status, body, fetched_at) "
                "SELECT :kind, key, :status, value, :fetched_at "
                f"FROM {_PAIRS_BY_DIALECT[connection.dialect.name]} "
                "WHERE true ON CONFLICT DO NOTHING"
            )
            connection.execute(statement, constants | {"pairs": json.dumps(dict(batch.rows()))})
