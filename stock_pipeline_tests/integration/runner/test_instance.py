from stock_pipeline.dagster_internals.definitions import PARTITION_NAME_TAG
from stock_pipeline.dagster_internals.event_log import PooledEventLog


def test_open_instance_queue_enforces_run_limit_and_one_run_per_provider(pipeline):
    pipeline.update_settings("limits", max_concurrent_runs=3)
    with pipeline.open_home_instance() as instance:
        queue = instance.get_concurrency_config().run_queue_config
    assert queue.max_concurrent_runs == 3
    assert queue.tag_concurrency_limits == [
        {"key": PARTITION_NAME_TAG, "value": {"applyLimitPerUniqueValue": True}, "limit": 1}
    ]


def test_open_instance_uses_pooled_event_log_without_telemetry(pipeline):
    with pipeline.open_home_instance() as instance:
        assert isinstance(instance.event_log_storage, PooledEventLog)
        assert instance.get_settings("telemetry") == {"enabled": False}


def test_open_instance_with_dagster_home_keeps_its_config(pipeline, monkeypatch):
    config = "telemetry: {enabled: false}\nconcurrency: {runs: {max_concurrent_runs: 17}}\n"
    path = pipeline.write_file("own_instance/dagster.yaml", config)
    monkeypatch.setenv("DAGSTER_HOME", str(path.parent))
    with pipeline.open_home_instance() as instance:
        assert instance.get_concurrency_config().run_queue_config.max_concurrent_runs == 17
    assert path.read_text() == config
