"""The operations on Autograb that the steps use."""

import polars as pl

from stock_pipeline.autograb.budget import select_usage
from stock_pipeline.autograb.leases import LookupLeases
from stock_pipeline.autograb.lookup_plan import LookupPlan
from stock_pipeline.autograb.models import Lookup, LookupStats, PendingCause, StopReason
from stock_pipeline.autograb.quota import QuotaTracker
from stock_pipeline.autograb.redaction import redact_migrated_responses
from stock_pipeline.autograb.request_shares import RequestShares
from stock_pipeline.autograb.response_cache import ResponseCache
from stock_pipeline.autograb.result_store import ResultStore
from stock_pipeline.settings.models import Settings
from stock_pipeline.storage.state.database import StateDatabase


class AutograbService:
    def __init__(self, state: StateDatabase, settings: Settings) -> None:
        self._state = state
        self._settings = settings

    def plan_lookups(self, initial_lookups: pl.DataFrame) -> LookupPlan:
        """Return the plan for `initial_lookups`, from the cache alone."""
        kinds, codes = initial_lookups["kind"].to_list(), initial_lookups["code"].to_list()
        lookups = list(map(Lookup, kinds, codes, strict=True))
        return LookupPlan(ResponseCache(self._state), self._settings.autograb, lookups)

    def execute_plan(self, provider: str, plan: LookupPlan, timeout_seconds: float) -> LookupStats:
        """Make the billed requests that `plan` lacks, for `provider`, within `timeout_seconds`."""
        if not self._settings.autograb.api_key:
            message = "autograb.api_key is not set. Set STOCK_AUTOGRAB__API_KEY."
            return LookupStats(stop_reason=StopReason(PendingCause.NO_API_KEY, message))
        redact_migrated_responses(self._state, self._settings.autograb)
        if not any(pending := plan.get_pending_lookups()):
            return LookupStats()
        from stock_pipeline.autograb.executor import LookupExecutor  # slow to import

        leases = LookupLeases(self._state, self._settings, provider)
        lookups = [*pending.uncached, *pending.expired]
        store = ResultStore(self._state, self._settings, provider, plan, lookups)
        shares = RequestShares(self._state.locks, self._settings)
        executor = LookupExecutor(self._settings.autograb, leases, shares, store, plan, pending)
        return executor.execute_lookups(timeout_seconds)

    def read_usage(self, provider: str) -> pl.DataFrame:
        with self._state.connect() as connection:
            return select_usage(connection, provider, self._settings.autograb.cost_per_call)

    def read_quota_usage(self) -> tuple[int, int] | None:
        """Return this month's request total and base quota, if Autograb has stated a quota."""
        with self._state.connect() as connection:
            return QuotaTracker(connection, self._settings).get_base_usage()
