"""The limit on concurrent requests over all runs, which is divided into one share per run slot."""

import math
import resource
from contextlib import ExitStack
from typing import Self

from stock_pipeline.settings.models import Settings
from stock_pipeline.storage.state.locks import Locks

_WAITER_LOCK_NAME = "requests-waiter"


class RequestShares:
    """One run's shares. Each is a lock that allows `autograb.max_in_flight` concurrent requests.

    A run without a share holds the waiter lock, which makes each run with several return one.
    """

    def __init__(self, locks: Locks, settings: Settings) -> None:
        self._locks = locks
        self._share_size = settings.autograb.max_in_flight
        self._names = [f"requests-{index}" for index in range(settings.limits.max_concurrent_runs)]
        is_capped = "max_in_flight" in settings.autograb.model_fields_set
        self._max_share_count = 1 if is_capped else max(1, _get_socket_limit() // self._share_size)
        self._held_names: list[str] = []
        self._waiter_lock = ExitStack()
        self._usable_count = 0  # the other held shares are released once their requests end

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._waiter_lock.close()
        self._release_shares(0)

    @property
    def max_in_flight(self) -> int:
        return self._usable_count * self._share_size

    def rebalance_shares(self, requested_count: int, in_flight_count: int) -> None:
        """Move `max_in_flight` towards `requested_count`, and keep `in_flight_count` covered."""
        target_count = max(1, min(self._count_shares(requested_count), self._max_share_count))
        if target_count > 1 and self._locks.is_held(_WAITER_LOCK_NAME):
            target_count = max(1, min(target_count, len(self._held_names) - 1))
        for name in self._names:
            is_needed = len(self._held_names) < target_count and name not in self._held_names
            if is_needed and self._locks.try_acquire(name):
                self._held_names.append(name)
        self._usable_count = min(target_count, len(self._held_names))
        self._release_shares(max(self._usable_count, self._count_shares(in_flight_count)))
        if self._held_names:
            self._waiter_lock.close()
        elif self._locks.try_acquire(_WAITER_LOCK_NAME):
            self._waiter_lock.callback(self._locks.release_lock, _WAITER_LOCK_NAME)

    def _count_shares(self, request_count: int) -> int:
        return math.ceil(request_count / self._share_size)

    def _release_shares(self, retained_count: int) -> None:
        while len(self._held_names) > retained_count:
            self._locks.release_lock(self._held_names.pop())


def _get_socket_limit() -> int:
    """Return half of the process's limit on file descriptors."""
    soft_limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return 2**31 if soft_limit == resource.RLIM_INFINITY else soft_limit // 2
