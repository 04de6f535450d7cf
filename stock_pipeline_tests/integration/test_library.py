"""`connect`, and the examples in docs/library.md."""

import importlib
import re
import shutil
from datetime import date, datetime
from unittest.mock import Mock

import dagster as dg
import duckdb
import polars as pl
import pytest

import stock_pipeline
from stock_pipeline.defs.builder import build_definitions
from stock_pipeline.defs.partitions import PROVIDER_PARTITIONS_NAME, build_daily_partitions
from stock_pipeline.demo.mock_autograb import MockAutograb
from stock_pipeline.errors import UsageError
from stock_pipeline.schemas.published_tables import MONITORING, PUBLISHED_TABLES
from stock_pipeline.schemas.views import VIEW_TABLES
from stock_pipeline.storage.lake.stored_file import DamagedObjectError
from stock_pipeline.storage.warehouse.duckdb_warehouse import read_table
from stock_pipeline_tests.support.harness import CHECKOUT, PipelineHarness, make_feed_csv
from stock_pipeline_tests.support.step_runner import StepRunner

CONNECT_EXAMPLE, MERGE_EXAMPLE, RESOURCE_EXAMPLE = re.findall(
    r"```python\n(.*?)```", (CHECKOUT / "docs/library.md").read_text(), re.DOTALL
)
TABLES = (*PUBLISHED_TABLES, *VIEW_TABLES)


@pytest.fixture(scope="module")
def template_path(tmp_path_factory):
    """Return a home with two listings of the provider `dms`, and one of `web`."""
    with MockAutograb({}) as autograb:
        pipeline = PipelineHarness(tmp_path_factory.mktemp("library"), autograb)
    with pipeline.open_state() as state:
        steps = StepRunner(pipeline.settings, state)
        steps.refresh_references()
        for provider, stock_numbers in {"dms": "AB", "web": "C"}.items():
            pipeline.deliver_file(make_feed_csv(stock_numbers), provider=provider)
            steps.publish_provider(provider)
        steps.record_days(datetime.now(pipeline.settings.timezone).date())
    return pipeline.path


@pytest.fixture
def home(template_path, tmp_path, monkeypatch):
    path = shutil.copytree(template_path, tmp_path / "my-home")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STOCK_HOME", str(path))
    return PipelineHarness(path)


def run_example(source):
    exec(source, namespace := {})
    return namespace


def test_connect_example_counts_listings_of_every_provider(home):
    assert sorted(run_example(CONNECT_EXAMPLE)["counts"].rows()) == [("dms", 2), ("web", 1)]


def test_connect_later_commit_and_deleted_files_do_not_change_results(home):
    with stock_pipeline.connect(home.path) as connection:
        home.deliver_file(make_feed_csv("ABX"))
        with home.open_state() as state:
            StepRunner(home.settings, state).publish_provider()
        shutil.rmtree(home.path / ".stock/lake")
        cursor = connection.cursor()
        assert {row[0] for row in cursor.sql("show tables").fetchall()} == {t.name for t in TABLES}
        for name in ("stock_int", "stock_history", "stock_daily"):
            rows = cursor.sql(f"select stock_no from {name} order by 1").fetchall()
            assert rows == [("A",), ("B",), ("C",)]


def test_connect_s3_lake_stays_readable_after_deletion(home, bucket, monkeypatch):
    lake_path = home.path / ".stock/lake"
    for path in lake_path.glob("published/web/*"):
        bucket.put_object(Key=f"lake/{path.relative_to(lake_path)}", Body=path.read_bytes())
    monkeypatch.setenv("STOCK_LAKE__URL", f"s3://{bucket.name}/lake")
    with stock_pipeline.connect(tables=["stock_history", "stock_int"]) as connection:
        bucket.objects.delete()
        assert connection.sql("select stock_no from stock_int").fetchall() == [("C",)]
        names = connection.sql("show tables").fetchall()
        assert names == [("stock_events",), ("stock_history",), ("stock_int",)]


