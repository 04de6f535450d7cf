"""Restore `home.tar.xz` into a test's backends, and read what format version 1 stored."""

import hashlib
import json
import shutil
import tarfile
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import sqlalchemy as sa
from alembic import command, config

from stock_pipeline.storage.state import migrations
from stock_pipeline.storage.state.database import VERSION_TABLE

PROVIDERS = ("auction", "dms")
LEASED_VIN = "JTDBR32E720918273"  # a killed run of `auction` left its lookup lease behind

_ALERT_COLUMNS = {"place": "scope", "subjects": "affected_ids"}
# Version 1 table: (current table, renamed columns). Importing this would hide a migration's error.
_CURRENT_NAMES = {
    "answers": ("autograb_responses", {"answered_at": "fetched_at"}),
    "arrivals": ("received_files", {"problem": "read_error"}),
    "budget": ("daily_call_counts", {"spent": "call_count"}),
    "claims": ("lookup_leases", {}),
    "releases": ("hold_releases", {}),
    "running": ("run_leases", {}),
    "sealed": ("encrypted_secrets", {"name": "key_sha256", "content": "ciphertext"}),
    "told": ("sent_notifications", _ALERT_COLUMNS),
    "troubles": ("active_alerts", _ALERT_COLUMNS),
    "usage": ("autograb_usage", {}),
    "wakings": ("provider_invalidations", {"count": "invalidation_count"}),
}
_CURRENT_ALERT_NAMES = {"held_removals of stock_listings": "held_removals of stock_int"}


class ReleasedArchive:
    """The archive, extracted into `directory`. Tests copy from it and do not modify it."""

    def __init__(self, directory):
        with tarfile.open(Path(__file__).with_name("home.tar.xz")) as archive:
            archive.extractall(directory)
        metadata = json.loads((directory / "metadata.json").read_text())
        self.created_at = metadata["created_at"]  # epoch seconds
        self.sensor_cursor = metadata["sensor_cursor"]
        self.tables = {path.stem: pl.read_parquet(path) for path in directory.glob("tables/*")}
        # The view no longer has rejected rows, which are those without a key.
        self.tables["stock_changes"] = self.tables["stock_changes"].drop_nulls(
            "redbook_vehicle_key"
        )
        self._settings, self._snowflake_ddl = metadata["settings"], metadata["snowflake_ddl"]
        self._home = directory / "home"

    def restore_home(self, pipeline, webhook):
        """Copy the home to `pipeline`, with `webhook` as the target that received its alerts."""
        shutil.copytree(self._home, pipeline.path, dirs_exist_ok=True)
        (old_url,), new_url = self._settings["alerts.urls"], f"json://{webhook.address}"
        pipeline.update_settings("feeds", max_file_bytes=self._settings["feeds.max_file_bytes"])
        pipeline.update_settings("alerts", urls=[new_url])
        # A target is stored as the digest of its URL, and the webhook's port differs in each test.
        with connect_to_state(pipeline) as connection:
            connection.execute(
                sa.text("UPDATE told SET target = :new WHERE target = :old"),
                {"old": _hash_url(old_url), "new": _hash_url(new_url)},
            )

    def restore_snowflake_schema(self, pipeline, backends):
        """Create the release's tables and views in fakesnow, and insert the tables' rows."""
        backends.use_snowflake_warehouse()
        for statement in self._snowflake_ddl:
            literals = tuple(map(_to_sql_literal, statement["parameters"] or ()))
            backends.query_snowflake(statement["sql"] % literals if literals else statement["sql"])
        ddl = "\n".join(statement["sql"] for statement in self._snowflake_ddl)
        for name, rows in self.tables.items():
            if f'CREATE TABLE "{name.upper()}"' in ddl:
                values = (f"({', '.join(map(_to_sql_literal, row))})" for row in rows.rows())
                backends.query_snowflake(
                    f"insert into {name} ({format_columns(rows)}) values {', '.join(values)}"
                )
        # Record this warehouse as the published one. Otherwise a run reloads it as a new one.
        for path in pipeline.path.glob(".stock/lake/published/*/manifest.json"):
            manifest = json.loads(path.read_text())
            manifest["notes"]["warehouse"] = pipeline.settings.warehouse_name
            path.write_text(json.dumps(manifest))


