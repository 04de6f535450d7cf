"""Generate `home.tar.xz` with the last release that writes format version 1, commit e871e31.

This script imports that release's modules, so it does not run in the checkout's environment:

    mkdir /tmp/v1 && git archive e871e31 | tar -x -C /tmp/v1
    uv venv --python 3.14 /tmp/v1/.venv
    uv pip install --python /tmp/v1/.venv --constraints /tmp/v1/constraints.txt \
        /tmp/v1 "fakesnow[server]" time-machine
    /tmp/v1/.venv/bin/python stock_pipeline_tests/e2e/format_version_1/generate_archive.py

The archive contains:

    home/           the inbox, the reference files, the lake and the SQLite state database
    tables/         the release's result of `SELECT *` for each published table and view
    metadata.json   the final time, the settings, the sensor cursor and the Snowflake DDL
"""

import io
import json
import os
import shutil
import sqlite3
import tarfile
import tempfile
import threading
import time
import uuid
import zipfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import override
from unittest import mock

import dagster as dg
import polars as pl
import snowflake.connector
import time_machine
from fakesnow import server as run_fakesnow
from snowflake.connector.cursor import SnowflakeCursor
from stock_pipeline.alerts.delivery import deliver
from stock_pipeline.autograb.terms import Lookup
from stock_pipeline.demo.simulator import API_KEY, Simulator
from stock_pipeline.orchestration import names
from stock_pipeline.orchestration.build import build_definitions
from stock_pipeline.orchestration.dead_runs import sign_of_life
from stock_pipeline.orchestration.parts import open_home
from stock_pipeline.orchestration.reports import Task
from stock_pipeline.orchestration.sensor import tick
from stock_pipeline.orchestration.worker import execute
from stock_pipeline.settings.load import load_settings
from stock_pipeline.tables import PUBLISHED
from stock_pipeline.views import VIEWS

from stock_pipeline.demo.catalogue import encrypt
from stock_pipeline.storage.warehouse import query

ARCHIVE_PATH = Path(__file__).with_name("home.tar.xz")
FIRST_DAY = datetime(2026, 12, 7, 1, tzinfo=UTC)  # noon in the default time zone
HISTORY_TAGS = {names.FIRST_DAY_TAG: "2026-12-07", names.LAST_DAY_TAG: "2026-12-09"}
MAX_FILE_BYTES = 2_000

COROLLA, HILUX, RANGER = "AUVTOYO2020AAAA", "AUVTOYO2021BBBB", "AUVFORD2022CCCC"
CIPHER_KEY = "Decembr!"
KNOWN_VIN, UNKNOWN_VIN, LEASED_VIN = "JTDBR32E720123456", "JTDBR32E720654321", "JTDBR32E720918273"
AGVI = "5804870883868672"
AUTOGRAB_RESPONSES = {
    f"/v2/vehicles/vins/{KNOWN_VIN}": {
        "success": True,
        "confidence": "standard",
        "vehicle": {"id": "1", "redbook_code": HILUX},
    },
    f"/v2/vehicles/{AGVI}": {"success": True, "vehicle": {"id": AGVI, "redbook_code": RANGER}},
}
REFERENCE_FILES = {
    "reference/redbook_vehicles.csv": (
        "vehicle_key,make,model,year,Body Type\n"
        f"{COROLLA},Toyota,Corolla,2020,Hatch\n"
        f"{HILUX},Toyota,HiLux,2021,Ute\n"
        f"{RANGER},Ford,Ranger,2022,Ute\n"
    ),
    "reference/redbook_legacy_map_int.csv": f"legacy_vehicle_key,vehicle_key\nTOYO21BB,{HILUX}\n",
    "reference/redbook_vehicle_key_nvic_mappings.csv": f"nvic,vehicle_key\n0ABC22,{RANGER}\n",
    "reference/redbook_cipher_key_int.csv": f"cipher_key,effective_date\n{CIPHER_KEY},2026-10-01\n",
    "overrides.csv": (
        f"vin,provider,dealer_id,stock_no,vehicle_key,note\n,dms,D1,OVERRIDDEN,{RANGER},Inspected\n"
    ),
}


class WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()

    @override
    def log_message(self, *_):
        pass


