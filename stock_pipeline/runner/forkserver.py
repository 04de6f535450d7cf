"""The fork server, which imports Dagster for the workers while the command plans its runs."""

import atexit
import multiprocessing
import multiprocessing.forkserver
import os
import signal

# Never use plain `fork`: the child hangs if its parent has used Polars.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["stock_pipeline.runner.preload"])


def start_forkserver() -> None:
    multiprocessing.forkserver.ensure_running()
    atexit.register(_stop_forkserver)


def _stop_forkserver() -> None:
    # With no runs, it is still importing at exit, and would keep the command's stdout open.
    if pid := multiprocessing.forkserver._forkserver._forkserver_pid:  # type: ignore[attr-defined]
        os.kill(pid, signal.SIGTERM)
