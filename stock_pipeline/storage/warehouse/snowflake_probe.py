"""A test of the Snowflake role, with the kinds of statement that a sync executes."""

from typing import Any

import polars as pl

from stock_pipeline.schemas.published_tables import STOCK_DEALERS
from stock_pipeline.settings.storage import WarehouseSettings
from stock_pipeline.storage.snowflake_connection import quote_identifier
from stock_pipeline.storage.warehouse.replication import TableLoad
from stock_pipeline.storage.warehouse.snowflake_schema import OWNERSHIP_COMMENT, list_objects
from stock_pipeline.storage.warehouse.snowflake_staging import (
    drop_staging_table,
    find_abandoned_tables,
    stage_loads,
)

_PROBE_PROVIDER = "/doctor"  # no provider's name contains a slash


def probe_schema(cursor: Any, settings: WarehouseSettings) -> None:
    """Create, load and drop a staging table, and a view of it. Change no published table."""
    list_objects(cursor, settings)
    load = TableLoad(STOCK_DEALERS, iter([pl.DataFrame({"provider": [_PROBE_PROVIDER]})]))
    try:
        staging = stage_loads(cursor, _PROBE_PROVIDER, [load], {})
        view = quote_identifier(f"VIEW_{staging.name}")
        query = staging.format_select(STOCK_DEALERS.name, ["provider"])
        cursor.execute(f"CREATE VIEW {view} COMMENT = '{OWNERSHIP_COMMENT}' AS {query}")
        cursor.execute(f"DROP VIEW {view}")
    finally:
        for name in find_abandoned_tables(list_objects(cursor, settings), _PROBE_PROVIDER):
            drop_staging_table(cursor, name)