class ReleasedPipeline:
    """Runs the release in this process, on the home at `path`."""

    def __init__(self, path, settings):
        self.path, self.instance = path, dg.DagsterInstance.ephemeral()
        self.write_settings(settings)

    def write_settings(self, settings):
        """Write stock.toml from `settings`, which maps each dotted name to its value."""
        lines = (f"{name} = {json.dumps(value)}\n" for name, value in settings.items())
        self.write_file("stock.toml", "".join(lines))

    def write_file(self, name, content):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        # The file system ignores the simulated clock. Whole seconds survive the archive exactly.
        os.utime(path, (int(time.time()),) * 2)

    def deliver_feed(self, dealer_id, rows):
        header = "dealer_id,stock_no,redbook_code,vin,price\n"
        content = header + "".join(f"{dealer_id},{row}\n" for row in rows)
        self.write_file(f"inbox/dms/{dealer_id}_{datetime.now(UTC):%Y%m%d}.csv", content)

    def execute_job(self, provider=None, tags=None):
        definitions = build_definitions(load_settings(self.path))
        with open_home(self.path) as home:
            task = Task(provider, tags or {})
            report = execute(task, home, definitions, self.instance, lambda _: None)
            assert report.errors == [], report.errors
            assert deliver(home.state, home.settings.alerts) == []


def make_rows(prefix, row_count):
    return [f"{prefix}{index},{COROLLA},,20000" for index in range(row_count)]


def build_zip():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("Y1.json", json.dumps([{"stock_no": "AGVI", "agvi": AGVI, "price": 41e3}]))
        archive.writestr("Y2.csv", "stock_no,nvic,price\nNVIC,0ABC22,39990.50\n")
    return buffer.getvalue()


def run_scenario(pipeline, clock):
    """Publish a feed that later expires, and then four consecutive days."""
    for name, content in REFERENCE_FILES.items():
        pipeline.write_file(name, content)
    pipeline.deliver_feed("D9", [f"EXPIRED,{COROLLA},,9000"])
    pipeline.execute_job()
    pipeline.execute_job("dms")

    permanent_rows = [
        f"ENCRYPTED,{encrypt(HILUX, CIPHER_KEY)},,45000",
        "LEGACY,TOYO21BB,,44000",
        "OVERRIDDEN,,,52000",
        f"VINFOUND,,{KNOWN_VIN},43000",
        f"VINUNKNOWN,,{UNKNOWN_VIN},15000",
        f"MALFORMED,{COROLLA},,21000,surplus: cell,surplus",
    ]
    clock.move_to(FIRST_DAY)
    pipeline.deliver_feed(
        "D1", [*permanent_rows, f"REPRICED,{COROLLA},,25000", f"DELISTED,{COROLLA},,26000"]
    )
    pipeline.deliver_feed("D2", make_rows("HELD", 8))
    pipeline.deliver_feed("D3", make_rows("RELEASED", 8))
    pipeline.write_file("inbox/auction/stock.zip", build_zip())
    pipeline.execute_job("dms")
    pipeline.execute_job("auction")

    permanent_rows += [f"REPRICED,{COROLLA},,24000", f"SECONDDAY,{RANGER},,50000"]
    clock.shift(timedelta(days=1))
    pipeline.deliver_feed("D1", permanent_rows)
    pipeline.deliver_feed("D3", make_rows("RELEASED", 1))
    pipeline.execute_job("dms")
    with open_home(pipeline.path) as home:
        home.ledger("dms").release("D3")
        home.ledger("dms").wake()
    pipeline.execute_job("dms")

    clock.shift(timedelta(days=1))
    pipeline.deliver_feed("D1", [*permanent_rows, f"THIRDDAY,{HILUX},,47000"])
    pipeline.deliver_feed("D2", make_rows("HELD", 1))
    pipeline.write_file("inbox/auction/refused.csv", "<html><body>Login required</body></html>")
    pipeline.write_file("inbox/auction/oversized.csv", "stock_no\n" + "X\n" * MAX_FILE_BYTES)
    pipeline.execute_job("dms")
    pipeline.execute_job("auction")

    clock.shift(timedelta(days=1))
    pipeline.execute_job(tags=HISTORY_TAGS)
    pipeline.execute_job("dms")
    pipeline.execute_job("auction")


