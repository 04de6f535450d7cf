"""Each external service becomes unreachable during a run, and then recovers."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from stock_pipeline.autograb.failure_log import reset_backoff
from stock_pipeline.errors import StorageError
from stock_pipeline_tests.support.backends import STATE_TABLES, read_published_tables
from stock_pipeline_tests.support.harness import get_failed_checks, wait_until
from stock_pipeline_tests.support.scenario import get_expected_tables, publish_first_delivery
from stock_pipeline_tests.support.servers import TcpProxy


@pytest.fixture
def s3_proxy(backends, aws_url, monkeypatch):
    backends.use_s3_inbox()
    backends.use_s3_lake()
    with TcpProxy(urlsplit(aws_url).port) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{proxy.port}")
        yield proxy


@pytest.fixture
def postgresql_proxy(backends, postgres_port):
    with TcpProxy(postgres_port) as proxy:
        backends.use_postgresql_state(proxy.port)
        yield proxy


@pytest.fixture
def snowflake_proxy(pipeline, backends, snowflake_login):
    with TcpProxy(snowflake_login["port"]) as proxy:
        backends.use_snowflake_warehouse(proxy.port)
        pipeline.update_settings("snowflake.options", login_timeout=1)
        yield proxy


@pytest.fixture
def autograb_proxy(pipeline, autograb):
    with TcpProxy(urlsplit(autograb.url).port) as proxy:
        pipeline.update_settings("autograb", base_url=f"http://127.0.0.1:{proxy.port}")
        yield proxy


def execute_with_fault(pipeline, autograb, *fault_actions):
    """Run the provider job, and call each of `fault_actions` while its first lookup is blocked."""

    def inject_fault():
        try:
            wait_until(lambda: autograb.requested_codes)
            for action in fault_actions:
                action()
        finally:
            autograb.responses_enabled.set()

    autograb.responses_enabled.clear()
    with ThreadPoolExecutor(1) as executor:
        injection = executor.submit(inject_fault)
        summary = pipeline.execute_provider_job()
    injection.result()
    return summary


@pytest.mark.parametrize(
    ("proxy_fixture", "expected_setting"),
    [("s3_proxy", "lake.url"), ("postgresql_proxy", "state.url"), ("snowflake_proxy", "snowflake")],
)
def test_storage_outage_fails_run_shows_readers_nothing_and_next_run_recovers(
    request, pipeline, autograb, tmp_path, proxy_fixture, expected_setting
):
    proxy = request.getfixturevalue(proxy_fixture)
    initial_tables = publish_first_delivery(pipeline, autograb)
    (error,) = execute_with_fault(pipeline, autograb, proxy.disconnect_clients).errors
    assert error.error_type == StorageError.__name__
    assert expected_setting in error.message
    assert "Traceback" not in error.message

    proxy.resume_forwarding()
    assert read_published_tables(pipeline) == initial_tables
    assert pipeline.get_stale_status() is not None
    pipeline.run_provider()
    assert read_published_tables(pipeline) == get_expected_tables(tmp_path, autograb)


def test_autograb_outage_leaves_lookups_pending_and_next_run_recovers(
    pipeline, autograb, autograb_proxy, tmp_path
):
    pipeline.update_settings("autograb", max_attempts=2)
    publish_first_delivery(pipeline, autograb)
    summary = execute_with_fault(pipeline, autograb, autograb_proxy.disconnect_clients)
    assert summary.errors == []
    assert get_failed_checks(summary)["pending_lookups"].metrics == {"pending_count": 2}

    autograb_proxy.resume_forwarding()
    assert pipeline.get_stale_status() is not None
    with pipeline.open_state() as state:
        reset_backoff(state)  # as the `run` command does
    pipeline.run_provider()
    expected_tables = get_expected_tables(tmp_path, autograb)
    assert read_published_tables(pipeline, STATE_TABLES) == {
        table.name: expected_tables[table.name] for table in STATE_TABLES
    }


def test_run_with_lost_locks_publishes_nothing_after_reconnection(
    pipeline, autograb, postgresql_proxy
):
    initial_tables = publish_first_delivery(pipeline, autograb)
    summary = execute_with_fault(
        pipeline, autograb, postgresql_proxy.disconnect_clients, postgresql_proxy.resume_forwarding
    )
    assert [error.error_type for error in summary.errors] == [StorageError.__name__]
    assert read_published_tables(pipeline) == initial_tables
