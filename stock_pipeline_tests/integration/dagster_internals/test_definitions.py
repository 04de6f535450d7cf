import warnings

import dagster as dg

from stock_pipeline.dagster_internals.definitions import (
    ASSET_PARTITION_RANGE_END_TAG,
    ASSET_PARTITION_RANGE_START_TAG,
    PARTITION_NAME_TAG,
    AssetJob,
    resolve_job,
)


@dg.asset(partitions_def=dg.StaticPartitionsDefinition(list("abcd")), output_required=False)
def partitioned_asset(context, received_keys: dg.ResourceParam[list]):
    received_keys.extend(context.partition_keys)
    yield from ()


def build_job(received_keys):
    definitions = dg.Definitions(
        assets=[partitioned_asset],
        jobs=[dg.define_asset_job("asset_job")],
        resources={"received_keys": received_keys},
    )
    with warnings.catch_warnings(action="error"):
        return resolve_job(definitions, "asset_job")


def test_asset_job_is_type_that_define_asset_job_returns():
    assert type(dg.define_asset_job("asset_job")) is AssetJob


def test_resolve_job_asset_job_binds_resources_without_warning():
    received_keys = []
    build_job(received_keys).execute_in_process(partition_key="b")
    assert received_keys == ["b"]


def test_partition_name_tag_holds_partition_key_of_run():
    result = build_job([]).execute_in_process(partition_key="c")
    assert result.dagster_run.tags[PARTITION_NAME_TAG] == "c"


def test_partition_range_tags_select_inclusive_range():
    received_keys = []
    tags = {ASSET_PARTITION_RANGE_START_TAG: "b", ASSET_PARTITION_RANGE_END_TAG: "d"}
    build_job(received_keys).execute_in_process(tags=tags)
    assert received_keys == ["b", "c", "d"]
