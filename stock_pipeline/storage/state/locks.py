"""Inter-process locks. Each is released when its process dies, so none can become stale."""

import hashlib
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import override

import sqlalchemy as sa
from filelock import FileLock, Timeout

from stock_pipeline.backoff import compute_backoff_seconds
from stock_pipeline.errors import StorageError
from stock_pipeline.storage.file_names import to_file_name

_MIN_POLL_SECONDS, _MAX_POLL_SECONDS = 0.001, 0.05  # most locks are held for milliseconds


class Locks(ABC):
    @contextmanager
    def hold_lock(
        self, *names: str, on_wait: Callable[[], object] = lambda: None
    ) -> Iterator[None]:
        """Hold any one of `names`. If none is free, call `on_wait` and wait without a timeout."""
        failure_count = 0
        while (acquired := next(filter(self.try_acquire, names), None)) is None:
            if (failure_count := failure_count + 1) == 1:
                on_wait()
            time.sleep(compute_backoff_seconds(failure_count, _MIN_POLL_SECONDS, _MAX_POLL_SECONDS))
        try:
            yield
        finally:
            self.release_lock(acquired)

    def is_held(self, name: str) -> bool:
        if is_free := self.try_acquire(name):
            self.release_lock(name)
        return not is_free

    def verify_locks(self) -> None:  # noqa: B027
        """Raise StorageError if the acquired locks have been lost."""

    def delete_lock(self, name: str) -> None:  # noqa: B027
        """Delete the storage of the lock `name`, which no process will acquire again."""

    def close(self) -> None:  # noqa: B027
        """Release the connection that holds the locks, if there is one."""

    @abstractmethod
    def try_acquire(self, name: str) -> bool: ...

    @abstractmethod
    def release_lock(self, name: str) -> None: ...


class FileLocks(Locks):
    """Locks for the processes of one machine."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._acquired: dict[str, FileLock] = {}

    @override
    def delete_lock(self, name: str) -> None:
        self._get_path(name).unlink(missing_ok=True)

    @override
    def try_acquire(self, name: str) -> bool:
        lock = FileLock(self._get_path(name), thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return False
        self._acquired[name] = lock
        return True

    @override
    def release_lock(self, name: str) -> None:
        self._acquired.pop(name).release()

    def _get_path(self, name: str) -> Path:
        return self._directory / f"{to_file_name(name)}.lock"


class AdvisoryLocks(Locks):
    """PostgreSQL session locks. The session never reconnects, so a lost lock is always detected."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._session: sa.Connection | None = None
        self._acquired: set[str] = set()  # advisory locks are re-entrant, and these must not be
        self._mutex = threading.RLock()

    @override
    def verify_locks(self) -> None:
        self._execute_query("SELECT true")

    @override
    def close(self) -> None:
        if self._session:
            self._session.invalidate()

    @override
    def try_acquire(self, name: str) -> bool:
        query = f"SELECT pg_try_advisory_lock({to_advisory_key(name)})"
        with self._mutex:
            if name in self._acquired or not self._execute_query(query):
                return False
            self._acquired.add(name)
            return True

    @override
    def release_lock(self, name: str) -> None:
        with self._mutex, suppress(StorageError):
            self._acquired.discard(name)
            self._execute_query(f"SELECT pg_advisory_unlock({to_advisory_key(name)})")

    def _execute_query(self, query: str) -> bool:
        with self._mutex:
            try:
                if self._session is None:
                    self._session = self._engine.connect().execution_options(
                        isolation_level="AUTOCOMMIT"
                    )
                    # With default keepalives, an unreachable machine keeps its locks for 2 hours.
                    self._session.exec_driver_sql(
                        "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10"
                    )
                return bool(self._session.exec_driver_sql(query).scalar())
            except sa.exc.SQLAlchemyError:
                raise StorageError(
                    "The PostgreSQL connection that held this run's locks was lost. No data is "
                    "lost. Check state.url and the server, then run again."
                ) from None


def to_advisory_key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"stock {name}".encode()).digest()[:7])
