"""What earlier runs stored about failed lookups, rate limits and the last found vehicles."""

import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import sqlalchemy as sa

from stock_pipeline.autograb.lookup_filter import (
    execute_for_lookups,
    match_lookups,
    select_for_lookups,
)
from stock_pipeline.autograb.models import Lookup
from stock_pipeline.settings.models import Settings
from stock_pipeline.storage.state.database import StateDatabase
from stock_pipeline.storage.state.schema import (
    autograb_found_times,
    autograb_rate_limits,
    lookup_failures,
)
from stock_pipeline.storage.state.upsert import upsert_rows


class LookupFailure(NamedTuple):
    failure_count: int  # consecutive runs
    retry_at: float
    detail: str
    outage_at: float | None  # when an outage first discarded its not-found response


_DIGEST = sa.bindparam("digest", type_=sa.Text)
_SELECT_FAILURES = (
    sa.select(*lookup_failures.c["kind", "code", *LookupFailure._fields])
    .filter_by(request_digest=_DIGEST)
    .where(match_lookups(lookup_failures))
)
_DELETE_FAILURES = lookup_failures.delete().where(match_lookups(lookup_failures))
_SELECT_RESUME_TIME = sa.select(autograb_rate_limits.c.resume_at).filter_by(request_digest=_DIGEST)
_SELECT_FOUND_TIMES = sa.select(*autograb_found_times.c["kind", "found_at"]).filter_by(
    request_digest=_DIGEST
)


class FailureLog:
    """Each method runs in the caller's transaction, and sees only the current API key and URL."""

    def __init__(self, settings: Settings) -> None:
        self._limits = settings.limits
        self._digest = settings.autograb.compute_request_digest()

    def select_failures(
        self, connection: sa.Connection, lookups: Iterable[Lookup]
    ) -> dict[Lookup, LookupFailure]:
        rows = select_for_lookups(connection, _SELECT_FAILURES, lookups, digest=self._digest)
        return {Lookup(kind, code): LookupFailure(*values) for kind, code, *values in rows}

    def record_failures(
        self, connection: sa.Connection, failures: Mapping[Lookup, LookupFailure]
    ) -> None:
        rows = [
            {**lookup._asdict(), **failure._asdict(), "request_digest": self._digest}
            for lookup, failure in failures.items()
        ]
        upsert_rows(connection, lookup_failures, rows)

    def build_failure(self, previous: LookupFailure | None, detail: str) -> LookupFailure:
        """Return the failure that follows `previous`, with a doubled backoff."""
        failure_count = previous.failure_count + 1 if previous else 1
        retry_at = time.time() + self._limits.compute_retry_seconds(failure_count)
        return LookupFailure(failure_count, retry_at, detail, previous and previous.outage_at)

    def delete_failures(self, connection: sa.Connection, lookups: Iterable[Lookup]) -> None:
        execute_for_lookups(connection, _DELETE_FAILURES, lookups)

    def select_resume_time(self, connection: sa.Connection) -> float:
        return connection.scalar(_SELECT_RESUME_TIME, {"digest": self._digest}) or 0.0

    def record_resume_time(self, connection: sa.Connection, resume_at: float) -> None:
        row = {"request_digest": self._digest, "resume_at": resume_at}
        upsert_rows(connection, autograb_rate_limits, [row])

    def select_found_times(self, connection: sa.Connection) -> dict[str, float]:
        """Return, by kind, when a request of any provider last found a vehicle."""
        rows = connection.execute(_SELECT_FOUND_TIMES, {"digest": self._digest})
        return {row.kind: row.found_at for row in rows}

    def record_found_times(self, connection: sa.Connection, times: Mapping[str, float]) -> None:
        rows = [
            {"kind": kind, "request_digest": self._digest, "found_at": found_at}
            for kind, found_at in times.items()
        ]
        upsert_rows(connection, autograb_found_times, rows)


def reset_backoff(state: StateDatabase) -> None:
    """Let the next run request every failed lookup."""
    with state.begin_transaction() as connection:
        connection.execute(lookup_failures.update().values(retry_at=0))
        connection.execute(autograb_rate_limits.delete())
