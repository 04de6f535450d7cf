"""fakesnow in this process, with a record of the statements, and its comparison with the lake."""

from collections import Counter
from contextlib import ExitStack, closing, contextmanager

import fakesnow
import snowflake.connector

from stock_pipeline.schemas.published_tables import PUBLISHED_TABLES
from stock_pipeline.storage.warehouse.duckdb_warehouse import execute_query

DATABASE, SCHEMA = "analytics", "stock"


class SnowflakeReplica:
    def __init__(self, pipeline):
        """Configure `pipeline` for Snowflake. The connector is patched until `close` is called."""
        pipeline.update_settings("snowflake", account="test", user="test", password="unused")
        pipeline.update_settings("warehouse", kind="snowflake", database=DATABASE, schema=SCHEMA)
        self.statements = []
        self.before_statement = lambda statement: None
        self._stack = ExitStack()
        self._stack.enter_context(fakesnow.patch())
        self._reader = self._stack.enter_context(_open_connection())

    @contextmanager
    def connect(self):
        """Yield a connection whose cursor calls `before_statement`, and records each statement."""
        with _open_connection() as connection:
            cursor = connection.cursor()
            execute = cursor.execute

            def execute_statement(statement, *args):
                self.before_statement(statement)
                self.statements.append(statement)
                return execute(statement, *args)

            cursor.execute, connection.cursor = execute_statement, lambda: cursor
            yield connection

    def run_query(self, sql):
        return self._reader.cursor().execute(sql).fetchall()

    def list_table_names(self):
        return sorted(row[1] for row in self.run_query("show tables in schema"))

    def read_tables(self, tables=PUBLISHED_TABLES):
        """Return the same structure as `read_lake_tables`."""
        return {
            table.name: _count_rows(self._reader.cursor().execute(f"select * from {table.name}"))
            for table in tables
        }

    def close(self):
        self._stack.close()


def read_lake_tables(lake, tables=PUBLISHED_TABLES):
    """Return each table's multiset of rows, as the embedded warehouse serves them."""
    with execute_query(lake, "select 1") as connection:
        return {
            table.name: _count_rows(connection.execute(f"select * from {table.name}"))
            for table in tables
        }


def _open_connection():
    return closing(snowflake.connector.connect(database=DATABASE, schema=SCHEMA))


def _count_rows(cursor):
    """Count each row as its non-null (column, value) pairs, since Snowflake drops no column."""
    names = [column[0].lower() for column in cursor.description]
    return Counter(
        tuple(sorted(pair for pair in zip(names, row, strict=True) if pair[1] is not None))
        for row in cursor.fetchall()
    )
