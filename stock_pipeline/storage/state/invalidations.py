"""A counter per provider, for changes that an inbox listing does not show."""

import sqlalchemy as sa

from stock_pipeline.storage.state.database import StateDatabase
from stock_pipeline.storage.state.schema import provider_invalidations
from stock_pipeline.storage.state.upsert import increment_counter

_COUNT = provider_invalidations.c.invalidation_count


def mark_stale(state: StateDatabase, provider: str) -> None:
    """Make `provider` stale until its next publication."""
    with state.begin_transaction() as connection:
        increment_counter(connection, _COUNT, 1, provider=provider)


def count_invalidations(state: StateDatabase, provider: str) -> int:
    with state.connect() as connection:
        return connection.scalar(sa.select(_COUNT).filter_by(provider=provider)) or 0
