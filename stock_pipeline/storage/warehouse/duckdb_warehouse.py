"""The embedded warehouse: read-only DuckDB over the lake's Parquet files."""

import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from stock_pipeline.errors import UsageError
from stock_pipeline.schemas.additional_columns import extend_schema, select_additional_schema
from stock_pipeline.schemas.datasets import HISTORY_DATASET, PUBLISHED_DATASET, DatasetSpec
from stock_pipeline.schemas.declarations import TEXT, Table
from stock_pipeline.schemas.published_tables import (
    PUBLISHED_TABLES,
    STOCK_EVENTS,
    STOCK_INT,
    STOCK_REJECTED,
)
from stock_pipeline.schemas.views import VIEW_TABLES, build_views
from stock_pipeline.storage.lake.dataset import Dataset, Part, StoredFile, scan_part
from stock_pipeline.storage.lake.lake import Lake
from stock_pipeline.storage.lake.pinned_files import pin_file
from stock_pipeline.storage.remote import map_concurrently
from stock_pipeline.storage.warehouse.replication import ReplicaSource

if TYPE_CHECKING:
    import duckdb
    import pyarrow.dataset

TABLE_NAMES = [table.name for table in (*PUBLISHED_TABLES, *VIEW_TABLES)]
_TABLES_HINT = f"The tables are {', '.join(TABLE_NAMES)}."
_CONNECTION_CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}


class EmbeddedWarehouse:
    """The Warehouse for `warehouse.kind = "duckdb"`. Committing to the lake is its only write."""

    def check_access(self) -> None:
        pass

    def sync_provider(self, source: ReplicaSource, on_reset: Callable[[], object]) -> None:
        pass


def connect_to_lake(lake: Lake, names: Collection[str] | None = None) -> duckdb.DuckDBPyConnection:
    """Return a read-only connection to the tables and views in `names`, by default all of them.

    It sees one commit of each provider for as long as it is open.
    """
    if unknown_names := sorted(set(names or ()).difference(TABLE_NAMES)):
        raise UsageError(f"There is no table named {unknown_names[0]!r}. {_TABLES_HINT}")
    tables = _find_source_tables(" ".join(TABLE_NAMES if names is None else names))
    datasets = _read_datasets(lake, None)
    connection = _open_connection(
        {table: _build_arrow_dataset(lake, table, datasets, pin=True) for table in tables}
    )
    # An in-memory database cannot be read-only, so make an empty read-only one the default.
    with tempfile.TemporaryDirectory() as directory:
        path = str(Path(directory, "stock.duckdb")).replace("'", "''")
        connection.execute(
            f"ATTACH '{path}'; DETACH stock; ATTACH '{path}' (READ_ONLY); USE stock; "
            "SET search_path = 'stock.main,memory.main'; SET enable_external_access = false"
        )
    return connection


def read_table(
    lake: Lake,
    name: str,
    *,
    providers: Collection[str] | None = None,
    days: Collection[date] | None = None,
) -> pl.DataFrame:
    """Return the table or view `name`, with only the rows of `providers` and `days` if given."""
    datasets = _read_datasets(lake, providers)
    tables = {
        table: _build_arrow_dataset(lake, table, datasets, pin=True)
        for table in _find_source_tables(name)
    }
    with _open_connection(tables) as connection:
        condition, parameters = ("true", []) if days is None else ("day IN ?", [list(days)])
        rows: pl.DataFrame = connection.sql(
            f"FROM {name} WHERE {condition}", params=parameters
        ).pl()
    return rows


@contextmanager
def execute_query(lake: Lake, sql: str) -> Iterator[duckdb.DuckDBPyConnection]:
    """Yield a cursor over the one SELECT in `sql`. It sees one commit of each provider."""
    import duckdb  # slow to import, and not needed by a run

    datasets, source_tables = _read_datasets(lake, None), _find_source_tables(sql.lower())
    tables = {
        table: _build_arrow_dataset(lake, table, datasets, pin=table in source_tables)
        for table in PUBLISHED_TABLES
    }
    with _open_connection(tables) as connection:
        connection.execute("SET enable_external_access = false; SET lock_configuration = true")
        try:
            statements = connection.extract_statements(sql)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise UsageError("The tables are read-only. Pass exactly one SELECT statement.")
            yield connection.execute(statements[0])
        except duckdb.Error as error:
            message = "The query failed. " + " ".join(str(error).partition("\n\n")[0].split())
            if isinstance(error, duckdb.CatalogException):
                message += f" {_TABLES_HINT}"
            raise UsageError(message) from None


