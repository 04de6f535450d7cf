"""The deliveries that an operator has rolled back."""

import time

import polars as pl
import sqlalchemy as sa

from stock_pipeline.schemas.declarations import INTEGER, TEXT
from stock_pipeline.storage.state.database import StateDatabase
from stock_pipeline.storage.state.schema import file_rollbacks

# The digest stops a rollback from matching another file after a restore has reused its arrival id.
ROLLBACK_KEY = {"arrival_id": INTEGER, "path": TEXT, "sha256": TEXT}


def record_rollbacks(state: StateDatabase, provider: str, files: pl.DataFrame) -> None:
    """Record that `files`, which have the columns of ROLLBACK_KEY, are rolled back."""
    values = {"provider": provider, "rolled_back_at": time.time()}
    rows = [row | values for row in files.select(*ROLLBACK_KEY).to_dicts()]
    with state.begin_transaction() as connection:
        connection.execute(file_rollbacks.insert(), rows)


def read_rollbacks(state: StateDatabase, provider: str) -> pl.DataFrame:
    query = sa.select(*file_rollbacks.c[tuple(ROLLBACK_KEY)]).filter_by(provider=provider)
    with state.connect() as connection:
        rows = [tuple(row) for row in connection.execute(query)]
    return pl.DataFrame(rows, ROLLBACK_KEY, orient="row")
