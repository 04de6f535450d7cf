"""One run's lookups: leased in batches, requested concurrently, and saved as they arrive."""

import asyncio
import contextlib
import logging
import random
import time
from collections import deque

from stock_pipeline.autograb.circuit_breaker import CircuitBreaker
from stock_pipeline.autograb.client import AutograbClient
from stock_pipeline.autograb.interrupts import defer_interrupts
from stock_pipeline.autograb.key_probe import KeyProbe
from stock_pipeline.autograb.leases import LookupLeases
from stock_pipeline.autograb.lookup_plan import LookupPlan, PendingLookups
from stock_pipeline.autograb.models import (
    CachedResponse,
    Lookup,
    LookupStats,
    PendingCause,
    StopReason,
)
from stock_pipeline.autograb.request_shares import RequestShares
from stock_pipeline.autograb.result_store import ResultStore
from stock_pipeline.autograb.retry import RetryingFetcher
from stock_pipeline.settings.resolution import AutograbSettings

logger = logging.getLogger(__name__)

_SAVE_INTERVAL_SECONDS = 0.5  # bounds the responses that a crash can lose
# For the leases and the request shares of other runs, with and without requests in flight.
_POLL_SECONDS = 0.1
_IDLE_POLL_SECONDS = 0.02
_PROGRESS_INTERVAL_SECONDS = 3.0
# As multiples of the concurrent requests: the leases per batch, and the queue length at which the
# next batch is leased. The remaining lookups must outlast a save and a claim.
_PREFETCH_FACTOR = 4
_REFILL_FACTOR = 2


