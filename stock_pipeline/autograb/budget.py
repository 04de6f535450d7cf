"""The daily call budget, which all runs share, and each provider's usage."""

from collections import Counter

import polars as pl
import sqlalchemy as sa

from stock_pipeline.autograb.models import BILLABLE_OUTCOMES, Outcome
from stock_pipeline.schemas.published_tables import AUTOGRAB_USAGE
from stock_pipeline.settings.models import Settings
from stock_pipeline.storage.state.schema import autograb_usage, daily_call_counts
from stock_pipeline.storage.state.upsert import increment_counter

_CALL_COUNT = daily_call_counts.c.call_count
_SELECT_CALL_COUNT = sa.select(_CALL_COUNT).filter_by(day=sa.bindparam("day"))
_SELECT_USAGE = autograb_usage.select().filter_by(provider=sa.bindparam("provider"))
_USAGE_SCHEMA = {column.name: AUTOGRAB_USAGE.schema[column.name] for column in autograb_usage.c}


class CallBudget:
    """Each method runs in the caller's transaction, on today's counters."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def reserve_calls(self, connection: sa.Connection, requested_count: int) -> int:
        """Reserve up to `requested_count` calls, and return how many the budget allowed."""
        remaining_count = self._settings.autograb.max_calls_per_day - self._count_calls(connection)
        reserved_count = max(0, min(requested_count, remaining_count))
        if reserved_count:
            day = self._settings.get_today()
            increment_counter(connection, _CALL_COUNT, reserved_count, day=day)
        return reserved_count

    def refund_calls(self, connection: sa.Connection, refund_count: int) -> None:
        if refund_count:
            # After midnight, the refund can exceed what the new day has reserved.
            amount = min(refund_count, self._count_calls(connection))
            increment_counter(connection, _CALL_COUNT, -amount, day=self._settings.get_today())

    def record_usage(
        self, connection: sa.Connection, provider: str, request_counts: Counter[Outcome]
    ) -> None:
        key = {"provider": provider, "day": self._settings.get_today()}
        for outcome, count in request_counts.items():
            increment_counter(connection, autograb_usage.c.calls, count, outcome=outcome, **key)

    def _count_calls(self, connection: sa.Connection) -> int:
        return connection.scalar(_SELECT_CALL_COUNT, {"day": self._settings.get_today()}) or 0


def select_usage(connection: sa.Connection, provider: str, cost_per_call: float) -> pl.DataFrame:
    """Return the `autograb_usage` rows of `provider` by day, priced at `cost_per_call`."""
    result = connection.execute(_SELECT_USAGE, {"provider": provider})
    rows = pl.DataFrame(sorted(map(tuple, result)), _USAGE_SCHEMA, orient="row")
    billable = pl.col("outcome").is_in(BILLABLE_OUTCOMES)
    cost = pl.col("calls") * billable * float(cost_per_call)
    priced = rows.with_columns(billable=billable, cost=cost.round(2))
    return AUTOGRAB_USAGE.conform_frame(priced)
