"""A SQLite engine for concurrent processes."""

import sqlite3
from pathlib import Path

import sqlalchemy as sa


def create_sqlite_engine(path: Path, **connect_options: object) -> sa.Engine:
    """Return an engine for the WAL-mode database at `path`."""

    def configure_connection(connection: sqlite3.Connection, _: object) -> None:
        # In WAL mode, a commit survives a process crash without an fsync of its own.
        connection.execute("PRAGMA synchronous = NORMAL")

    path.parent.mkdir(parents=True, exist_ok=True)
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path)),
        connect_args={"timeout": 120, **connect_options},
        hide_parameters=True,
        max_overflow=-1,
    )
    sa.event.listen(engine, "connect", configure_connection)
    return engine
