import threading

import dagster as dg
import sqlalchemy as sa

from stock_pipeline.dagster_internals.instance import load_instance
from stock_pipeline_tests.support.harness import wait_until


def list_watcher_threads(run):
    return [thread for thread in threading.enumerate() if run.run_id in thread.name]


def test_event_log_consecutive_writes_reuse_connection(instance, started_run):
    connections = []

    def record_connection(connection, _):
        connections.append(connection)

    sa.event.listen(sa.pool.Pool, "connect", record_connection)
    try:
        for index in range(10):
            instance.report_engine_event(str(index), started_run)
    finally:
        sa.event.remove(sa.pool.Pool, "connect", record_connection)
    assert len(connections) <= 1
    assert len(instance.all_logs(started_run.run_id, dg.DagsterEventType.ENGINE_EVENT)) == 10


def test_has_table_reflects_schema(instance):
    assert instance.event_log_storage.has_table("asset_check_executions")
    assert not instance.event_log_storage.has_table("missing_table")


def test_watch_event_from_other_instance_reaches_callback(
    instance, instance_directory, started_run
):
    messages = []
    with load_instance(instance_directory) as ui_instance:
        ui_instance.watch_event_logs(
            started_run.run_id, None, lambda entry, _: messages.append(entry.message)
        )
        instance.report_engine_event("the message", started_run)
        assert wait_until(lambda: messages) == ["the message"]


def test_end_watch_stops_polling_thread(instance, started_run):
    def ignore_event(*_):
        pass

    instance.watch_event_logs(started_run.run_id, None, ignore_event)
    (thread,) = list_watcher_threads(started_run)
    instance.end_watch_event_logs(started_run.run_id, ignore_event)
    thread.join(timeout=30)
    assert not thread.is_alive()


def test_dispose_stops_polling_thread(instance_directory, started_run):
    with load_instance(instance_directory) as instance:
        instance.watch_event_logs(started_run.run_id, None, lambda *_: None)
        assert len(list_watcher_threads(started_run)) == 1
    assert list_watcher_threads(started_run) == []


def test_has_dynamic_partition_follows_additions_and_deletions(instance, instance_directory):
    with load_instance(instance_directory) as ui_instance:
        assert not instance.has_dynamic_partition("providers", "dms")
        ui_instance.add_dynamic_partitions("providers", ["dms"])
        assert instance.has_dynamic_partition("providers", "dms")
        assert ui_instance.has_dynamic_partition("providers", "dms")
        ui_instance.delete_dynamic_partition("providers", "dms")
        assert not ui_instance.has_dynamic_partition("providers", "dms")
        wait_until(lambda: not instance.has_dynamic_partition("providers", "dms"))
