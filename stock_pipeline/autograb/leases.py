"""Lookup leases, which stop concurrent runs from requesting the same vehicle."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import sqlalchemy as sa

from stock_pipeline.autograb.budget import CallBudget
from stock_pipeline.autograb.failure_log import FailureLog
from stock_pipeline.autograb.lookup_filter import (
    execute_for_lookups,
    match_lookups,
    select_for_lookups,
)
from stock_pipeline.autograb.models import CachedResponse, Lookup
from stock_pipeline.autograb.response_cache import select_responses
from stock_pipeline.settings.models import Settings
from stock_pipeline.storage.state.database import StateDatabase
from stock_pipeline.storage.state.schema import lookup_leases

_INSERT_LEASES = lookup_leases.insert()
_SELECT_LEASES = lookup_leases.select().where(match_lookups(lookup_leases))
_DELETE_LEASES = lookup_leases.delete().where(match_lookups(lookup_leases))
_DELETE_PROVIDER_LEASES = lookup_leases.delete().filter_by(provider=sa.bindparam("owner"))


class ClaimResult(NamedTuple):
    acquired: list[Lookup]
    cached: list[CachedResponse]  # stored by another run since the plan was made
    contended: list[Lookup]  # leased by another run
    is_over_budget: bool
    backoff_detail: str | None  # the last failure of a lookup that was skipped for its backoff


class LookupLeases:
    """One provider's leases. Each lease also reserves one call from the budget."""

    def __init__(self, state: StateDatabase, settings: Settings, provider: str) -> None:
        self._state = state
        self._settings = settings.autograb
        self._budget = CallBudget(settings)
        self._failure_log = FailureLog(settings)
        self._provider = provider

    @contextmanager
    def open_session(self) -> Iterator[None]:
        """Hold the lock that makes this provider's leases valid. A killed run's leases expire."""
        with self._state.locks.hold_lock(_get_lock_name(self._provider)):
            self._release_all_leases()
            try:
                yield
            finally:
                self._release_all_leases()

    def claim_lookups(self, lookups: Sequence[Lookup]) -> ClaimResult:
        """Lease those of `lookups` that are not cached, leased or in backoff, within the budget."""
        keep_days = min(self._settings.keep_days_with_key, self._settings.keep_days_without_key)
        fresh_since = time.time() - 86_400 * keep_days
        with self._state.begin_transaction() as connection:
            responses = select_responses(connection, lookups)
            cached = [response for response in responses if response.fetched_at > fresh_since]
            cached_lookups = {response.lookup for response in cached}
            failures = self._failure_log.select_failures(connection, lookups)
            backoff_details = {
                lookup: failure.detail
                for lookup, failure in failures.items()
                if failure.retry_at > time.time()
            }
            skipped = cached_lookups | backoff_details.keys()
            uncached = [lookup for lookup in lookups if lookup not in skipped]
            leased = self._select_leased(connection, uncached)
            available = [lookup for lookup in uncached if lookup not in leased]
            acquired = available[: self._budget.reserve_calls(connection, len(available))]
            if acquired:
                rows = [lookup._asdict() | {"provider": self._provider} for lookup in acquired]
                connection.execute(_INSERT_LEASES, rows)
        contended = [lookup for lookup in uncached if lookup in leased]
        backoff_detail = next(iter(backoff_details.values()), None)
        return ClaimResult(
            acquired, cached, contended, len(acquired) < len(available), backoff_detail
        )

    def reserve_retry(self) -> bool:
        """Reserve one more call for a leased lookup, and return whether the budget allowed it."""
        with self._state.begin_transaction() as connection:
            return self._budget.reserve_calls(connection, 1) == 1

    def _select_leased(self, connection: sa.Connection, lookups: Sequence[Lookup]) -> set[Lookup]:
        """Return those of `lookups` that have a valid lease, and delete the expired leases."""
        rows = select_for_lookups(connection, _SELECT_LEASES, lookups)
        owners = {Lookup(kind, code): owner for kind, code, owner in rows}
        dead_owners = {
            owner
            for owner in set(owners.values()) - {self._provider}
            if not self._state.locks.is_held(_get_lock_name(owner))
        }
        for owner in dead_owners:
            connection.execute(_DELETE_PROVIDER_LEASES, {"owner": owner})
        return {lookup for lookup, owner in owners.items() if owner not in dead_owners}

    def _release_all_leases(self) -> None:
        with self._state.begin_transaction() as connection:
            connection.execute(_DELETE_PROVIDER_LEASES, {"owner": self._provider})


def release_leases(connection: sa.Connection, lookups: Sequence[Lookup]) -> None:
    execute_for_lookups(connection, _DELETE_LEASES, lookups)


def _get_lock_name(provider: str) -> str:
    return f"lookups-{provider}"
