"""Durable commits, damaged lake files, and missing database privileges."""

import os
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa

from stock_pipeline import factories
from stock_pipeline.errors import StorageError
from stock_pipeline.storage.lake.stored_file import DamagedObjectError
from stock_pipeline.storage.lake.verification import find_damage
from stock_pipeline.storage.state.database import StateDatabase
from stock_pipeline_tests.support.harness import make_feed_csv


def truncate_files(pipeline, pattern):
    """Empty the lake files that match `pattern`, and return their keys."""
    root = Path(pipeline.lake.store.url)
    paths = list(root.glob(pattern))
    for path in paths:
        path.write_bytes(b"")
    return [str(path.relative_to(root)) for path in paths]


def test_run_syncs_every_lake_file_and_its_directory(pipeline, runner, monkeypatch):
    root, synced_inodes = Path(pipeline.lake.store.url), set()
    existing_paths = set(root.rglob("*"))
    monkeypatch.setattr(os, "fsync", lambda fd: synced_inodes.add(os.fstat(fd).st_ino))
    pipeline.deliver_file(make_feed_csv("A"))
    runner.publish_provider()
    new_paths = set(root.rglob("*")) - existing_paths
    assert root / "raw" in new_paths
    assert [path for path in new_paths if path.stat().st_ino not in synced_inodes] == []


@pytest.mark.parametrize("name", ["manifest.json", "*.parquet"])
def test_run_with_damaged_derived_data_rebuilds_it_without_events(pipeline, runner, name):
    path = pipeline.deliver_file(make_feed_csv("AB"))
    runner.publish_provider()
    path.unlink()
    keys = [
        key
        for dataset in ("raw_feed_files", "stock_listings", "resolved_keys")
        for key in truncate_files(pipeline, f"{dataset}/dms/{name}")
    ]
    damage = find_damage(pipeline.lake)
    assert {(item.key, item.is_derived) for item in damage} == {(key, True) for key in keys}
    assert pipeline.get_stale_status() is not None
    runner.publish_provider()
    assert pipeline.run_query("select event from stock_events") == [("listed",)] * 2
    assert find_damage(pipeline.lake) == []
    assert pipeline.get_stale_status() is None


@pytest.mark.parametrize("name", ["manifest.json", "rows.*"])
def test_damaged_reference_table_is_stale_and_is_rebuilt(pipeline, runner, name):
    truncate_files(pipeline, f"redbook_vehicles/{name}")
    planner = factories.create_planner(pipeline.settings, runner.state)
    assert [table.name for table in planner.find_changed_references()] == ["redbook_vehicles"]
    runner.refresh_references()
    assert find_damage(pipeline.lake) == []


def test_damaged_published_and_archived_files_raise_with_key(pipeline, runner):
    pipeline.deliver_file(make_feed_csv("AB"))
    runner.publish_provider()
    (path,) = Path(pipeline.lake.store.url).glob("published/dms/stock_rejected.*")
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    key = f"published/dms/{path.name}"
    for read in (pipeline.get_outcomes, runner.publish_provider):
        with pytest.raises(DamagedObjectError) as raised:
            read()
        assert raised.value.key == key

    (archive_key,) = truncate_files(pipeline, "raw/*/*")
    damage = find_damage(pipeline.lake)
    assert [(item.key, item.is_derived) for item in damage] == [(archive_key, False), (key, False)]

    path.unlink()
    planner = factories.create_planner(pipeline.settings, runner.state)
    assert planner.plan_providers(["dms"], {}).errors["dms"].key == key


def test_state_database_permission_errors_name_grants_that_fix_them(pipeline, backends):
    url, role = backends.use_postgresql_state(), backends.name
    role_url = sa.make_url(url).set(username=role, password="secret").render_as_string(False)

    def verify_access():
        with closing(StateDatabase(pipeline.path, role_url)) as state:
            state.verify_table_access()

    def execute_as_owner(statement):
        with owner.begin_transaction() as connection:
            connection.exec_driver_sql(statement)

    with pipeline.open_state() as owner:
        execute_as_owner(
            f"CREATE ROLE {role} LOGIN PASSWORD 'secret';"
            f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role};"
            f"REVOKE UPDATE ON file_rollbacks FROM {role};"
            f"REVOKE CONNECT ON DATABASE {backends.name} FROM PUBLIC;"
            "REVOKE ALL ON SCHEMA public FROM PUBLIC"
        )
        for object_type in ("DATABASE", "SCHEMA", "TABLE"):
            with pytest.raises(StorageError) as raised:
                verify_access()
            (line,) = str(raised.value).splitlines()
            grant = line[line.index("GRANT ") :]
            assert f" ON {object_type} " in grant
            execute_as_owner(grant)
        verify_access()
