"""Checks that compare two assets. The others are evaluated inside the asset that they check."""

from functools import partial

import dagster as dg
import polars as pl

from stock_pipeline.checks.reference import check_keys_in_catalogue
from stock_pipeline.checks.results import CHECK_DESCRIPTIONS
from stock_pipeline.defs.results import to_asset_check_result
from stock_pipeline.resolution.retired_keys import get_current_key
from stock_pipeline.schemas.datasets import ReferenceMetadata
from stock_pipeline.schemas.declarations import Table
from stock_pipeline.schemas.enums import CheckName
from stock_pipeline.schemas.reference_tables import LEGACY_MAP, NVIC_MAP, OVERRIDES, VEHICLES
from stock_pipeline.storage.lake.dataset import Dataset

_check_catalogue = partial(
    dg.asset_check,
    name=CheckName.KEYS_IN_CATALOGUE.value,
    description=CHECK_DESCRIPTIONS[CheckName.KEYS_IN_CATALOGUE],
)
_VEHICLES_INPUT = {"vehicles": dg.AssetIn(VEHICLES.name)}


def _build_mapping_check(table: Table) -> dg.AssetChecksDefinition:
    @_check_catalogue(
        asset=table.name,
        additional_ins={**_VEHICLES_INPUT, "overrides": dg.AssetIn(OVERRIDES.name)},
    )
    def keys_in_catalogue(
        mapping: Dataset[ReferenceMetadata],
        vehicles: Dataset[ReferenceMetadata],
        overrides: Dataset[ReferenceMetadata],
    ) -> dg.AssetCheckResult:
        key = get_current_key(pl.col("vehicle_key"), overrides.rows)
        rows = mapping.rows.select(vehicle_key=key)
        return to_asset_check_result(check_keys_in_catalogue(table, rows, vehicles.rows))

    return keys_in_catalogue


@_check_catalogue(asset=OVERRIDES.name, additional_ins=_VEHICLES_INPUT)
def _override_keys_in_catalogue(
    mapping: Dataset[ReferenceMetadata], vehicles: Dataset[ReferenceMetadata]
) -> dg.AssetCheckResult:
    return to_asset_check_result(check_keys_in_catalogue(OVERRIDES, mapping.rows, vehicles.rows))


CATALOGUE_CHECKS = [*map(_build_mapping_check, (LEGACY_MAP, NVIC_MAP)), _override_keys_in_catalogue]
