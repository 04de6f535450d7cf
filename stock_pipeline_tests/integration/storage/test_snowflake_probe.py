import pytest
from snowflake.connector.errors import ProgrammingError

from stock_pipeline.errors import StorageError
from stock_pipeline.storage.warehouse.snowflake_warehouse import SnowflakeWarehouse


def check_access(pipeline, replica):
    SnowflakeWarehouse(pipeline.settings.warehouse, replica.connect, None).check_access()


def test_check_access_creates_loads_and_drops_table_and_view(pipeline, replica):
    check_access(pipeline, replica)
    verbs = [statement.split()[0] for statement in replica.statements]
    writes = [verb for verb in verbs if verb not in {"USE", "SELECT"}]
    assert writes == ["CREATE", "PUT", "COPY", "CREATE", "DROP", "DROP"]
    assert replica.list_table_names() == []


def test_check_access_refused_load_raises_and_drops_table(pipeline, replica):
    def refuse_copy(statement):
        if statement.startswith("COPY"):
            raise ProgrammingError("No active warehouse selected in the current session.")

    replica.before_statement = refuse_copy
    with pytest.raises(StorageError, match="No active warehouse"):
        check_access(pipeline, replica)
    assert replica.list_table_names() == []
