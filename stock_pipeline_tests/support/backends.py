"""Switching each part of a harness to its production backend, through settings alone."""

import os
from functools import cached_property

import psycopg2
import snowflake.connector

from stock_pipeline.schemas.declarations import TIME
from stock_pipeline.schemas.published_tables import (
    FEED_FILES,
    MONITORING,
    STOCK_DEALERS,
    STOCK_EVENTS,
    STOCK_INT,
    STOCK_REJECTED,
)
from stock_pipeline_tests.support.servers import POSTGRES_PASSWORD

SNOWFLAKE_PASSWORD = "snow-s3cret-word"
# Unlike the event log, these do not depend on how many commits it took to reach them.
STATE_TABLES = (
    STOCK_INT,
    STOCK_REJECTED,
    STOCK_DEALERS,
    FEED_FILES,
    MONITORING,
)


class ProductionBackends:
    def __init__(self, pipeline, get_fixture):
        self._pipeline, self._get_fixture = pipeline, get_fixture
        self.name = f"t{os.urandom(4).hex()}"  # of this test's databases and queue

    def use_s3_inbox(self):
        self._pipeline.bucket = self._get_fixture("bucket")
        self._pipeline.update_settings("inbox", url=f"s3://{self._pipeline.bucket.name}/inbox")

    def use_s3_lake(self):
        self._pipeline.update_settings("lake", url=f"s3://{self._get_fixture('bucket').name}/lake")

    def use_postgresql_state(self, port=None):
        """Create a database, and return its URL. `port` can be that of a proxy."""
        origin = f"postgresql://stock:{POSTGRES_PASSWORD}@127.0.0.1"
        server_port = self._get_fixture("postgres_port")
        admin = psycopg2.connect(f"{origin}:{server_port}/postgres")
        admin.autocommit = True
        admin.cursor().execute(f"create database {self.name}")
        admin.close()
        url = f"{origin}:{port or server_port}/{self.name}"
        self._pipeline.update_settings("state", url=url)
        return url

    def use_snowflake_warehouse(self, port=None):
        """Publish to fakesnow, and send the harness's queries there too."""
        self._configure_login(port)
        self._pipeline.update_settings(
            "warehouse", kind="snowflake", database=self.name, schema="stock"
        )
        self._pipeline.run_query = self.query_snowflake

    def use_snowflake_reference(self):
        """Move the home's reference files into Snowflake tables."""
        self._configure_login()
        self.query_snowflake("create schema redbook")
        for path in self._pipeline.path.glob("reference/*.csv"):
            header, *rows = (line.split(",") for line in path.read_text().splitlines())
            table = f"{self.name}.redbook.{path.stem}"
            columns = ", ".join(f'"{name.upper()}" varchar' for name in header)
            self.query_snowflake(f"create table {table} ({columns})")
            values = ", ".join(str(tuple(row)) for row in rows)
            self.query_snowflake(f"insert into {table} values {values}")
            path.unlink()
        self.query_snowflake(f"use schema {self.name}.stock")
        self._pipeline.update_settings("reference", url=f"snowflake://{self.name}/redbook")

    def query_snowflake(self, statement):
        return self._connection.cursor().execute(statement).fetchall()

    @cached_property
    def _connection(self):
        login = self._get_fixture("snowflake_login")
        return snowflake.connector.connect(**login, database=self.name, schema="stock")

    def _configure_login(self, port=None):
        self.query_snowflake("select 1")  # fakesnow creates the database and schema on connect
        self._pipeline.update_settings(
            "snowflake", account="test", user="test", password=SNOWFLAKE_PASSWORD
        )
        port = port or self._get_fixture("snowflake_login")["port"]
        self._pipeline.update_settings(
            "snowflake.options", host="127.0.0.1", port=port, protocol="http"
        )


def read_published_tables(pipeline, selected_tables=(*STATE_TABLES, STOCK_EVENTS)):
    """Return the sorted rows of `selected_tables`, without timestamps and random ids."""
    rows_by_table = {}
    for table in selected_tables:
        columns = [
            f'"{column.name.upper()}"'
            for column in table.columns
            if column.dtype != TIME and column.name not in {"listing_id", "commit_id"}
        ]
        rows = pipeline.run_query(f"select {', '.join(columns)} from {table.name}")
        rows_by_table[table.name] = sorted(rows, key=repr)
    return rows_by_table
