"""The retention of Dagster's run history and of the lake's unreferenced files."""

from datetime import timedelta

import dagster as dg
import pytest
import time_machine

from stock_pipeline.cli.output import ExitCode
from stock_pipeline.defs.retention import delete_expired_runs, is_retention_due
from stock_pipeline.scheduling.run_spec import JobName, RunSpec
from stock_pipeline_tests.support.harness import make_feed_csv

AFTER_RETENTION_PERIOD = timedelta(days=31)


@pytest.fixture
def instance(pipeline):
    with pipeline.open_home_instance() as pipeline.instance:
        yield pipeline.instance


def add_run(instance, job_name=JobName.PUBLISH_STOCK, status=dg.DagsterRunStatus.SUCCESS):
    return instance.add_run(dg.DagsterRun(job_name.value, status=status)).run_id


def list_run_ids(instance, job_name):
    """Return the ids of the runs of `job_name`, oldest first."""
    records = instance.get_run_records(dg.RunsFilter(job_name=job_name.value), ascending=True)
    return [record.dagster_run.run_id for record in records]


def get_check_execution_run_ids(instance):
    with instance.event_log_storage.index_connection() as connection:
        result = connection.exec_driver_sql("select run_id from asset_check_executions")
        return set(result.scalars())


def execute_prune_job(pipeline):
    assert pipeline.execute_spec(RunSpec(JobName.PRUNE_RUN_HISTORY)).errors == []


def test_prune_job_expired_runs_keeps_only_latest_of_each_provider_and_job(pipeline, instance):
    expired_id, latest_id, other_id = (
        pipeline.run_provider(make_feed_csv(stock_no), provider=provider).spec.run_id
        for stock_no, provider in [("A", "dms"), ("B", "dms"), ("C", "other")]
    )
    (reference_id,) = list_run_ids(instance, JobName.REFRESH_REFERENCE)
    assert expired_id in get_check_execution_run_ids(instance)
    with time_machine.travel(AFTER_RETENTION_PERIOD):
        execute_prune_job(pipeline)
    assert list_run_ids(instance, JobName.PUBLISH_STOCK) == [latest_id, other_id]
    assert list_run_ids(instance, JobName.REFRESH_REFERENCE) == [reference_id]
    assert get_check_execution_run_ids(instance) == {latest_id, other_id, reference_id}


def test_prune_job_covers_every_defined_job(pipeline):
    job_names = [job.name for job in pipeline.definitions.jobs]
    for name in job_names * 2:
        add_run(pipeline.instance, JobName(name))
    with time_machine.travel(AFTER_RETENTION_PERIOD):
        assert delete_expired_runs(pipeline.instance, keep_days=30) == len(job_names)


def test_prune_job_within_retention_period_deletes_nothing(pipeline):
    run_ids = [add_run(pipeline.instance) for _ in range(2)]
    with time_machine.travel(timedelta(days=29)):
        execute_prune_job(pipeline)
    assert list_run_ids(pipeline.instance, JobName.PUBLISH_STOCK) == run_ids


def test_prune_job_unfinished_run_is_kept(pipeline):
    unfinished_id = add_run(pipeline.instance, status=dg.DagsterRunStatus.STARTED)
    _, latest_id = add_run(pipeline.instance), add_run(pipeline.instance)
    with time_machine.travel(AFTER_RETENTION_PERIOD):
        execute_prune_job(pipeline)
    assert list_run_ids(pipeline.instance, JobName.PUBLISH_STOCK) == [unfinished_id, latest_id]


def test_is_retention_due_only_with_expired_run(pipeline):
    add_run(pipeline.instance)
    assert not is_retention_due(pipeline.instance, keep_days=30)
    with time_machine.travel(AFTER_RETENTION_PERIOD):
        assert is_retention_due(pipeline.instance, keep_days=30)


@pytest.mark.parametrize(("elapsed_hours", "is_due"), [(23, False), (25, True)])
def test_is_retention_due_at_most_once_a_day(pipeline, elapsed_hours, is_due):
    add_run(pipeline.instance)
    add_run(pipeline.instance, JobName.PRUNE_RUN_HISTORY)
    with time_machine.travel(timedelta(hours=elapsed_hours)):
        assert is_retention_due(pipeline.instance, keep_days=0.5) == is_due


def test_run_command_with_expired_runs_starts_prune_job(pipeline, instance):
    expired_id = pipeline.run_provider(make_feed_csv("A")).spec.run_id
    pipeline.update_settings("state", keep_runs_days=1e-6)
    pipeline.deliver_file(make_feed_csv("B"))
    assert pipeline.run_command("run").returncode == ExitCode.SUCCESS
    (prune_id,) = list_run_ids(instance, JobName.PRUNE_RUN_HISTORY)
    (latest_id,) = list_run_ids(instance, JobName.PUBLISH_STOCK)
    assert instance.get_run_by_id(prune_id).is_success
    assert latest_id != expired_id


def test_run_after_grace_period_deletes_old_datasets_and_keeps_raw_files(pipeline):
    def count_files(pattern):
        return len(list(pipeline.path.glob(f".stock/lake/{pattern}")))

    intermediate_asset_count = 5
    for stock_no in "ABC":
        pipeline.run_provider(make_feed_csv(stock_no))
    assert count_files("*/dms/rows.*") == 3 * intermediate_asset_count
    with time_machine.travel(AFTER_RETENTION_PERIOD):
        pipeline.run_provider(make_feed_csv("D"))
    assert count_files("*/dms/rows.*") == 2 * intermediate_asset_count
    assert count_files("raw/*/*") == 4
