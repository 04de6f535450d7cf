"""The asset graph, the schedules, and runs of a subset of the assets."""

import os
import subprocess
import sys
from datetime import datetime, timedelta

import dagster as dg
import pytest

from stock_pipeline.dagster_internals.definitions import resolve_job
from stock_pipeline.defs.builder import build_definitions
from stock_pipeline.scheduling.run_spec import JobName, RunSpec
from stock_pipeline.scheduling.staleness import StaleCause
from stock_pipeline.schemas.datasets import ASSET_DATASETS
from stock_pipeline.schemas.published_tables import MONITORING, PUBLISHED_TABLES
from stock_pipeline.schemas.reference_tables import REDBOOK_TABLES
from stock_pipeline.schemas.views import VIEW_TABLES
from stock_pipeline.settings.loader import load_settings
from stock_pipeline_tests.support.harness import (
    CHECKOUT,
    COROLLA,
    REFERENCE_CSV,
    get_failed_checks,
    make_feed_csv,
)

INGESTION_ASSETS = ["raw_feed_files", "stock_listings"]
RESOLUTION_ASSETS = ["enriched_with_vin", "decrypted_keys", "resolved_keys"]
REDBOOK_ASSETS = {table.name for table in REDBOOK_TABLES}
EXTERNAL_ASSETS = {"inbox_files", "redbook_delivery", "overrides_file"}


@pytest.fixture(scope="module")
def definitions(tmp_path_factory):
    return build_definitions(load_settings(tmp_path_factory.mktemp("home")))


@pytest.fixture(scope="module")
def specs(definitions):
    return {spec.key.to_user_string(): spec for spec in definitions.resolve_all_asset_specs()}


def get_upstream_names(spec):
    return {dependency.asset_key.to_user_string() for dependency in spec.deps}


def materialize_asset(pipeline, name):
    return resolve_job(pipeline.definitions, JobName.PUBLISH_STOCK.value).execute_in_process(
        instance=pipeline.instance,
        partition_key="dms",
        asset_selection=[dg.AssetKey(name)],
        raise_on_error=False,
    )