def record_sensor_cursor(pipeline, clock):
    """Return the cursor after the sensor has twice requested a run of `dms` that never starts."""
    with open_home(pipeline.path) as home:
        home.ledger("dms").wake()
    cursor = None
    for _ in range(2):
        clock.shift(timedelta(minutes=6))  # longer than limits.first_retry_minutes
        cursor = tick(dg.build_sensor_context(pipeline.instance, cursor), pipeline.path).cursor
    return cursor


def export_home(home_path, output_directory):
    """Copy the home while a run lease and a lookup lease are held, as a killed run leaves it."""
    excluded = shutil.ignore_patterns("stock.toml", "state.sqlite*", "locks", "traces", "dagster")
    shutil.copytree(home_path, output_directory / "home", ignore=excluded)
    (output_directory / "tables").mkdir()
    with open_home(home_path) as home, sign_of_life(home, str(uuid.uuid4())):
        home.answers("auction").claim([Lookup("vin", LEASED_VIN)])
        with (
            closing(sqlite3.connect(home_path / ".stock/state.sqlite")) as source,
            closing(sqlite3.connect(output_directory / "home/.stock/state.sqlite")) as target,
        ):
            source.backup(target)
        for table in [*PUBLISHED, *(view.table for view in VIEWS)]:
            with query(home.lake, f"select * from {table.name}") as cursor:
                rows = pl.DataFrame(cursor.to_arrow_table())
            rows.write_parquet(output_directory / f"tables/{table.name}.parquet")


def record_snowflake_ddl(pipeline, settings):
    """Publish to fakesnow, and return the SQL and parameters of each permanent object's DDL."""
    with run_fakesnow() as login:
        snowflake.connector.connect(**login, database="stock", schema="stock").close()
        snowflake_settings = {
            "warehouse.kind": "snowflake",
            "warehouse.database": "stock",
            "warehouse.schema": "stock",
            "snowflake.account": "test",
            "snowflake.user": "test",
            "snowflake.password": "test",
            "snowflake.options.host": "127.0.0.1",
            "snowflake.options.port": login["port"],
            "snowflake.options.protocol": "http",
        }
        pipeline.write_settings(settings | snowflake_settings)
        with mock.patch.object(
            SnowflakeCursor, "execute", autospec=True, side_effect=SnowflakeCursor.execute
        ) as execute_spy:
            pipeline.execute_job("dms")
    return [
        {"sql": sql, "parameters": parameters[0] if parameters else None}
        for _, sql, *parameters in (call.args for call in execute_spy.call_args_list)
        if sql.startswith(("CREATE", "ALTER TABLE")) and "TRANSIENT" not in sql
    ]


def remove_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    os.environ |= {
        "AWS_EC2_METADATA_DISABLED": "true",
        "DAGSTER_DISABLE_TELEMETRY": "1",
        "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
    }
    for name in [name for name in os.environ if name.startswith("STOCK_")]:
        del os.environ[name]
    with (
        tempfile.TemporaryDirectory() as directory,
        Simulator(AUTOGRAB_RESPONSES) as autograb,
        HTTPServer(("127.0.0.1", 0), WebhookHandler) as webhook,
        time_machine.travel(FIRST_DAY - timedelta(days=35)) as clock,
    ):
        threading.Thread(target=webhook.serve_forever, daemon=True).start()
        settings = {
            "autograb.base_url": autograb.url,
            "autograb.api_key": API_KEY,
            "alerts.urls": [f"json://127.0.0.1:{webhook.server_port}/alerts"],
            "feeds.max_file_bytes": MAX_FILE_BYTES,
        }
        pipeline = ReleasedPipeline(Path(directory, "home"), settings)
        output_directory = Path(directory, "output")
        run_scenario(pipeline, clock)
        sensor_cursor = record_sensor_cursor(pipeline, clock)
        export_home(pipeline.path, output_directory)
        metadata = {
            "created_at": time.time(),
            "settings": settings,
            "sensor_cursor": sensor_cursor,
            "snowflake_ddl": record_snowflake_ddl(pipeline, settings),
        }
        (output_directory / "metadata.json").write_text(json.dumps(metadata, indent=1))
        with tarfile.open(ARCHIVE_PATH, "w:xz") as archive:
            for path in sorted(output_directory.iterdir()):
                archive.add(path, path.name, filter=remove_owner)
        webhook.shutdown()


if __name__ == "__main__":
    main()
