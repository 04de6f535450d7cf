import uuid
from datetime import UTC, datetime, timedelta, timezone

import dagster as dg

from stock_pipeline.dagster_internals.event_log import PooledEventLog
from stock_pipeline.dagster_internals.instance import (
    StepProgress,
    add_event_listener,
    delete_orphaned_check_executions,
    list_step_progress,
    log_engine_event,
    mark_run_failed,
    read_run_events,
)

CHECK_NAMES = ["own_check", "user_check"]


@dg.asset(check_specs=[dg.AssetCheckSpec(name, asset="checked_asset") for name in CHECK_NAMES])
def checked_asset():
    results = [dg.AssetCheckResult(check_name=name, passed=True) for name in CHECK_NAMES]
    yield dg.MaterializeResult(check_results=results)


def execute_checks(instance):
    return dg.materialize([checked_asset], instance=instance).run_id


def list_check_executions(instance, run_id):
    query = "select check_name from asset_check_executions where run_id = ? order by 1"
    with instance.event_log_storage.index_connection() as connection:
        return connection.exec_driver_sql(query, (run_id,)).scalars().all()


def test_load_instance_applies_config_in_directory(instance, instance_directory):
    assert instance.root_directory == str(instance_directory)
    assert isinstance(instance.event_log_storage, PooledEventLog)


def test_log_engine_event_is_read_back_in_order(instance, started_run):
    for message in ("first", "second"):
        log_engine_event(instance, started_run, message)
    entries = read_run_events(instance, started_run.run_id)
    assert [entry.message for entry in entries] == ["first", "second"]
    assert instance.get_run_by_id(started_run.run_id).status is dg.DagsterRunStatus.STARTED


def test_read_run_events_with_event_types_filters_events(instance):
    event_types = [dg.DagsterEventType.STEP_START, dg.DagsterEventType.RUN_SUCCESS]
    entries = read_run_events(instance, execute_checks(instance), set(event_types))
    assert [entry.dagster_event_type for entry in entries] == event_types


def test_add_event_listener_receives_only_events_of_its_run(instance, started_run):
    entries = []
    add_event_listener(instance, started_run.run_id, entries.append)
    log_engine_event(instance, dg.DagsterRun("any_job", str(uuid.uuid4())), "other run")
    log_engine_event(instance, started_run, "own run")
    assert [entry.message for entry in entries] == ["own run"]


def test_list_step_progress_during_run_marks_only_current_step(instance):
    progress = []

    @dg.asset
    def first():
        pass

    @dg.asset(deps=[first])
    def second(context):
        progress.extend(list_step_progress(instance, context.run.run_id))

    dg.materialize([first, second], instance=instance)
    assert progress == [StepProgress("first", False), StepProgress("second", True)]


def test_list_step_progress_before_first_step_is_empty(instance, started_run):
    assert list_step_progress(instance, started_run.run_id) == []


def test_mark_run_failed_sets_status_and_logs_message(instance, started_run):
    mark_run_failed(instance, started_run, "the cause")
    (entry,) = read_run_events(instance, started_run.run_id, {dg.DagsterEventType.RUN_FAILURE})
    assert entry.message == "the cause"
    assert instance.get_run_by_id(started_run.run_id).status is dg.DagsterRunStatus.FAILURE


def test_delete_orphaned_check_executions_deletes_only_named_checks_of_deleted_runs():
    with dg.DagsterInstance.ephemeral() as instance:
        deleted_id, retained_id = execute_checks(instance), execute_checks(instance)
        instance.delete_run(deleted_id)
        cutoff = datetime.now(UTC) + timedelta(minutes=1)
        assert delete_orphaned_check_executions(instance, ["own_check"], cutoff) == 1
        assert list_check_executions(instance, deleted_id) == ["user_check"]
        assert list_check_executions(instance, retained_id) == CHECK_NAMES


def test_delete_orphaned_check_executions_after_cutoff_in_other_timezone_are_kept(instance):
    run_id = execute_checks(instance)
    instance.delete_run(run_id)
    cutoff = datetime.now(timezone(timedelta(hours=10))) - timedelta(hours=1)
    assert delete_orphaned_check_executions(instance, CHECK_NAMES, cutoff) == 0
    assert list_check_executions(instance, run_id) == CHECK_NAMES