def test_workspace_of_checkout_passes_dagster_validation(tmp_path):
    command = [sys.executable, "-m", "dagster", "definitions", "validate"]
    environment = os.environ | {"STOCK_HOME": str(tmp_path)}
    result = subprocess.run(command, cwd=CHECKOUT, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_assets_have_descriptions_and_tables_have_column_schemas(specs):
    assert [name for name, spec in specs.items() if not spec.description] == []
    for name in specs.keys() - EXTERNAL_ASSETS - {"pipeline_health", "stock_report"}:
        assert specs[name].metadata["dagster/column_schema"].columns, name


def test_assets_are_grouped_by_stage(specs):
    groups = {}
    for name, spec in specs.items():
        groups.setdefault(spec.group_name, set()).add(name)
    assert groups == {
        "reference": {*REDBOOK_ASSETS, "overrides", "redbook_delivery", "overrides_file"},
        "ingestion": {"inbox_files", *INGESTION_ASSETS},
        "resolution": set(RESOLUTION_ASSETS),
        "published": {
            "stock_int",
            "stock_rejected",
            "stock_events",
            "stock_dealers",
            "feed_files",
            "autograb_usage",
            "resolution_monitoring",
            "stock_vehicles",
        },
        "health": {"pipeline_health"},
        "reporting": {"stock_report"},
        "history": {"stock_history", "stock_daily", "stock_changes"},
    }


@pytest.mark.parametrize("table", [*PUBLISHED_TABLES, *VIEW_TABLES], ids=lambda table: table.name)
def test_published_table_or_view_has_asset_with_its_columns(specs, table):
    spec = specs["resolution_monitoring" if table is MONITORING else table.name]
    columns = spec.metadata["dagster/column_schema"].columns
    assert [column.name for column in columns] == list(table.names)


def test_lineage_starts_only_at_external_assets(specs):
    assert {name for name, spec in specs.items() if not spec.deps} == EXTERNAL_ASSETS


@pytest.mark.parametrize(
    ("name", "expected_upstream"),
    [
        ("resolved_keys", {"decrypted_keys", "overrides", *REDBOOK_ASSETS}),
        (
            "stock_daily",
            {*INGESTION_ASSETS, *REDBOOK_ASSETS, "overrides", "stock_events", "stock_rejected"},
        ),
        ("stock_int", {"stock_listings", "resolved_keys", "redbook_vehicles", "overrides"}),
        ("stock_history", {"stock_events"}),
        ("stock_vehicles", {"stock_int", "stock_dealers", "feed_files"}),
        ("stock_changes", {"stock_daily"}),
    ],
)
def test_lineage_asset_declares_all_inputs(specs, name, expected_upstream):
    assert get_upstream_names(specs[name]) == expected_upstream


def test_freshness_policies_cover_stock_int_and_stock_daily(specs):
    policies = {name: s.freshness_policy for name, s in specs.items() if s.freshness_policy}
    assert policies.keys() == {"stock_int", "stock_daily"}
    assert policies["stock_int"].fail_window.to_timedelta() > timedelta(hours=25)


def test_history_schedule_requests_previous_day(pipeline):
    scheduled_at = datetime.now(pipeline.settings.timezone).replace(hour=0, minute=30)
    schedule = pipeline.definitions.resolve_schedule_def("nightly_history")
    request = schedule(dg.build_schedule_context(scheduled_execution_time=scheduled_at))
    assert request.partition_key == str(scheduled_at.date() - timedelta(days=1))


def test_retention_schedule_runs_prune_job_by_default(definitions):
    schedule = definitions.resolve_schedule_def("daily_retention")
    assert schedule.job_name == JobName.PRUNE_RUN_HISTORY
    assert schedule.default_status is dg.DefaultScheduleStatus.RUNNING


def test_materialize_each_asset_in_own_run_publishes(pipeline):
    pipeline.run_provider(make_feed_csv("A"))
    pipeline.deliver_file(make_feed_csv("B"))
    published_assets = ["stock_rejected", "stock_int", "resolution_monitoring"]
    for name in [*INGESTION_ASSETS, *RESOLUTION_ASSETS, *published_assets]:
        result = materialize_asset(pipeline, name)
        assert result.success
        events = result.get_asset_materialization_events()
        assert [event.asset_key for event in events] == [dg.AssetKey(name)]
    assert pipeline.get_outcomes() == {"B": COROLLA}
    assert pipeline.get_stale_status() is None


@pytest.mark.parametrize("name", ["stock_int", "stock_rejected"])
def test_materialize_published_table_with_outdated_keys_fails_and_publishes_nothing(pipeline, name):
    pipeline.run_provider(make_feed_csv("A"))
    pipeline.deliver_file(make_feed_csv("B", "TOYO21BB"))
    assert all(materialize_asset(pipeline, upstream).success for upstream in INGESTION_ASSETS)
    failure = materialize_asset(pipeline, name).failure_data_for_node("published_stock")
    assert failure.user_failure_data.metadata["error_type"].value == "ReconciliationError"
    assert pipeline.get_outcomes() == {"A": COROLLA}
    assert pipeline.get_stale_status().causes == [StaleCause.UNPUBLISHED_FILES]


@pytest.mark.parametrize(
    ("config", "is_accepted"),
    [({}, False), ({"accept_shrunken": False}, False), ({"accept_shrunken": True}, True)],
    ids=["default", "false", "true"],
)
def test_reference_job_accepts_shrunken_table_only_if_config_is_true(pipeline, config, is_accepted):
    pipeline.execute_reference_job()
    header_and_first_row = REFERENCE_CSV["redbook_vehicles"].splitlines(keepends=True)[:2]
    pipeline.write_reference("redbook_vehicles", "".join(header_and_first_row))
    summary = pipeline.execute_spec(
        RunSpec(JobName.REFRESH_REFERENCE, op_config={"redbook_vehicles": config})
    )
    vehicles = pipeline.lake.read_dataset(ASSET_DATASETS["redbook_vehicles"])
    assert vehicles.rows.height == (1 if is_accepted else 3)
    assert ("reference_integrity" not in get_failed_checks(summary)) == is_accepted


def test_reference_config_string_for_boolean_is_invalid(definitions):
    run_config = {"ops": {"redbook_vehicles": {"config": {"accept_shrunken": "false"}}}}
    with pytest.raises(dg.DagsterInvalidConfigError) as raised:
        dg.validate_run_config(resolve_job(definitions, "refresh_reference"), run_config)
    assert [error.stack.levels[-1] for error in raised.value.errors] == ["accept_shrunken"]
