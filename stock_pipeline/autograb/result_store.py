"""Storing one run's results, so that neither a renewal nor an outage loses a vehicle key."""

import time

from stock_pipeline.autograb.budget import CallBudget
from stock_pipeline.autograb.failure_log import FailureLog, LookupFailure
from stock_pipeline.autograb.leases import release_leases
from stock_pipeline.autograb.lookup_plan import LookupPlan
from stock_pipeline.autograb.models import CachedResponse, Lookup, ResultBatch
from stock_pipeline.autograb.outage import OutageDetector
from stock_pipeline.autograb.quota import QuotaTracker
from stock_pipeline.autograb.response_cache import (
    delete_responses,
    reset_expiry,
    upsert_responses,
)
from stock_pipeline.resolution.responses import parse_response
from stock_pipeline.settings.models import Settings
from stock_pipeline.storage.state.database import StateDatabase

_OUTAGE_DETAIL = "not found during an outage"


class ResultStore:
    def __init__(
        self,
        state: StateDatabase,
        settings: Settings,
        provider: str,
        plan: LookupPlan,
        lookups: list[Lookup],
    ) -> None:
        """Load the limits that earlier runs stored, and the failures of `lookups`."""
        self._state = state
        self._settings = settings.autograb
        self._provider = provider
        self._plan = plan
        self._budget = CallBudget(settings)
        self._failure_log = FailureLog(settings)
        self._is_found: dict[Lookup, bool] = {}  # except renewals
        self._keyless_renewals: list[CachedResponse] = []
        with state.connect() as connection:
            self.failures = self._failure_log.select_failures(connection, lookups)
            self.resume_at = self._failure_log.select_resume_time(connection)
            self.quota = QuotaTracker(connection, settings)
            found_times = self._failure_log.select_found_times(connection)
        self.outage = OutageDetector(self._settings, self.failures, found_times)

    def save_batch(self, batch: ResultBatch) -> None:
        """Store the results in `batch`, release its leases and update the counters atomically."""
        keyless = {item.lookup: item for item in batch.responses if self._is_keyless_renewal(item)}
        self._keyless_renewals += keyless.values()
        responses = [response for response in batch.responses if response.lookup not in keyless]
        lookups = [response.lookup for response in batch.responses]
        self._is_found |= {
            lookup: lookup not in batch.not_found_lookups
            for lookup in lookups
            if lookup not in self._plan.has_key_by_renewal
        }
        found_times = {
            response.kind: response.fetched_at
            for response in batch.responses
            if response.lookup not in batch.not_found_lookups
        }
        self.outage.found_times |= found_times
        with self._state.begin_transaction() as connection:
            upsert_responses(connection, responses)
            self._failure_log.record_found_times(connection, found_times)
            reset_expiry(connection, keyless)
            previous = self._failure_log.select_failures(connection, batch.failures)
            failures = {
                lookup: self._failure_log.build_failure(previous.get(lookup), detail)
                for lookup, detail in batch.failures.items()
            }
            self._failure_log.record_failures(connection, failures)
            self._failure_log.delete_failures(connection, lookups)
            release_leases(connection, batch.finished_lookups)
            self._budget.record_usage(connection, self._provider, batch.request_counts)
            self._budget.refund_calls(connection, batch.refund_count)

    def finish_run(self, resume_at: float) -> int:
        """Apply the decisions that need every response. Return how many an outage affects."""
        discarded = self.outage.select_discarded(self._is_found)
        in_outage = discarded | self.outage.deferred_lookups if discarded else discarded
        confirmed = [
            item for item in self._keyless_renewals if self._plan.has_final_key(item.lookup)
        ]
        with self._state.begin_transaction() as connection:
            upsert_responses(connection, confirmed)  # their follow-up lookups found a key
            delete_responses(connection, discarded)
            failures = {lookup: self._build_outage_failure(lookup) for lookup in in_outage}
            self._failure_log.record_failures(connection, failures)
            if resume_at > time.time():
                self._failure_log.record_resume_time(connection, resume_at)
            self.quota.save_quotas(connection)
        if discarded or self._keyless_renewals:
            self._plan.reload_responses()
        return len(in_outage)

    def _build_outage_failure(self, lookup: Lookup) -> LookupFailure:
        failure = self._failure_log.build_failure(self.failures.get(lookup), _OUTAGE_DETAIL)
        return failure._replace(outage_at=failure.outage_at or time.time())

    def _is_keyless_renewal(self, response: CachedResponse) -> bool:
        """Return whether `response` has no key, and would replace one that leads to a key."""
        if not self._plan.has_key_by_renewal.get(response.lookup):
            return False
        key_path = self._settings.key_path.split(".")
        return not parse_response(response.kind, response.status, response.body, key_path).key
