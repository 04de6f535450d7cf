"""The pool of workers for the command line. It does not import Dagster, so it starts quickly."""

import multiprocessing.connection
import os
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Self

from stock_pipeline.runner.forkserver import CONTEXT
from stock_pipeline.runner.messages import ProgressUpdate, RunError, RunSummary, WorkRequest
from stock_pipeline.scheduling.run_spec import RunSpec

# A step that takes longer is probably waiting for a service or a lock. If it is computing
# instead, the cost of starting one more worker is small beside it.
_SLOW_STEP_SECONDS = 1.0


class WorkerPool:
    """Starts workers on demand. Unlike ProcessPoolExecutor, it survives the death of a worker."""

    def __init__(self, home: Path, max_workers: int) -> None:
        self._home = home
        self._max_workers = max_workers
        self._cpu_count = os.process_cpu_count() or 1
        self._idle: list[Connection] = []
        self._busy: dict[Connection, WorkRequest] = {}
        self._step_start_times: dict[Connection, float] = {}

    def __enter__(self) -> Self:
        self._previous_handler = signal.signal(signal.SIGTERM, _terminate_workers)
        return self

    def __exit__(self, *_: object) -> None:
        for pipe in (*self._idle, *self._busy):
            pipe.close()
        for process in CONTEXT.active_children():
            process.join()
        signal.signal(signal.SIGTERM, self._previous_handler)

    def execute_runs(
        self,
        specs: Iterable[RunSpec],
        report_progress: Callable[[RunSpec, ProgressUpdate], object] = lambda *_: None,
    ) -> Iterator[RunSummary]:
        """Execute `specs` concurrently, and yield their summaries in order of completion."""
        waiting = deque(WorkRequest(spec) for spec in specs)
        run_count = len(waiting)
        while waiting or self._busy:
            while waiting and (self._idle or self._needs_new_worker()):
                pipe = self._idle.pop() if self._idle else self._start_worker(run_count)
                self._busy[pipe] = waiting.popleft()
                self._step_start_times[pipe] = time.monotonic()
                pipe.send(self._busy[pipe])
            timeout = _SLOW_STEP_SECONDS / 4 if waiting else None
            ready = multiprocessing.connection.wait(self._busy, timeout)
            for pipe in [pipe for pipe in self._busy if pipe in ready]:
                spec, summarize_only = self._busy[pipe]
                try:
                    message = pipe.recv()
                except EOFError, ConnectionError:
                    del self._busy[pipe]
                    if summarize_only:
                        yield RunSummary(spec, [RunError("A worker process failed to start.")])
                    else:
                        waiting.appendleft(WorkRequest(spec, summarize_only=True))
                    continue
                if isinstance(message, ProgressUpdate):
                    if message.is_step_name:
                        self._step_start_times[pipe] = time.monotonic()
                    report_progress(spec, message)
                else:
                    del self._busy[pipe]
                    self._idle.append(pipe)
                    yield message

    def _needs_new_worker(self) -> bool:
        step_seconds = [time.monotonic() - self._step_start_times[pipe] for pipe in self._busy]
        limit = compute_worker_limit(step_seconds, self._cpu_count, self._max_workers)
        return len(self._busy) < limit

    def _start_worker(self, run_count: int) -> Connection:
        has_spare_cores = min(run_count, self._max_workers) <= self._cpu_count
        parent_pipe, child_pipe = CONTEXT.Pipe()
        CONTEXT.Process(target=_run_worker, args=(child_pipe, self._home, has_spare_cores)).start()
        child_pipe.close()
        return parent_pipe


def compute_worker_limit(step_seconds: Iterable[float], cpu_count: int, max_workers: int) -> int:
    """Return how many workers keep `cpu_count` cores busy, given each current step's duration.

    That is one per core, one to cover short waits, and one for each slow step.
    """
    slow_step_count = sum(seconds >= _SLOW_STEP_SECONDS for seconds in step_seconds)
    return min(cpu_count + 1 + slow_step_count, max_workers)


def _terminate_workers(signal_number: int, _: object) -> None:
    """Forward SIGTERM and exit through the pool, which waits while workers store responses."""
    for process in CONTEXT.active_children():
        process.terminate()
    sys.exit(128 + signal_number)


def _run_worker(pipe: Connection, home: Path, has_spare_cores: bool) -> None:
    import polars as pl

    from stock_pipeline.runner.worker import serve_requests

    if not has_spare_cores:  # Polars' threads would only contend with the other workers
        os.environ.setdefault("POLARS_MAX_THREADS", "1")
        pl.Config.reload_env_vars()
    serve_requests(pipe, home)