def reject_held_listing(pipeline, stock_no):
    """Move a held row of `dms` to `stock_rejected`, as version 1 did when its key was retired."""
    directory = pipeline.path / ".stock/lake/published/dms"
    manifest = json.loads((directory / "manifest.json").read_text())
    stock_path, rejected_path = (
        directory / manifest["files"][name] for name in ("stock_int", "stock_rejected")
    )
    stock, rejected = (
        pl.read_parquet(stock_path.read_bytes()),
        pl.read_parquet(rejected_path.read_bytes()),
    )
    row = stock.filter(stock_no=stock_no).with_columns(reason=pl.lit("key_not_in_catalogue"))
    pl.concat([rejected, row], how="diagonal").select(rejected.columns).write_parquet(rejected_path)
    stock.remove(stock_no=stock_no).write_parquet(stock_path)
    manifest["notes"]["counts"]["published"] -= 1
    manifest["notes"]["counts"]["rejected"] += 1
    (directory / "manifest.json").write_text(json.dumps(manifest))


def move_lake_to_s3(pipeline, backends):
    local_lake = pipeline.path / ".stock/lake"
    backends.use_s3_lake()
    store = pipeline.lake.store
    for path in local_lake.rglob("*"):
        if path.is_file():
            store.write_object(path.relative_to(local_lake).as_posix(), path.read_bytes())
    shutil.rmtree(local_lake)


def move_state_to_postgresql(pipeline, backends):
    """Replace the SQLite state with a PostgreSQL database at revision 0001 that has its rows."""
    rows_by_table = read_state_rows(pipeline)
    (pipeline.path / ".stock/state.sqlite").unlink()
    backends.use_postgresql_state()
    with connect_to_state(pipeline) as connection:
        options = config.Config(
            attributes={"connection": connection, "version_table": VERSION_TABLE}
        )
        options.set_main_option("script_location", str(Path(migrations.__file__).parent))
        command.upgrade(options, "0001")
        for table in _list_tables(connection):
            # Like the release, copy `release_id` and do not advance its sequence.
            connection.execute(table.insert(), rows_by_table[table.name])


@contextmanager
def connect_to_state(pipeline):
    """Yield a connection to the state database, in a transaction, without migrating it."""
    settings = pipeline.settings
    url = settings.state.url.get_secret_value().replace("postgresql:", "postgresql+psycopg2:")
    url = url or f"sqlite:///{settings.data_directory}/state.sqlite"
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        yield connection


def read_state_rows(pipeline):
    """Return the rows of each state table as dictionaries, whatever the format version."""
    with connect_to_state(pipeline) as connection:
        return {
            table.name: [dict(row) for row in connection.execute(table.select()).mappings()]
            for table in _list_tables(connection)
        }


def to_current_names(version_1_rows):
    """Return a version 1 result of `read_state_rows` with the current table and column names."""
    renamed = {}
    for old_name, rows in version_1_rows.items():
        new_name, columns = _CURRENT_NAMES[old_name]
        renamed[new_name] = [
            {columns.get(name, name): value for name, value in row.items()} for row in rows
        ]
    for row in (*renamed["active_alerts"], *renamed["sent_notifications"]):
        row["name"] = _CURRENT_ALERT_NAMES.get(row["name"], row["name"])
    return renamed


def format_columns(frame):
    """Return the columns of `frame` as a SQL list that DuckDB and Snowflake both accept."""
    return ", ".join(f'"{name.upper()}"' for name in frame.columns)


def _list_tables(connection):
    (metadata := sa.MetaData()).reflect(connection)
    return [table for table in metadata.sorted_tables if table.name != VERSION_TABLE]


def _hash_url(url):
    return hashlib.sha256(url.encode()).hexdigest()


def _to_sql_literal(value):
    return "NULL" if value is None else f"'{str(value).replace("'", "''")}'"
