"""Fixtures for the integration and end-to-end tests. Unit tests do not import this module."""

import os
from contextlib import closing

import boto3
import pytest
from fakesnow import server as run_fakesnow  # after the first call, this name is a submodule
from moto.server import ThreadedMotoServer

from stock_pipeline_tests.support import servers
from stock_pipeline_tests.support.backends import ProductionBackends
from stock_pipeline_tests.support.harness import PipelineHarness
from stock_pipeline_tests.support.scripted_autograb import ScriptedAutograb
from stock_pipeline_tests.support.snowflake_replica import SnowflakeReplica
from stock_pipeline_tests.support.step_runner import StepRunner
from stock_pipeline_tests.support.webhook import RecordingWebhook


@pytest.fixture
def autograb():
    with ScriptedAutograb() as server:
        yield server


@pytest.fixture
def pipeline(tmp_path, autograb):
    return PipelineHarness(tmp_path / "home", autograb)


@pytest.fixture
def runner(pipeline):
    """Yield a StepRunner with the current settings of `pipeline`, and its references loaded."""
    with pipeline.open_state() as state:
        step_runner = StepRunner(pipeline.settings, state)
        step_runner.refresh_references()
        yield step_runner


@pytest.fixture
def replica(pipeline):
    with closing(SnowflakeReplica(pipeline)) as snowflake_replica:
        yield snowflake_replica


@pytest.fixture(scope="session")
def aws_url():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def bucket(aws_url, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", aws_url)
    return boto3.resource("s3").create_bucket(Bucket=f"stock-{os.urandom(4).hex()}")


@pytest.fixture(scope="session")
def postgres_port():
    with servers.run_postgres() as port:
        yield port


@pytest.fixture(scope="session")
def snowflake_login():
    with run_fakesnow() as login:
        yield login | {"network_timeout": 60}  # fakesnow's value is 1 s


@pytest.fixture
def backends(pipeline, request):
    return ProductionBackends(pipeline, request.getfixturevalue)


@pytest.fixture(params=["duckdb", "snowflake"])
def any_warehouse(request, pipeline, backends):
    """Return `pipeline`, configured with each warehouse in turn."""
    if request.param == "snowflake":
        backends.use_snowflake_warehouse()
    return pipeline


@pytest.fixture
def webhook():
    with RecordingWebhook() as server:
        yield server
