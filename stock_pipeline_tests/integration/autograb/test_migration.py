"""The responses that format version 1 cached."""

import json
import time

import pytest
import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations

from stock_pipeline.autograb.response_cache import ResponseCache
from stock_pipeline.storage.state.database import VERSION_TABLE
from stock_pipeline.storage.state.migrations.versions import format_version_1
from stock_pipeline_tests.integration.autograb.lookups import look_up_listings
from stock_pipeline_tests.support.harness import COROLLA


def create_version_1_cache(pipeline, rows):
    """Store `rows`, each an agvi with the status and the body of its response."""
    directory = pipeline.settings.data_directory
    directory.mkdir(exist_ok=True)
    engine = sa.create_engine(f"sqlite:///{directory}/state.sqlite", poolclass=sa.NullPool)
    with engine.begin() as connection, Operations.context(MigrationContext.configure(connection)):
        format_version_1.upgrade()
        connection.exec_driver_sql(f"CREATE TABLE {VERSION_TABLE} AS SELECT '0001' AS version_num")
        insert = f"INSERT INTO answers VALUES ('agvi', ?, ?, ?, {time.time()})"
        connection.exec_driver_sql(insert, rows)


def read_cache(pipeline):
    with pipeline.open_state() as state:
        return ResponseCache(state).read_all_responses()


def test_migration_cached_failures_are_deleted_and_results_remain(pipeline):
    responses = {
        "found": (200, {"vehicle": {"id": "found"}}),
        "null": (200, {"success": True, "vehicle": None}),
        "unknown": (404, {"error": True}),
        "gateway": (404, {"message": "Not Found"}),
        "invalid": (400, {"error": True}),
        "unprocessable": (422, {"error": True}),
        "unsuccessful": (200, {"success": False, "vehicle": None}),
        "mismatched": (200, {"vehicle": {"id": "other"}}),
    }
    rows = [(code, status, json.dumps(body)) for code, (status, body) in responses.items()]
    create_version_1_cache(pipeline, rows)
    assert sorted(read_cache(pipeline)["code"]) == ["found", "null", "unknown"]


@pytest.mark.parametrize(
    ("prefix", "echoed_key"),
    [("", "secret/key"), ("", r"secret\/\u006bey"), ("\N{BYTE ORDER MARK}", "secret/key")],
)
def test_migration_echoed_api_key_is_redacted_by_first_run_with_key(
    pipeline, autograb, prefix, echoed_key
):
    body = f'{prefix}{{"vehicle": {{"redbook_code": "{COROLLA}"}}, "echo": "{echoed_key}"}}'
    create_version_1_cache(pipeline, [("A1", 200, body)])
    for api_key in ("", "secret/key"):
        pipeline.update_settings("autograb", api_key=api_key)
        assert look_up_listings(pipeline, [{"agvi": "A1"}])[0] == [COROLLA]
    assert json.loads(read_cache(pipeline)["body"].item())["echo"] == "***"
    assert autograb.requests == []
