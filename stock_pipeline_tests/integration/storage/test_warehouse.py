"""The contract of the warehouse, for DuckDB and Snowflake, and the cases specific to Snowflake."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
import snowflake.connector
import time_machine
from Crypto.PublicKey import RSA

from stock_pipeline.scheduling.staleness import StaleCause
from stock_pipeline.schemas.published_tables import MONITORING
from stock_pipeline.storage.snowflake_connection import PrivateKeyError
from stock_pipeline.storage.warehouse.snowflake_schema import NameConflictError
from stock_pipeline_tests.support.harness import (
    COROLLA,
    HILUX,
    REFERENCE_CSV,
    get_failed_checks,
    make_feed_csv,
)
from stock_pipeline_tests.support.sensor_driver import SensorDriver

SQL_METACHARACTERS = 'O\'Neil %s \\ "x"; --'
PASSPHRASE = "correct-passphrase"


@pytest.fixture(scope="module")
def encrypted_private_key():
    protection = "PBKDF2WithHMAC-SHA256AndAES256-CBC"
    return RSA.generate(2048).export_key(passphrase=PASSPHRASE, pkcs=8, protection=protection)


@pytest.fixture
def key_pair_pipeline(pipeline, backends, encrypted_private_key):
    backends.use_snowflake_warehouse()
    pipeline.write_file("key.pem", encrypted_private_key)
    pipeline.update_settings(
        "snowflake", password="", private_key_path="key.pem", private_key_password=PASSPHRASE
    )
    return pipeline


@pytest.fixture
def renamed_reference_pipeline(pipeline, backends):
    """Return `pipeline` after a run that read the legacy map from a renamed Snowflake table."""
    pipeline.write_reference("dim_legacy", f"old_key,vehicle_key\nTOYO21BB,{HILUX}\n")
    (pipeline.path / "reference/redbook_legacy_map_int.csv").unlink()
    backends.use_snowflake_reference()
    pipeline.update_settings("reference.tables", redbook_legacy_map_int="dim_legacy")
    pipeline.update_settings(
        "reference.columns.redbook_legacy_map_int", legacy_vehicle_key="old_key"
    )
    pipeline.run_provider(make_feed_csv("A", "TOYO21BB"))
    return pipeline


def test_publish_text_money_and_timestamps_round_trip(any_warehouse):
    description = f"{SQL_METACHARACTERS} é😀"
    feed = f"id|redbook|price|comments\n007|{COROLLA}|9990.50|{description}\n"
    any_warehouse.run_provider(feed, provider=SQL_METACHARACTERS)
    ((*values, published_at),) = any_warehouse.run_query(
        "select provider, stock_no, price, description, agvi, published_at from stock_int"
    )
    assert values == [SQL_METACHARACTERS, "007", Decimal("9990.50"), description, None]
    assert abs(published_at - datetime.now(UTC)) < timedelta(minutes=10)


def test_publish_replaces_own_provider_and_keeps_earlier_monitoring_days(any_warehouse):
    any_warehouse.run_provider(make_feed_csv("A"), provider="other")
    any_warehouse.run_provider(make_feed_csv("B", "GONE0001"))
    with time_machine.travel(timedelta(days=1)):
        any_warehouse.run_provider(make_feed_csv("CD"))
    assert sorted(any_warehouse.get_outcomes()) == ["A", "C", "D"]
    query = f"select listings from {MONITORING.name} where provider = 'dms' order by day"
    assert any_warehouse.run_query(query) == [(1,), (2,)]


def test_publish_new_catalogue_column_is_added(any_warehouse):
    any_warehouse.run_provider(make_feed_csv("A"), provider="other")
    vehicles = REFERENCE_CSV["redbook_vehicles"].replace("Body Type", "Shape")
    any_warehouse.write_reference("redbook_vehicles", vehicles)
    any_warehouse.run_provider(make_feed_csv("B"))
    query = "select redbook_body_type, redbook_shape from stock_int order by stock_no"
    assert any_warehouse.run_query(query) == [("Hatch", None), (None, "Hatch")]


def test_publish_after_move_to_snowflake_copies_stock_and_monitoring_history(pipeline, backends):
    with time_machine.travel(timedelta(days=-40)):
        pipeline.run_provider(make_feed_csv("A"))
    pipeline.run_provider(make_feed_csv("B"))
    backends.use_snowflake_warehouse()
    assert pipeline.get_stale_status().causes == [
        StaleCause.SETTINGS_CHANGED,
        StaleCause.WAREHOUSE_BEHIND,
    ]
    pipeline.run_provider()
    assert pipeline.get_outcomes() == {"B": COROLLA}
    assert pipeline.run_query(f"select count(*) from {MONITORING.name}") == [(2,)]


def test_publish_without_changes_opens_no_snowflake_connection(pipeline, backends, monkeypatch):
    def record_connection(**options):
        connections.append(connection := connect(**options))
        return connection

    backends.use_snowflake_warehouse()
    connections, connect = [], snowflake.connector.connect
    monkeypatch.setattr(snowflake.connector, "connect", record_connection)
    pipeline.run_provider(make_feed_csv("A"))
    assert len(connections) == 1
    pipeline.run_provider()
    assert len(connections) == 1


def test_sensor_after_min_sync_interval_requests_run_that_syncs_deferred_commit(pipeline, backends):
    backends.use_snowflake_warehouse()
    pipeline.update_settings("warehouse", min_sync_interval_seconds=600)
    with time_machine.travel(timedelta(days=1)) as clock:
        clock.move_to(datetime.now(UTC).replace(hour=1))  # far from midnight in Sydney
        sensor = SensorDriver(pipeline)
        pipeline.run_provider(make_feed_csv("A"))
        pipeline.run_provider(make_feed_csv("AB"))
        assert sensor.run_tick() == []
        assert sorted(pipeline.get_outcomes()) == ["A"]

        clock.shift(600)
        assert pipeline.get_stale_status().causes == [StaleCause.WAREHOUSE_BEHIND]
        assert sensor.run_tick() == ["dms"]
        assert sorted(pipeline.get_outcomes()) == ["A", "B"]
        clock.shift(600)
        assert sensor.run_tick() == []


def test_publish_table_with_other_owner_fails_and_modifies_nothing(pipeline, backends):
    pipeline.run_provider(make_feed_csv("A"))
    backends.use_snowflake_warehouse()
    pipeline.run_query("create table stock_int as select 'dms' as provider")
    (error,) = pipeline.execute_provider_job().errors
    assert error.error_type == NameConflictError.__name__
    assert "STOCK_INT" in error.message
    assert pipeline.run_query("select * from stock_int") == [("dms",)]
    assert len(pipeline.run_query("show tables in schema stock")) == 1


def test_snowflake_login_encrypted_private_key_publishes(key_pair_pipeline):
    key_pair_pipeline.run_provider(make_feed_csv("A"))
    assert key_pair_pipeline.get_outcomes() == {"A": COROLLA}


def test_snowflake_login_wrong_passphrase_fails_with_private_key_error(key_pair_pipeline):
    key_pair_pipeline.update_settings("snowflake", private_key_password="wrong-passphrase")
    key_pair_pipeline.deliver_file(make_feed_csv("A"))
    key_pair_pipeline.execute_reference_job()
    (error,) = key_pair_pipeline.execute_provider_job().errors
    assert error.error_type == PrivateKeyError.__name__
    assert len(error.message.splitlines()) == 1
    assert "wrong-passphrase" not in error.message


def test_snowflake_reference_renamed_table_and_column_resolves_keys(renamed_reference_pipeline):
    assert renamed_reference_pipeline.get_outcomes() == {"A": HILUX}


def test_snowflake_reference_dropped_table_fails_check_and_keeps_active_version(
    renamed_reference_pipeline, backends
):
    backends.query_snowflake(f"drop table {backends.name}.redbook.dim_legacy")
    summary = renamed_reference_pipeline.execute_reference_job()
    assert summary.errors == []
    assert "DIM_LEGACY" in get_failed_checks(summary)["reference_integrity"].message
    assert renamed_reference_pipeline.get_stale_status() is None