class LookupExecutor:
    """Worker tasks only make requests. One dispatcher leases lookups and saves results.

    A lookup moves from `_backlog` to `_queue`, or first to `_contended` if another run has its
    lease. Database calls run in a thread, so that they do not delay the requests.
    """

    def __init__(
        self,
        settings: AutograbSettings,
        leases: LookupLeases,
        shares: RequestShares,
        store: ResultStore,
        plan: LookupPlan,
        pending: PendingLookups,
    ) -> None:
        self._settings = settings
        self._leases = leases
        self._shares = shares
        self._store = store
        self._plan = plan
        self._breaker = CircuitBreaker(settings)
        self._fetcher = RetryingFetcher(settings, leases, self._breaker, store.quota)
        self._is_key_path_verified = plan.has_key()
        self._probe = KeyProbe(settings.max_lookups_without_key, pending.expired)
        self._stats = LookupStats()
        uncached = [*pending.uncached]
        if len(uncached) > settings.max_lookups_without_key:
            random.shuffle(uncached)  # so that the probe does not sample one dealer alone
        # Request earlier failures last, so that they cannot open the circuit before the others.
        lookups = sorted([*uncached, *pending.expired], key=store.failures.__contains__)
        self._backlog = deque(store.outage.defer_lookups(lookups))
        self._backoff_detail: str | None = None
        self._received_signals: list[int] = []
        self._contended: list[Lookup] = []
        self._queue = deque[Lookup]()
        self._workers = set[asyncio.Task[None]]()
        self._worker_count = 0  # of those in `_workers` that have not returned
        self._outstanding_count = 0  # leased and not finished
        self._is_over_budget = False
        self._dispatch_needed = asyncio.Event()

    def execute_lookups(self, timeout_seconds: float) -> LookupStats:
        """Request the pending lookups, add the responses to the plan, and return in time."""
        rate_limiter = self._fetcher.rate_limiter
        if (pause_seconds := self._store.resume_at - time.time()) > 0:
            rate_limiter.pause_requests(pause_seconds)
        with (
            self._leases.open_session(),
            self._shares,
            defer_interrupts() as self._received_signals,
        ):
            asyncio.run(self._run_tasks(timeout_seconds))
            outage_count = self._store.finish_run(rate_limiter.resume_at)
        self._stats.stop_reason = self._explain_pending_lookups(outage_count)
        return self._stats

    async def _run_tasks(self, timeout_seconds: float) -> None:
        # Requests in flight are billed, so stop sending early enough to receive their responses.
        cutoff_seconds = max(
            timeout_seconds / 2, timeout_seconds - self._settings.request_timeout_seconds
        )
        asyncio.get_running_loop().call_later(
            cutoff_seconds,
            self._breaker.open_circuit,
            PendingCause.STEP_TIMEOUT,
            "The step was close to limits.op_timeout_seconds. The next run continues.",
        )
        deadline = time.monotonic() + timeout_seconds
        async with AutograbClient(self._settings) as client:
            try:
                await self._dispatch_lookups(client, deadline)
            finally:
                for worker in self._workers:
                    worker.cancel()
                await asyncio.gather(*self._workers, return_exceptions=True)
                self._fetcher.batch.refund_count += len(self._queue)
                await self._save_results()

    async def _consume_queue(self, client: AutograbClient) -> None:
        while self._queue and self._worker_count <= self._shares.max_in_flight:
            self._check_interrupt()
            await self._fetcher.fetch_lookup(client, self._queue.popleft())
            self._outstanding_count -= 1
            if not self._outstanding_count or (self._backlog and self._has_queue_capacity()):
                self._dispatch_needed.set()
        self._worker_count -= 1

    def _start_workers(self, client: AutograbClient) -> None:
        for worker in [worker for worker in self._workers if worker.done()]:
            self._workers.remove(worker)
            worker.result()  # raises the worker's exception
        while self._worker_count < min(self._outstanding_count, self._shares.max_in_flight):
            self._worker_count += 1
            self._workers.add(asyncio.create_task(self._consume_queue(client)))

    async def _dispatch_lookups(self, client: AutograbClient, deadline: float) -> None:
        logged_at = saved_at = time.monotonic()
        while (now := time.monotonic()) < deadline:
            self._check_interrupt()
            self._dispatch_needed.clear()
            # Saved responses can add follow-up lookups, and end the probe.
            needs_results = self._has_queue_capacity() or not self._probe.has_found_key
            if needs_results or now - saved_at > _SAVE_INTERVAL_SECONDS - _POLL_SECONDS:
                saved_at = now
                await self._save_results()
            await self._rebalance_shares()
            if self._shares.max_in_flight and not self._breaker.is_open:
                await self._claim_batch()
            self._start_workers(client)
            if self._outstanding_count:
                self._breaker.check_idle_timeout()
            elif self._fetcher.batch.finished_lookups:
                continue  # saving them may add follow-up lookups
            elif self._breaker.is_open or not (self._backlog or self._contended):
                return
            if now - logged_at > _PROGRESS_INTERVAL_SECONDS:
                logged_at = now
                self._log_progress()
            poll_seconds = _POLL_SECONDS if self._outstanding_count else _IDLE_POLL_SECONDS
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._dispatch_needed.wait(), poll_seconds)

    async def _rebalance_shares(self) -> None:
        """Borrow other runs' shares if the settings have found a key, until Autograb throttles."""
        is_throttled = self._fetcher.rate_limiter.resume_at > 0
        can_borrow = self._store.outage.found_times and self._plan.has_key() and not is_throttled
        requested_count = self._outstanding_count + len(self._backlog) if can_borrow else 1
        await asyncio.to_thread(self._shares.rebalance_shares, requested_count, self._worker_count)

    async def _claim_batch(self) -> None:
        if (batch_size := self._choose_batch_size()) <= 0:
            return
        self._backlog.extend(self._contended)
        batch = [self._backlog.popleft() for _ in range(min(batch_size, len(self._backlog)))]
        if not batch:
            return
        claim = await asyncio.to_thread(self._leases.claim_lookups, batch)
        if not self._outstanding_count:
            self._breaker.reset_idle_timeout()
        self._contended = claim.contended
        self._backoff_detail = claim.backoff_detail or self._backoff_detail
        self._is_over_budget |= claim.is_over_budget
        self._outstanding_count += len(claim.acquired)
        self._probe.record_started(claim.acquired)
        self._queue.extend(claim.acquired)
        await self._update_plan(claim.cached)
        if self._backlog and self._has_queue_capacity() and len(claim.contended) < len(batch):
            self._dispatch_needed.set()

    def _choose_batch_size(self) -> int:
        """Return how many lookups to lease now, or open the circuit if the probe has failed."""
        is_idle = not (self._outstanding_count or self._fetcher.batch.finished_lookups)
        if self._probe.is_exhausted and is_idle:
            if not self._backlog:
                return len(self._contended)
            self._breaker.open_circuit(
                PendingCause.NO_KEYS_FOUND,
                f"The first {self._probe.max_lookup_count:,} lookups found no key. Check "
                "autograb.key_path and autograb.agvi_path against your contract.",
            )
            return 0
        if not self._has_queue_capacity():
            return 0
        batch_size = _PREFETCH_FACTOR * self._shares.max_in_flight
        return self._probe.limit_batch_size(batch_size, self._outstanding_count)

    async def _save_results(self) -> None:
        if not (batch := self._fetcher.pop_batch()):
            return
        await asyncio.to_thread(self._store.save_batch, batch)
        self._stats.request_counts.update(batch.request_counts)
        self._stats.response_count += len(batch.responses)
        succeeded = {response.lookup for response in batch.responses}
        if self._is_key_path_verified and succeeded - batch.not_found_lookups:
            self._probe.has_found_key = True  # the settings work, although this vehicle has no key
        self._probe.record_failed(set(batch.finished_lookups) - succeeded)
        self._backlog.extend(self._store.outage.resume_lookups())
        await self._update_plan(batch.responses)

    async def _update_plan(self, responses: list[CachedResponse]) -> None:
        if responses:
            update = await asyncio.to_thread(self._plan.add_responses, responses)
            self._probe.has_found_key |= update.has_key
            self._backlog.extendleft(update.follow_up_lookups)

    def _check_interrupt(self) -> None:
        if self._received_signals:
            self._breaker.open_circuit(PendingCause.INTERRUPTED, "The run was interrupted.")

    def _has_queue_capacity(self) -> bool:
        return len(self._queue) <= _REFILL_FACTOR * self._shares.max_in_flight

    def _log_progress(self) -> None:
        remaining_count = len(self._backlog) + len(self._contended) + self._outstanding_count
        logger.info(f"{self._stats.response_count:,} lookups completed, {remaining_count:,} remain")

    def _explain_pending_lookups(self, outage_count: int) -> StopReason:
        """Return why a lookup can be pending, if `outage_count` lookups are in an outage."""
        if outage_count:
            return StopReason(
                PendingCause.OUTAGE,
                f"{outage_count:,} new lookups found no vehicle, which indicates an outage, so "
                "none was cached. Check autograb.base_url, autograb.agvi_path and the service.",
            )
        if self._breaker.stop_reason:
            return self._breaker.stop_reason
        if self._fetcher.is_over_quota:
            return StopReason(
                PendingCause.QUOTA_EXHAUSTED,
                "Autograb's Monthly-Max-Request-Quota is reached. Ask Autograb to raise it, or "
                "wait until next month.",
            )
        if self._is_over_budget or self._fetcher.is_over_budget:
            return StopReason(
                PendingCause.BUDGET_EXHAUSTED,
                f"Today's budget of autograb.max_calls_per_day={self._settings.max_calls_per_day:,}"
                " is exhausted. Raise it, or wait until tomorrow.",
            )
        if self._backoff_detail and not self._breaker.last_failure:
            return StopReason(
                PendingCause.BACKOFF,
                f"They are in backoff after an earlier failure ({self._backoff_detail}). "
                "To retry them now, run: stock-pipeline run",
            )
        return StopReason(
            PendingCause.ATTEMPTS_EXHAUSTED,
            f"Their requests failed ({self._breaker.last_failure}). Check autograb.base_url, "
            "autograb.api_key and the service.",
        )
