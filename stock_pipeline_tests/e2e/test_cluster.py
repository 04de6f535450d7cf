"""The Dagster daemon with real workers."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import boto3
import polars as pl
import psutil
import psycopg2

from stock_pipeline.cli.output import ExitCode
from stock_pipeline.demo.market import Market
from stock_pipeline.demo.mock_autograb import API_KEY
from stock_pipeline.schemas.datasets import ASSET_DATASETS, PUBLISHED_DATASET
from stock_pipeline_tests.support import servers
from stock_pipeline_tests.support.backends import (
    SNOWFLAKE_PASSWORD,
    STATE_TABLES,
    read_published_tables,
)
from stock_pipeline_tests.support.harness import CHECKOUT, PipelineHarness, wait_until
from stock_pipeline_tests.support.webhook import SECRET_PATH

BIN_DIRECTORY = Path(sys.executable).parent
DELIVERED_AT = datetime.now(UTC)
WORKER_COMMAND = "celery --app dagster_celery.app worker --concurrency 1 --disable-prefetch -n {}"
WORKER_NAMES = ("worker1", "worker2")
TIMEOUT_SECONDS = 180


def deliver_market(pipeline, market, autograb):
    autograb.responses = market.responses
    market.catalogue.write_tables(pipeline.path / "reference", DELIVERED_AT.date())
    market.write_feeds(pipeline.path / "inbox", DELIVERED_AT)


def get_providers(market):
    return {dealer.provider.name for dealer in market.dealers}


def get_embedded_tables(directory, market, autograb):
    """Return the tables that sequential runs publish for `market`, with the embedded backends."""
    pipeline = PipelineHarness(directory / "embedded", autograb)
    deliver_market(pipeline, market, autograb)
    for provider in get_providers(market):
        pipeline.run_provider(provider=provider)
    return read_published_tables(pipeline, STATE_TABLES)


def use_production_backends(pipeline, backends):
    """Move every component of `pipeline` to its production backend. Return the PostgreSQL URL."""
    backends.use_s3_inbox()
    backends.use_s3_lake()
    backends.use_snowflake_warehouse()
    backends.use_snowflake_reference()
    for path in pipeline.path.glob("inbox/**/*.*"):
        pipeline.bucket.upload_file(path, str(path.relative_to(pipeline.path)))
    queue = boto3.resource("sqs").create_queue(QueueName=backends.name)
    pipeline.update_settings("inbox", queue_url=queue.url)
    return backends.use_postgresql_state()


@contextlib.contextmanager
def run_node(pipeline, name, command, environment):
    """Run `command` in its own directory `name`, which has the layout of the container image."""
    directory = pipeline.path.with_name(name)
    directory.mkdir()
    for path in (
        pipeline.path / "stock.toml",
        CHECKOUT / "workspace.yaml",
        CHECKOUT / "deploy/celery/dagster.yaml",
    ):
        shutil.copy(path, directory)
    home_variables = dict.fromkeys(["STOCK_HOME", "DAGSTER_HOME"], str(directory))
    program, *arguments = command.split()
    with (
        (directory / "log").open("w") as log,
        subprocess.Popen(
            [BIN_DIRECTORY / program, *arguments],
            cwd=directory,
            env=os.environ | environment | home_variables,
            stdout=log,
            stderr=log,
            start_new_session=True,
        ) as process,
    ):
        try:
            yield process
        finally:
            kill_process_tree(process)


def kill_process_tree(root):
    with contextlib.suppress(psutil.NoSuchProcess):
        for process in [root, *psutil.Process(root.pid).children(recursive=True)]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGKILL)


def dump_database(url):
    with contextlib.closing(psycopg2.connect(url)) as connection, connection.cursor() as cursor:
        cursor.execute("select database_to_xml(true, false, '')")
        return cursor.fetchone()[0]


def dump_lake_objects(bucket):
    contents = (item.get()["Body"].read() for item in bucket.objects.filter(Prefix="lake/"))
    return [
        pl.read_parquet(content).write_json() if content.startswith(b"PAR1") else str(content)
        for content in contents
    ]


def test_celery_cluster_with_killed_worker_alerts_recovers_and_stores_no_secret(
    pipeline, backends, autograb, webhook, tmp_path
):
    def is_each_worker_running():
        has_run = [any(tmp_path.glob(f"{name}/.stock/traces/*")) for name in WORKER_NAMES]
        return autograb.requested_codes and all(has_run)

    def list_run_alert_types():
        return [item["type"] for item in webhook.messages if item["title"].endswith(": run")]

    def has_recovered():
        if "success" not in list_run_alert_types():
            return False
        return set(pipeline.lake.read_provider_datasets(PUBLISHED_DATASET)) == get_providers(market)

    market = Market()
    deliver_market(pipeline, market, autograb)
    database_url = use_production_backends(pipeline, backends)
    pipeline.update_settings("alerts", urls=[f"json://{webhook.address}"])
    pipeline.update_settings("limits", first_retry_minutes=0.05)
    pipeline.update_settings("autograb", request_timeout_seconds=90, max_silence_seconds=90)
    autograb.responses_enabled.clear()

    with contextlib.ExitStack() as stack:
        broker_url = stack.enter_context(servers.run_redis())
        environment = {
            "DAGSTER_POSTGRES_URL": database_url.replace("://", "+psycopg2://"),
            "CELERY_BROKER_URL": broker_url,
            "CELERY_RESULT_BACKEND": broker_url,
        }
        stack.enter_context(run_node(pipeline, "daemon", "dagster-daemon run", environment))
        workers = [
            stack.enter_context(run_node(pipeline, name, WORKER_COMMAND.format(name), environment))
            for name in WORKER_NAMES
        ]
        wait_until(is_each_worker_running, TIMEOUT_SECONDS)
        kill_process_tree(workers[0])
        autograb.responses_enabled.set()
        wait_until(has_recovered, TIMEOUT_SECONDS)

    assert list_run_alert_types()[0] == "failure"
    assert read_published_tables(pipeline, STATE_TABLES) == get_embedded_tables(
        tmp_path, market, autograb
    )

    stored_texts = [
        *(path.read_text() for path in tmp_path.glob("*/log")),
        *dump_lake_objects(pipeline.bucket),
        dump_database(database_url),
        str(webhook.messages),
    ]
    secrets = [
        API_KEY,
        SECRET_PATH,
        SNOWFLAKE_PASSWORD,
        servers.POSTGRES_PASSWORD,
        *market.catalogue.cipher_keys,
    ]
    assert [secret for secret in secrets if any(secret in text for text in stored_texts)] == []


def test_three_run_commands_concurrent_with_daemon_request_each_vehicle_once(
    pipeline, autograb, tmp_path
):
    market, port = Market(), servers.find_free_port()
    deliver_market(pipeline, market, autograb)
    lake, cipher_keys = pipeline.lake, ASSET_DATASETS["redbook_cipher_key_int"]
    with pipeline.start_command("dev", "--port", str(port)) as dev_server:
        try:
            wait_until(lambda: lake.read_dataset(cipher_keys), TIMEOUT_SECONDS)
            commands = [pipeline.start_command("run") for _ in range(3)]
            outputs = [command.communicate(timeout=TIMEOUT_SECONDS) for command in commands]
            assert [command.returncode for command in commands] == [ExitCode.SUCCESS] * 3, outputs
            assert servers.is_listening(port)
        finally:
            kill_process_tree(dev_server)
    assert len(autograb.requested_codes) == len(set(autograb.requested_codes)) > 0
    assert read_published_tables(pipeline, STATE_TABLES) == get_embedded_tables(
        tmp_path, market, autograb
    )
