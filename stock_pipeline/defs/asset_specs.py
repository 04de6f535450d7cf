"""Asset and check specifications, derived from the table declarations."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypedDict

import dagster as dg

from stock_pipeline.checks.results import CHECK_DESCRIPTIONS
from stock_pipeline.defs.io_managers import LAKE_IO_MANAGER_KEY
from stock_pipeline.schemas.declarations import Table
from stock_pipeline.schemas.enums import CheckName


class TableArguments(TypedDict):
    description: str
    metadata: dict[str, dg.TableSchema]


@contextmanager
def ignore_api_lifecycle_warnings() -> Iterator[None]:
    """Silence preview and beta warnings. The pinned minor version keeps those APIs stable."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.PreviewWarning)
        warnings.simplefilter("ignore", dg.BetaWarning)
        yield


def describe_table(table: Table) -> TableArguments:
    """Return the `description` and `metadata` arguments for the asset of `table`."""
    columns = [
        dg.TableColumn(column.name, str(column.dtype.base_type()), column.description)
        for column in table.columns
    ]
    return {
        "description": table.description,
        "metadata": {"dagster/column_schema": dg.TableSchema(columns)},
    }


def build_view_spec(view: Table, upstream: Sequence[Table], group_name: str) -> dg.AssetSpec:
    with ignore_api_lifecycle_warnings():
        return dg.AssetSpec(
            view.name,
            deps=[table.name for table in upstream],
            group_name=group_name,
            kinds={"sql"},
            is_virtual=True,
            **describe_table(view),
        ).with_io_manager_key(LAKE_IO_MANAGER_KEY)


def build_check_specs(
    asset_name: str, partitions: dg.DynamicPartitionsDefinition | None, *names: CheckName
) -> list[dg.AssetCheckSpec]:
    """Return a spec for each of `names`. `partitions` keeps each provider's result separate."""
    with ignore_api_lifecycle_warnings():
        return [
            dg.AssetCheckSpec(
                name.value,
                asset=asset_name,
                description=CHECK_DESCRIPTIONS[name],
                blocking=name is CheckName.ROWS_RECONCILE,
                partitions_def=partitions,
            )
            for name in names
        ]