def _read_datasets(lake: Lake, providers: Collection[str] | None) -> list[Dataset[Any]]:
    specs: list[DatasetSpec[Any]] = [PUBLISHED_DATASET, HISTORY_DATASET]
    if providers is None:
        return [item for spec in specs for item in lake.read_provider_datasets(spec).values()]
    datasets = (lake.read_dataset(spec, provider) for spec in specs for provider in providers)
    return [dataset for dataset in datasets if dataset]


def _find_source_tables(text: str) -> list[Table]:
    """Return the tables that `text` names, directly or through a view."""
    text = " ".join([text, *(view.sql for view in build_views() if view.table.name in text)])
    return [table for table in PUBLISHED_TABLES if table.name in text]


def _open_connection(tables: Mapping[Table, pyarrow.dataset.Dataset]) -> duckdb.DuckDBPyConnection:
    """Return an in-memory database with `tables`, and with each view that needs no other."""
    import duckdb  # slow to import, and not needed by a run

    connection = duckdb.connect(config=_CONNECTION_CONFIG)
    connection.execute("SET GLOBAL TimeZone = 'UTC'")
    # Unlike `register`, `create_view` makes a table visible to the connection's cursors too.
    for table, arrow_dataset in tables.items():
        connection.from_arrow(arrow_dataset).create_view(table.name)
    event_columns = tables[STOCK_EVENTS].schema.names if STOCK_EVENTS in tables else []
    additional_columns = select_additional_schema(dict.fromkeys(event_columns, TEXT))
    for view in build_views([f'"{name}"' for name in additional_columns]):
        if tables.keys() >= set(_find_source_tables(view.table.name)):
            connection.execute(f"CREATE VIEW {view.table.name} AS {view.sql}")
    return connection


def _build_arrow_dataset(
    lake: Lake, table: Table, datasets: list[Dataset[Any]], *, pin: bool
) -> pyarrow.dataset.Dataset:
    """Return the declared and the additional columns of `table`, from all of `datasets`.

    With `pin`, verify its files and keep them readable. Otherwise a scan reads them directly.
    """
    import pyarrow.dataset

    store, parts, dtypes = lake.store, list[Part](), dict[str, pl.DataType]()
    for dataset in datasets:
        dataset_parts = dataset.select_parts(table.name)
        parts += dataset_parts.values()
        # Providers' additional columns can differ for a time. Each one's last part has all of its.
        if dataset_parts and table in (STOCK_INT, STOCK_REJECTED, STOCK_EVENTS):
            # A custom column that has never had a value is not in the log yet.
            for name in dict.fromkeys([max(dataset_parts), STOCK_INT.name]):
                dtypes |= dataset.scan_part(name).collect_schema()
    columns = extend_schema(table, select_additional_schema(dtypes))
    schema = columns.to_frame().to_arrow().schema
    files = [part for part in parts if isinstance(part, StoredFile)]
    file_format = pyarrow.dataset.ParquetFileFormat()
    if pin:
        buffers = map_concurrently(pin_file, files, is_remote=store.is_remote)
        fragments = [file_format.make_fragment(buffer) for buffer in buffers]
    else:
        paths = (store.get_path(file.key) for file in files)
        fragments = [file_format.make_fragment(path, store.file_system) for path in paths]
    stored = pyarrow.dataset.FileSystemDataset(fragments, schema, file_format)
    # A version 1 dataset has parts that exist only in memory until its next commit.
    if frames := [scan_part(part) for part in parts if not isinstance(part, StoredFile)]:
        rows = pl.concat([columns.to_frame().lazy(), *frames], how="diagonal").select(*columns)
        migrated = pyarrow.dataset.InMemoryDataset(rows.collect().to_arrow(), schema)
        return pyarrow.dataset.UnionDataset(schema, [stored, migrated])
    return stored
