"""The concurrency limits and the step timeout, for runs from the queue and from the CLI alike."""

import faulthandler
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO, override

import dagster as dg

from stock_pipeline.alerts.health import HEALTH_SCOPE
from stock_pipeline.dagster_internals.definitions import PARTITION_NAME_TAG
from stock_pipeline.defs.failures import raise_as_failure
from stock_pipeline.defs.health_events import HEALTH_ASSET_KEY
from stock_pipeline.scheduling.run_spec import JobName
from stock_pipeline.schemas.published_tables import STOCK_DAILY
from stock_pipeline.settings.models import Settings
from stock_pipeline.storage.state.database import StateDatabase
from stock_pipeline.storage.state.run_leases import hold_run_lease


class _ForwardingHandler(logging.Handler):
    def __init__(self, target: logging.Logger) -> None:
        super().__init__()
        self._target = target

    @override
    def emit(self, record: logging.LogRecord) -> None:
        self._target.log(record.levelno, record.getMessage())


@dataclass(frozen=True)
class RunGuard:
    timeout_seconds: float
    trace_file: TextIO

    @contextmanager
    def guard_step(self, context: dg.AssetExecutionContext) -> Iterator[None]:
        """Restart the timeout, forward the package's logs to `context`, and convert errors."""
        self.restart_timeout()
        logger, handler = logging.getLogger("stock_pipeline"), _ForwardingHandler(context.log)
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        try:
            with raise_as_failure():
                yield
        finally:
            logger.removeHandler(handler)

    def restart_timeout(self) -> None:
        """Exit the process unless this is called again within `timeout_seconds`."""
        # Dagster has no step timeout, and a signal or a timer thread cannot stop native code.
        faulthandler.dump_traceback_later(self.timeout_seconds, file=self.trace_file, exit=True)


@contextmanager
def guard_run(
    run: dg.DagsterRun, settings: Settings, state: StateDatabase, log: Callable[[str], object]
) -> Iterator[RunGuard]:
    """Hold the lease, the data lock and a concurrency slot of `run`, waiting for each."""
    slots = [f"slot-{index}" for index in range(settings.limits.max_concurrent_runs)]
    trace_path = get_trace_path(settings, run.run_id)
    trace_path.parent.mkdir(parents=True, exist_ok=True)
    with (
        hold_run_lease(state, run.run_id),
        _open_trace_file(trace_path) as trace_file,
        # Take the data lock first, so that a run that waits for it does not occupy a slot.
        state.locks.hold_lock(
            f"data-{get_lock_scope(run)}",
            on_wait=lambda: log("Waiting for another run of the same data"),
        ),
        state.locks.hold_lock(*slots, on_wait=lambda: log("Waiting for a free slot")),
    ):
        guard = RunGuard(settings.limits.op_timeout_seconds, trace_file)
        guard.restart_timeout()
        try:
            yield guard
        finally:
            faulthandler.cancel_dump_traceback_later()


def get_lock_scope(run: dg.DagsterRun) -> str:
    """Return the data that `run` writes: a provider, or a name with `/`, which no provider has."""
    selection = run.asset_selection or ()
    if run.job_name == JobName.RECORD_HISTORY or dg.AssetKey(STOCK_DAILY.name) in selection:
        return "/history"
    if run.job_name == JobName.REFRESH_HEALTH or selection == {HEALTH_ASSET_KEY}:
        return HEALTH_SCOPE
    return run.tags.get(PARTITION_NAME_TAG, "/reference")


def get_trace_path(settings: Settings, run_id: str) -> Path:
    """Return the file that receives the stack trace if a step of `run_id` times out."""
    return settings.data_directory / "traces" / run_id


@contextmanager
def _open_trace_file(path: Path) -> Iterator[TextIO]:
    """Yield a new file at `path`, which remains only if the process dies."""
    try:
        with path.open("w") as file:
            yield file
    finally:
        path.unlink(missing_ok=True)
