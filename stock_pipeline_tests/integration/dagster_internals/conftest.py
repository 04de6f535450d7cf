import dagster as dg
import pytest
import yaml

from stock_pipeline.dagster_internals.event_log import PooledEventLog
from stock_pipeline.dagster_internals.instance import load_instance
from stock_pipeline.dagster_internals.run_storage import PooledRunStorage


@pytest.fixture(scope="module")
def instance_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("instance")
    storage_types = {"event_log_storage": PooledEventLog, "run_storage": PooledRunStorage}
    config = {
        name: {
            "module": storage_type.__module__,
            "class": storage_type.__name__,
            "config": {"base_dir": str(directory / "history")},
        }
        for name, storage_type in storage_types.items()
    }
    config["telemetry"] = {"enabled": False}
    (directory / "dagster.yaml").write_text(yaml.safe_dump(config))
    return directory


@pytest.fixture
def instance(instance_directory):
    with load_instance(instance_directory) as instance:
        yield instance


@pytest.fixture
def started_run(instance):
    return instance.add_run(dg.DagsterRun("any_job", status=dg.DagsterRunStatus.STARTED))
