"""The cache of Autograb's responses, which all providers share."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import polars as pl
import sqlalchemy as sa

from stock_pipeline.autograb.lookup_filter import (
    execute_for_lookups,
    match_lookups,
    select_for_lookups,
)
from stock_pipeline.autograb.models import CachedResponse, Lookup
from stock_pipeline.schemas.declarations import INTEGER, TEXT
from stock_pipeline.storage.state.database import StateDatabase
from stock_pipeline.storage.state.schema import autograb_responses
from stock_pipeline.storage.state.upsert import upsert_rows

_SCHEMA = pl.Schema(
    {"kind": TEXT, "code": TEXT, "status": INTEGER, "body": TEXT, "fetched_at": pl.Float64()}
)
_SELECT = autograb_responses.select().where(match_lookups(autograb_responses))
_UPDATE = autograb_responses.update().where(match_lookups(autograb_responses))
_DELETE = autograb_responses.delete().where(match_lookups(autograb_responses))


class ResponseCache:
    def __init__(self, state: StateDatabase) -> None:
        self._state = state

    def iterate_rows(self, lookups: Iterable[Lookup]) -> Iterator[Sequence[Any]]:
        """Yield the fields of CachedResponse for each of `lookups` that is cached."""
        with self._state.connect() as connection:
            yield from select_for_lookups(connection, _SELECT, lookups)

    def read_responses(self, lookups: Iterable[Lookup]) -> pl.DataFrame:
        return _to_frame(self.iterate_rows(lookups))

    def read_all_responses(self) -> pl.DataFrame:
        with self._state.connect() as connection:
            return _to_frame(connection.execute(autograb_responses.select()))

    def delete_responses(self, lookups: Iterable[Lookup]) -> int:
        """Delete the cached responses to `lookups`, and return how many there were."""
        with self._state.begin_transaction() as connection:
            return delete_responses(connection, lookups)


def select_responses(connection: sa.Connection, lookups: Iterable[Lookup]) -> list[CachedResponse]:
    return list(map(CachedResponse._make, select_for_lookups(connection, _SELECT, lookups)))


def upsert_responses(connection: sa.Connection, responses: Sequence[CachedResponse]) -> None:
    upsert_rows(connection, autograb_responses, [response._asdict() for response in responses])


def delete_responses(connection: sa.Connection, lookups: Iterable[Lookup]) -> int:
    return execute_for_lookups(connection, _DELETE, lookups)


def reset_expiry(connection: sa.Connection, lookups: Iterable[Lookup]) -> None:
    execute_for_lookups(connection, _UPDATE, lookups, fetched_at=time.time())


def _to_frame(rows: Iterable[Sequence[object]]) -> pl.DataFrame:
    return pl.DataFrame(list(zip(*rows, strict=True)) or None, _SCHEMA, orient="col")
