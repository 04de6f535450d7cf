"""The times at which an operator released held listings or retained keys."""

import math
import time
from datetime import UTC, datetime
from enum import StrEnum, auto

import sqlalchemy as sa

from stock_pipeline.storage.state.database import StateDatabase
from stock_pipeline.storage.state.schema import hold_releases


class ReleaseKind(StrEnum):
    HOLDS = auto()  # also clears the audit's warnings
    RETAINED_KEYS = auto()


def record_release(
    state: StateDatabase,
    provider: str,
    dealer_id: str | None,
    kind: ReleaseKind = ReleaseKind.HOLDS,
) -> None:
    """Release what is currently held for `dealer_id` or, if that is None, for all of `provider`."""
    row = {"provider": provider, "dealer_id": dealer_id, "kind": kind, "released_at": time.time()}
    with state.begin_transaction() as connection:
        connection.execute(hold_releases.insert(), row)


def get_release_times(
    state: StateDatabase, provider: str, kind: ReleaseKind, until: float = math.inf
) -> dict[str | None, datetime]:
    """Return each dealer's last release up to `until`. The key None is the whole provider."""
    columns = hold_releases.c
    query = (
        sa.select(columns.dealer_id, sa.func.max(columns.released_at))
        .where(columns.provider == provider, columns.kind == kind, columns.released_at <= until)
        .group_by(columns.dealer_id)
    )
    with state.connect() as connection:
        return {
            dealer_id: datetime.fromtimestamp(released_at, UTC)
            for dealer_id, released_at in connection.execute(query)
        }