def test_connect_write_statements_raise(home):
    with stock_pipeline.connect(tables=["stock_int"]) as connection:
        for statement in (
            "delete from stock_int",
            "update stock_int set price = 1",
            "create table copied as from stock_int",
            "copy stock_int to 'copied.csv'",
            "set enable_external_access = true",
        ):
            with pytest.raises(duckdb.Error):
                connection.execute(statement)


def test_connect_corrupt_file_raises_damaged_object_error(home):
    [path] = home.path.glob(".stock/lake/published/web/stock_dealers.*")
    path.write_bytes(b"")
    with pytest.raises(DamagedObjectError):
        stock_pipeline.connect()


@pytest.mark.parametrize("arguments", [{"home": "missing"}, {"tables": ["stock"]}])
def test_connect_unknown_home_or_table_raises_usage_error(home, arguments):
    with pytest.raises(UsageError):
        stock_pipeline.connect(**arguments)


def test_merge_example_loads_inputs_and_keeps_pipeline_in_process(home, monkeypatch):
    importlib.reload(importlib.import_module("stock_pipeline.definitions"))
    handle_output = Mock(return_value=None)
    monkeypatch.setattr(dg.UPathIOManager, "handle_output", handle_output)
    defs, instance = run_example(MERGE_EXAMPLE)["defs"], home.instance
    instance.add_dynamic_partitions(PROVIDER_PARTITIONS_NAME, ["dms"])
    executors = {job.name: job.executor_def.name for job in defs.resolve_all_job_defs()}
    assert executors.pop("__ASSET_JOB") == "multiprocess"
    assert set(executors.values()) == {"in_process"}

    # Select the pipeline's assets too, so that the inputs are outputs of the same run.
    names = ["stock_int", "resolution_monitoring", "listings_by_provider", "stock_numbers"]
    result = defs.resolve_implicit_global_asset_job_def().execute_in_process(
        instance=instance, partition_key="dms", asset_selection=list(map(dg.AssetKey, names))
    )
    outputs = {
        context.asset_key.to_user_string(): sorted(rows.rows())
        for (context, rows), _ in handle_output.call_args_list
    }
    assert outputs == {
        "listings_by_provider": [("dms", 2), ("web", 1)],
        "stock_numbers": [("D1", "A"), ("D1", "B")],
    }
    checks = {check.check_name: check for check in result.get_asset_check_evaluations()}
    assert checks["has_listings"].metadata["count"].value == 3


def test_io_manager_loads_every_published_table_and_mapped_days(home):
    names = {MONITORING.name: "resolution_monitoring"}
    tables = {names.get(table.name, table.name): table for table in TABLES}
    partitions, inputs = build_daily_partitions(home.settings), {}

    ins = {name: dg.AssetIn(partition_mapping=dg.AllPartitionMapping()) for name in tables}

    @dg.asset(ins=ins | {"stock_daily": dg.AssetIn()}, partitions_def=partitions)
    def consumer(**frames: pl.DataFrame) -> None:
        inputs.update(frames)

    defs = dg.Definitions.merge(home.definitions, dg.Definitions([consumer]))
    defs.resolve_implicit_global_asset_job_def().execute_in_process(
        partition_key=partitions.get_last_partition_key(), asset_selection=[consumer.key]
    )
    for name, table in tables.items():
        assert set(table.names) <= set(inputs[name].columns)
    assert (inputs["stock_int"].height, inputs["stock_daily"].height) == (3, 3)


def test_read_table_other_day_returns_no_rows(home):
    assert read_table(home.lake, "stock_daily", days=[date(2026, 1, 1)]).height == 0


def test_definitions_without_merge_materialize_in_process(home):
    job = build_definitions(home.settings).resolve_implicit_global_asset_job_def()
    assert job.executor_def.name == "in_process"


def test_resource_example_replaces_warehouse(home):
    namespace = run_example(RESOURCE_EXAMPLE)
    assert isinstance(namespace["defs"].resources["warehouse"], namespace["PrintingWarehouse"])
