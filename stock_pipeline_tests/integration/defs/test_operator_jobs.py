import boto3
import pytest

from stock_pipeline.scheduling.run_spec import JobName
from stock_pipeline_tests.support.harness import COROLLA, HILUX, make_feed_csv
from stock_pipeline_tests.support.scripted_autograb import make_vin
from stock_pipeline_tests.support.sensor_driver import SensorDriver
from stock_pipeline_tests.support.step_runner import StepRunner

HELD_QUERY = "select provider, count(held_since) from stock_int group by all order by all"


def launch_job(pipeline, job_name, **config):
    """Execute the job, and return the metadata of its op, or None if the run failed."""
    result = pipeline.definitions.resolve_job_def(job_name).execute_in_process(
        {"ops": {job_name: {"config": config}}}, pipeline.instance, raise_on_error=False
    )
    outputs = [event.step_output_data for event in result.all_events if event.is_successful_output]
    return {name: item.value for name, item in outputs[0].metadata.items()} if outputs else None


def test_release_holds_job_needs_explicit_scope_and_no_lock(pipeline, runner):
    for provider in ("dms", "other"):
        for stock_numbers in ("ABCDEFGH", "A"):
            pipeline.deliver_file(make_feed_csv(stock_numbers), provider=provider)
            runner.publish_provider(provider)
    for config in [{}, {"all_dealers": True}, {"provider": "dms"}, {"dealer": "D1"}]:
        assert launch_job(pipeline, "release_holds", **config) is None
    assert pipeline.get_stale_status() is None

    with runner.state.locks.hold_lock("data-dms"):
        metadata = launch_job(pipeline, "release_holds", provider="dms", all_dealers=True)
    assert metadata["released_listing_count"] == 7
    assert pipeline.get_stale_status("other") is None
    runner.publish_provider()
    assert pipeline.run_query(HELD_QUERY) == [("dms", 0), ("other", 7)]


def test_rollback_and_forget_jobs_apply_to_the_next_run(pipeline, runner, autograb):
    for content in (f"id,vin\nA,{make_vin(1)}\n", make_feed_csv("B")):
        pipeline.deliver_file(content)
        runner.publish_provider()
    autograb.stub_vin(make_vin(1), HILUX)
    rollback = launch_job(pipeline, "rollback_file", provider="dms", file="stock.csv")
    assert rollback["file"] == "stock.csv"
    assert launch_job(pipeline, "forget_lookups", not_found=True)["deleted_response_count"] == 1
    runner.publish_provider()
    assert pipeline.get_outcomes() == {"A": HILUX}


@pytest.mark.usefixtures("runner")
def test_accept_reference_job_default_config_loads_shrunken_table(pipeline):
    catalogue = f"vehicle_key,make,model,year\n{COROLLA},Toyota,Corolla,2020\n"
    pipeline.write_reference("redbook_vehicles", catalogue)
    result = pipeline.definitions.resolve_job_def("accept_reference").execute_in_process()
    (materialization,) = result.asset_materializations_for_node("redbook_vehicles")
    assert materialization.metadata["dagster/row_count"].value == 1


def test_set_override_job_s3_without_event_makes_sensor_refresh_references(
    pipeline, backends, bucket
):
    backends.use_s3_inbox()
    for path in pipeline.path.glob("reference/*"):
        bucket.put_object(Key=f"reference/{path.name}", Body=path.read_bytes())
    queue = boto3.resource("sqs").create_queue(QueueName=backends.name)
    pipeline.update_settings("inbox", queue_url=queue.url)
    pipeline.update_settings("reference", url=f"s3://{bucket.name}/reference")
    pipeline.update_settings("resolve", overrides=f"s3://{bucket.name}/overrides.csv")
    with pipeline.open_state() as state:
        StepRunner(pipeline.settings, state).refresh_references()
    sensor = SensorDriver(pipeline)
    assert sensor.run_tick() == []
    assert launch_job(pipeline, "set_override", vin=make_vin(1), key=HILUX)["vehicle_key"] == HILUX
    assert sensor.run_tick(launch=False) == [JobName.REFRESH_REFERENCE]
