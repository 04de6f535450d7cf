"""The concurrency limits and the step timeout, in the processes that the `run` command starts."""

import os
import signal

import dagster as dg

from stock_pipeline.cli.output import ExitCode
from stock_pipeline_tests.support.harness import COROLLA, make_feed_csv, wait_until
from stock_pipeline_tests.support.scripted_autograb import make_vin

SUCCESS, FAILURE = dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE


def list_run_statuses(pipeline):
    """Return the status of each run that a command has started, oldest first."""
    with pipeline.open_home_instance() as instance:
        return [record.dagster_run.status for record in instance.get_run_records(ascending=True)]


def test_run_command_all_slots_held_by_other_command_waits(pipeline, autograb):
    pipeline.update_settings("autograb", request_timeout_seconds=90, max_silence_seconds=90)
    autograb.responses_enabled.clear()
    for index in range(5):
        pipeline.deliver_file(f"vin\n{make_vin(index)}\n", provider=f"p{index}")
    with pipeline.start_command("run") as first_command:
        wait_until(lambda: len(autograb.requested_codes) == 5)
        pipeline.deliver_file(f"vin\n{make_vin(6)}\n", provider="sixth")
        with pipeline.start_command("run", "--provider", "sixth") as second_command:
            # A run logs that it is waiting before its first step can write to the lake.
            assert second_command.stderr.readline().startswith("sixth: ")
            assert "sixth" not in pipeline.lake.store.list_names("raw_feed_files")
            assert len(autograb.requested_codes) == 5
            autograb.responses_enabled.set()
            assert [second_command.wait(90), first_command.wait(90)] == [ExitCode.SUCCESS] * 2
    assert len(pipeline.get_outcomes()) == 6


def test_run_command_provider_lock_held_waits_until_release(pipeline):
    pipeline.deliver_file(make_feed_csv("A"))
    with pipeline.open_state() as state, state.locks.hold_lock("data-dms"):
        command = pipeline.start_command("run")
        assert any(line.startswith("dms: ") for line in command.stderr)
        assert pipeline.lake.store.list_names("raw_feed_files") == []
    with command:
        assert command.wait(90) == ExitCode.SUCCESS
    assert pipeline.get_outcomes() == {"A": COROLLA}


def test_step_timeout_blocked_in_native_code_fails_run_frees_slot_and_loses_no_data(pipeline):
    pipeline.run_provider(make_feed_csv("A"))
    pipeline.update_settings("limits", op_timeout_seconds=5, max_concurrent_runs=1)
    pipeline.deliver_file(make_feed_csv("B") + "\n")  # the larger delivery runs first
    pipeline.deliver_file(make_feed_csv("C"), provider="other")
    # Opening a FIFO that has no writer blocks indefinitely.
    (snapshot_path,) = pipeline.path.glob(".stock/lake/stock_listings/dms/rows.*")
    backup = snapshot_path.move(pipeline.path / "snapshot_backup")
    os.mkfifo(snapshot_path)

    result = pipeline.run_command("run")
    assert result.returncode == ExitCode.FAILED
    error_line = result.stderr.splitlines()[-1]
    assert "stock_listings" in error_line
    assert "limits.op_timeout_seconds=5" in error_line
    assert list_run_statuses(pipeline) == [FAILURE, SUCCESS]
    assert sorted(pipeline.get_outcomes()) == ["A", "C"]

    backup.replace(snapshot_path)
    pipeline.update_settings("limits", op_timeout_seconds=900)
    pipeline.run_provider()
    assert sorted(pipeline.get_outcomes()) == ["B", "C"]


def test_run_killed_during_lookups_is_marked_failed_and_reuses_cached_responses(pipeline, autograb):
    vins = [make_vin(index) for index in range(60)]
    pipeline.update_settings("autograb", max_in_flight=1)
    autograb.latency_seconds = 0.1
    pipeline.deliver_file("\n".join(["vin", *vins]))
    with pipeline.start_command("run") as command:
        wait_until(lambda: len(autograb.requested_codes) > 30)
        os.killpg(command.pid, signal.SIGKILL)
    assert len(autograb.requested_codes) < len(vins)
    autograb.latency_seconds = 0
    pipeline.run_command("run")
    assert list(pipeline.get_outcomes().values()) == ["vin_not_found"] * len(vins)
    # Only the responses that were not yet flushed to the cache are requested again.
    assert len(autograb.requested_codes) < len(vins) + 15
    assert list_run_statuses(pipeline) == [SUCCESS, FAILURE, SUCCESS]
