"""The monthly quotas that Autograb's response headers state, for each kind of lookup."""

import asyncio
import time

import sqlalchemy as sa

from stock_pipeline.autograb.models import BILLABLE_OUTCOMES, ApiResponse, Quota
from stock_pipeline.settings.models import Settings
from stock_pipeline.storage.state.schema import autograb_quotas, autograb_usage
from stock_pipeline.storage.state.upsert import upsert_rows

_POLL_SECONDS = 0.02
_SELECT_QUOTAS = autograb_quotas.select().filter_by(request_digest=sa.bindparam("digest"))
_COUNT_BILLABLE_REQUESTS = sa.select(sa.func.sum(autograb_usage.c.calls)).where(
    autograb_usage.c.day >= sa.bindparam("month"), autograb_usage.c.outcome.in_(BILLABLE_OUTCOMES)
)


class QuotaTracker:
    """Uses Autograb's own monthly total or, without that header, the home's billable requests."""

    def __init__(self, connection: sa.Connection, settings: Settings) -> None:
        self._month = settings.get_today().replace(day=1)
        self._digest = settings.autograb.compute_request_digest()
        self._quotas: dict[str, Quota] = {}
        self._updated_kinds = set[str]()
        self._recheck_kinds = set[str]()  # may send one request, to detect a raised quota
        self._in_flight_count = 0
        recheck_before = time.time() - 3_600 * settings.autograb.quota_recheck_hours
        for row in connection.execute(_SELECT_QUOTAS, {"digest": self._digest}).all():
            is_reset = row.month != self._month and row.request_total is not None
            total = 0 if is_reset else row.request_total
            self._quotas[row.kind] = Quota(row.base_quota, row.max_quota, total)
            if row.recorded_at < recheck_before:
                self._recheck_kinds.add(row.kind)
        self._billable_count = (
            connection.scalar(_COUNT_BILLABLE_REQUESTS, {"month": self._month}) or 0
        )

    async def acquire_request(self, kind: str) -> bool:
        """Return whether a request may start. If so, pass its response to `record_response`."""
        while self._get_remaining_count(kind) <= self._in_flight_count:
            if self._in_flight_count:
                await asyncio.sleep(_POLL_SECONDS)
            elif kind in self._recheck_kinds:
                break
            else:
                return False
        self._recheck_kinds.discard(kind)
        self._in_flight_count += 1
        return True

    def record_response(self, kind: str, response: ApiResponse) -> None:
        self._in_flight_count -= 1
        self._billable_count += response.outcome.is_billable
        if (quota := response.quota) is None:
            return
        if kind in self._updated_kinds and quota.request_total is not None:
            # Concurrent responses arrive in any order.
            total = max(quota.request_total, self._quotas[kind].request_total or 0)
            quota = quota._replace(request_total=total)
        self._quotas[kind] = quota
        self._updated_kinds.add(kind)

    def save_quotas(self, connection: sa.Connection) -> None:
        shared = {"request_digest": self._digest, "month": self._month, "recorded_at": time.time()}
        rows = [
            {"kind": kind, **self._quotas[kind]._asdict(), **shared} for kind in self._updated_kinds
        ]
        upsert_rows(connection, autograb_quotas, rows)

    def get_base_usage(self) -> tuple[int, int] | None:
        """Return the request total and the base quota of the kind that is nearest to its quota."""
        usages = [
            (self._get_request_total(quota), quota.base_quota)
            for quota in self._quotas.values()
            if quota.base_quota
        ]
        return max(usages, key=lambda usage: usage[0] / usage[1], default=None)

    def _get_request_total(self, quota: Quota) -> int:
        return self._billable_count if quota.request_total is None else quota.request_total

    def _get_remaining_count(self, kind: str) -> float:
        if (quota := self._quotas.get(kind)) and quota.max_quota:
            return quota.max_quota - self._get_request_total(quota)
        return float("inf")
