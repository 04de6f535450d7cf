"""A crash or an error at each write to the lake, the state database and the warehouse."""

import errno
import itertools
import multiprocessing
import os
import random
import shutil
import signal
import sqlite3
import time

import pytest
import sqlalchemy as sa
from fakesnow import FakeSnow
from snowflake.connector.cursor import SnowflakeCursor

from stock_pipeline.cli.output import ExitCode
from stock_pipeline.errors import StorageError
from stock_pipeline.storage.lake.object_store import ObjectStore
from stock_pipeline.storage.state.invalidations import mark_stale
from stock_pipeline_tests.support.backends import read_published_tables
from stock_pipeline_tests.support.harness import PipelineHarness, wait_until
from stock_pipeline_tests.support.instances import read_empty_databases
from stock_pipeline_tests.support.scenario import get_expected_tables, publish_first_delivery

FORKSERVER = multiprocessing.get_context("forkserver")
# The last of these imports what a run would import lazily, and freezes the garbage collector.
PRELOADED_MODULES = [__name__, "dagster_snowflake", "stock_pipeline.runner.preload"]
SNOWFLAKE_WRITES = (
    "CREATE",
    "PUT",
    "COPY",
    "BEGIN",
    "UPDATE",
    "DELETE",
    "INSERT",
    "COMMIT",
    "DROP",
)
MIN_WRITE_COUNT = 25  # a run with fewer means that the patches no longer intercept its writes
MIN_SNOWFLAKE_WRITE_COUNT = 18
DISK_FULL = "disk is full"

read_empty_databases()  # fill the cache in the fork server, so that each subprocess inherits it


def inject_fault(patch, owner, method_name, countdown, fault, is_write=lambda *_: True):
    """Patch `method_name` to call `fault` before the write at which `countdown` yields 0."""
    original_method = getattr(owner, method_name)

    def call_method(*args, **kwargs):
        if is_write(*args) and next(countdown) == 0:
            fault()
        return original_method(*args, **kwargs)

    patch.setattr(owner, method_name, call_method)


def inject_storage_faults(patch, write_index, lake_fault, state_fault):
    """Inject a fault at `write_index`, counting the lake's and the state's writes together."""
    countdown = itertools.count(write_index, -1)
    inject_fault(patch, ObjectStore, "_write_file", countdown, lake_fault)
    inject_fault(patch, sa.Connection, "commit", countdown, state_fault)


def kill_current_process():
    os.kill(os.getpid(), signal.SIGKILL)


def run_with_storage_crash(home, write_index):
    patch = pytest.MonkeyPatch()
    inject_storage_faults(patch, write_index, kill_current_process, kill_current_process)
    assert PipelineHarness(home).execute_provider_job().errors == []


def run_with_snowflake_crash(home, write_index):
    def is_write(_, statement, *__):
        return statement.startswith(SNOWFLAKE_WRITES)

    patch, countdown = pytest.MonkeyPatch(), itertools.count(write_index, -1)
    inject_fault(patch, SnowflakeCursor, "execute", countdown, kill_current_process, is_write)
    assert PipelineHarness(home).execute_provider_job().errors == []


def run_in_subprocess(target, pipeline, write_index):
    """Call `target` in a new process, and return whether it was killed instead of finishing."""
    FORKSERVER.set_forkserver_preload(PRELOADED_MODULES)
    process = FORKSERVER.Process(target=target, args=(pipeline.path, write_index))
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def copy_pipeline(pipeline, write_index):
    destination = pipeline.path.with_name(f"fault_{write_index}")
    return PipelineHarness(shutil.copytree(pipeline.path, destination))


def record_snowflake_sessions(patch):
    """Return a list that receives each session that the fakesnow server opens from now on."""
    sessions, open_session = [], FakeSnow.open_session

    def open_and_record_session(*args, **kwargs):
        sessions.append(session := open_session(*args, **kwargs))
        return session

    patch.setattr(FakeSnow, "open_session", open_and_record_session)
    return sessions


def kill_command_during_run(pipeline, delay_seconds):
    """Kill `run` at `delay_seconds` after its run starts. Return the ids of interrupted runs."""

    def list_traced_run_ids():
        # A run's trace file exists from its start until its end, and remains if it is killed.
        return {path.name for path in pipeline.path.glob(".stock/traces/*")}

    previous_run_ids = list_traced_run_ids()
    with pipeline.start_command("run") as command:
        wait_until(lambda: list_traced_run_ids() - previous_run_ids)
        time.sleep(delay_seconds)
        os.killpg(command.pid, signal.SIGKILL)
        command.communicate()  # the pipes close when the workers have exited too
    return list_traced_run_ids() - previous_run_ids


