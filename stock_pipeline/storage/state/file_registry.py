"""The registry of every file received from a provider."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import batched
from typing import Any, NamedTuple

import polars as pl
import sqlalchemy as sa

from stock_pipeline.schemas.declarations import INTEGER, TEXT, TIME
from stock_pipeline.storage.state.database import StateDatabase
from stock_pipeline.storage.state.schema import provider_invalidations, received_files

type _Row = sa.Row[*tuple[Any, ...]]

_PATHS_PER_QUERY = 10_000  # below the parameter limits of SQLite and PostgreSQL


class ReceivedFile(NamedTuple):
    path: str
    version: str
    sha256: str | None  # None if the file could not be read
    size: int
    modified_at: float
    received_at: float
    read_error: str | None
    archive_key: str | None = None


_COLUMNS = {
    "arrival_id": INTEGER,
    "path": TEXT,
    "version": TEXT,
    "sha256": TEXT,
    "size": INTEGER,
    "modified_at": pl.Float64(),
    "received_at": pl.Float64(),
    "read_error": TEXT,
    "archive_key": TEXT,
}


class FileRegistry:
    def __init__(self, state: StateDatabase, provider: str) -> None:
        self._state = state
        self._provider = provider
        self._is_provider = received_files.c.provider == provider

    def get_latest_by_path(self, paths: Iterable[str]) -> dict[str, _Row]:
        """Return the last `arrival_id`, `version`, `sha256` and `modified_at` of known `paths`."""
        rows = self._select_by_paths(paths, "arrival_id", "version", "sha256", "modified_at")
        return {row[0]: row for row in rows}

    def get_versions_by_path(self, paths: Iterable[str]) -> dict[str, str]:
        """Return the last `version` of known `paths`, which is all that a sensor tick needs."""
        return dict(map(tuple, self._select_by_paths(paths, "version")))

    def get_last_arrival_id(self) -> int:
        query = sa.select(sa.func.max(received_files.c.arrival_id)).where(self._is_provider)
        with self._state.connect() as connection:
            return connection.scalar(query) or 0

    def read_files(self, after_arrival_id: int = 0) -> pl.DataFrame:
        arrival_id = received_files.c.arrival_id
        query = sa.select(*received_files.c[tuple(_COLUMNS)]).where(
            self._is_provider, arrival_id > after_arrival_id
        )
        with self._state.connect() as connection:
            return to_registry_frame([*map(tuple, connection.execute(query.order_by(arrival_id)))])

    def read_last_archived(self, max_arrival_id: int) -> pl.DataFrame:
        """Return the last archived file up to `max_arrival_id`, as a frame of zero or one row."""
        arrival_id = received_files.c.arrival_id
        query = sa.select(*received_files.c[tuple(_COLUMNS)]).where(
            self._is_provider, received_files.c.sha256.is_not(None), arrival_id <= max_arrival_id
        )
        with self._state.connect() as connection:
            rows = connection.execute(query.order_by(arrival_id.desc()).limit(1))
            return to_registry_frame([tuple(row) for row in rows])

    def record_files(self, files: Sequence[ReceivedFile], new_versions: Mapping[int, str]) -> None:
        """Register `files`, and set `new_versions` by arrival id for unchanged content."""
        rows = [
            file._asdict() | {"arrival_id": arrival_id}
            for arrival_id, file in enumerate(files, self.get_last_arrival_id() + 1)
        ]
        with self._state.begin_transaction() as connection:
            self._insert_rows(connection, rows)
            if new_versions:
                update = received_files.update().where(
                    self._is_provider, received_files.c.arrival_id == sa.bindparam("id")
                )
                connection.execute(
                    update, [{"id": key, "version": value} for key, value in new_versions.items()]
                )

    def replace_files(self, raw_files: pl.DataFrame) -> None:
        """Replace the registry with `raw_files`. They have no versions, so each is read again."""
        timestamps = pl.col("modified_at", "received_at").dt.epoch("us") / 1e6
        rows = raw_files.with_columns(timestamps, version=pl.lit("")).select(*_COLUMNS)
        with self._state.begin_transaction() as connection:
            connection.execute(received_files.delete().where(self._is_provider))
            self._insert_rows(connection, rows.to_dicts())

    def _insert_rows(self, connection: sa.Connection, rows: list[dict[str, Any]]) -> None:
        if rows:
            provider = {"provider": self._provider}
            connection.execute(received_files.insert(), [row | provider for row in rows])

    def _select_by_paths(self, paths: Iterable[str], *columns: str) -> list[_Row]:
        """Return the path and `columns` of the last delivery of each of `paths`."""
        is_selected = received_files.c.path.in_(sa.bindparam("paths", expanding=True))
        last_ids = (
            sa.select(sa.func.max(received_files.c.arrival_id))
            .where(self._is_provider, is_selected)
            .group_by(received_files.c.path)
        )
        query = sa.select(*received_files.c[("path", *columns)]).where(
            self._is_provider, received_files.c.arrival_id.in_(last_ids.correlate(None))
        )
        with self._state.connect() as connection:
            return [
                row
                for batch in batched(paths, _PATHS_PER_QUERY, strict=False)
                for row in connection.execute(query, {"paths": batch})
            ]


def to_registry_frame(rows: Sequence[tuple[object, ...]]) -> pl.DataFrame:
    """Convert `rows`, each an arrival id followed by the fields of a ReceivedFile."""
    timestamps = pl.col("modified_at", "received_at")
    return pl.DataFrame(rows, _COLUMNS, orient="row").with_columns(
        (timestamps * 1e6).round().cast(INTEGER).cast(TIME)
    )


def list_known_providers(state: StateDatabase) -> list[str]:
    """Return every provider that has sent a file or has been marked stale."""
    query = sa.union(
        sa.select(received_files.c.provider), sa.select(provider_invalidations.c.provider)
    )
    with state.connect() as connection:
        return list(connection.scalars(query))