@pytest.mark.parametrize("first_index", [0, 1], ids=["even", "odd"])
def test_sigkill_before_each_write_publishes_atomically_and_recovers(
    pipeline, autograb, tmp_path, first_index
):
    initial_tables = publish_first_delivery(pipeline, autograb)
    expected_tables = get_expected_tables(tmp_path, autograb)
    for write_index in itertools.count(first_index, 2):
        crashed_pipeline = copy_pipeline(pipeline, write_index)
        if not run_in_subprocess(run_with_storage_crash, crashed_pipeline, write_index):
            break
        assert read_published_tables(crashed_pipeline) in (initial_tables, expected_tables)
        if crashed_pipeline.get_stale_status():
            crashed_pipeline.run_provider()
        assert read_published_tables(crashed_pipeline) == expected_tables
    assert write_index > MIN_WRITE_COUNT


def test_full_disk_fails_run_with_storage_error_and_loses_no_data(
    pipeline, autograb, tmp_path, monkeypatch
):
    def raise_lake_error():
        raise OSError(errno.ENOSPC, DISK_FULL)

    def raise_state_error():
        raise sa.exc.OperationalError("COMMIT", {}, sqlite3.OperationalError(DISK_FULL))

    initial_tables = publish_first_delivery(pipeline, autograb)
    expected_tables = get_expected_tables(tmp_path, autograb)
    for write_index in range(2, MIN_WRITE_COUNT, 3):
        failed_pipeline = copy_pipeline(pipeline, write_index)
        with monkeypatch.context() as patch:
            inject_storage_faults(patch, write_index, raise_lake_error, raise_state_error)
            (error,) = failed_pipeline.execute_provider_job().errors
        assert error.error_type == StorageError.__name__
        assert DISK_FULL in error.message
        assert read_published_tables(failed_pipeline) == initial_tables
        failed_pipeline.run_provider()
        assert read_published_tables(failed_pipeline) == expected_tables


def test_sigkill_at_random_times_in_run_publishes_atomically_and_recovers(
    pipeline, autograb, tmp_path
):
    initial_tables = publish_first_delivery(pipeline, autograb)
    expected_tables = get_expected_tables(tmp_path, autograb)
    rng, max_delay_seconds, interrupted_run_ids = random.Random(4), 1.0, set()
    for _ in range(10):
        run_ids = kill_command_during_run(pipeline, rng.uniform(0, max_delay_seconds))
        assert read_published_tables(pipeline) in (initial_tables, expected_tables)
        with pipeline.open_state() as state:
            mark_stale(state, "dms")  # the next command must start a run, even if this one ended
        interrupted_run_ids |= run_ids
        if len(interrupted_run_ids) == 3:
            break
        if not run_ids:
            max_delay_seconds /= 2

    assert pipeline.run_command("run").returncode == ExitCode.SUCCESS
    assert read_published_tables(pipeline) == expected_tables
    with pipeline.open_home_instance() as instance:
        runs = [instance.get_run_by_id(run_id) for run_id in interrupted_run_ids]
    assert [run.status.value for run in runs] == ["FAILURE"] * 3


def test_sigkill_before_snowflake_statements_publishes_atomically_and_drops_staging_tables(
    pipeline, backends, autograb, tmp_path, monkeypatch
):
    backends.use_snowflake_warehouse()
    initial_tables = publish_first_delivery(pipeline, autograb)
    expected_tables = get_expected_tables(tmp_path, autograb)
    sessions = record_snowflake_sessions(monkeypatch)
    # Sample the statements that repeat for each table, and cover all of those around COMMIT.
    for write_index in itertools.chain(range(0, 18, 4), itertools.count(18)):
        if not run_in_subprocess(run_with_snowflake_crash, pipeline, write_index):
            break
        assert read_published_tables(pipeline) in (initial_tables, expected_tables)
        while sessions:
            sessions.pop().close()  # Snowflake closes an abandoned session after 5 minutes
        assert read_published_tables(pipeline) in (initial_tables, expected_tables)
        assert pipeline.get_stale_status() is not None
    assert write_index > MIN_SNOWFLAKE_WRITE_COUNT
    assert read_published_tables(pipeline) == expected_tables
    table_names = [row[1] for row in pipeline.run_query("show tables in schema stock")]
    assert [name for name in table_names if name.startswith("LOAD_")] == []
