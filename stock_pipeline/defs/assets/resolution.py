"""The `resolution` group: from each listing's identifiers to its Redbook vehicle key."""

import dagster as dg

from stock_pipeline.autograb.service import AutograbService
from stock_pipeline.checks.resolution import (
    check_autograb_quota,
    check_failed_decryption,
    check_pending_lookups,
)
from stock_pipeline.defs.asset_specs import build_check_specs, describe_table
from stock_pipeline.defs.io_managers import LAKE_IO_MANAGER_KEY
from stock_pipeline.defs.partitions import provider_partitions
from stock_pipeline.defs.results import DatasetResult, to_materialize_result
from stock_pipeline.defs.run_guard import RunGuard
from stock_pipeline.schemas.datasets import (
    DecryptionMetadata,
    ListingsMetadata,
    LookupMetadata,
    ReferenceMetadata,
)
from stock_pipeline.schemas.enums import CheckName
from stock_pipeline.schemas.intermediate_tables import DECRYPTED, ENRICHED, RESOLVED
from stock_pipeline.settings.models import Settings
from stock_pipeline.steps.decrypt_listings import decrypt_listings
from stock_pipeline.steps.enrich_listings import enrich_listings
from stock_pipeline.steps.resolve_keys import RedbookDatasets, resolve_keys
from stock_pipeline.storage.lake.dataset import Dataset
from stock_pipeline.storage.state.database import StateDatabase

GROUP_NAME = "resolution"


@dg.asset(
    group_name=GROUP_NAME,
    kinds={"autograb"},
    partitions_def=provider_partitions,
    io_manager_key=LAKE_IO_MANAGER_KEY,
    check_specs=build_check_specs(
        ENRICHED.name, provider_partitions, CheckName.PENDING_LOOKUPS, CheckName.AUTOGRAB_QUOTA
    ),
    **describe_table(ENRICHED),
)
def enriched_with_vin(
    context: dg.AssetExecutionContext,
    run_guard: dg.ResourceParam[RunGuard],
    settings: dg.ResourceParam[Settings],
    autograb: dg.ResourceParam[AutograbService],
    stock_listings: Dataset[ListingsMetadata],
    overrides: Dataset[ReferenceMetadata],
) -> DatasetResult:
    provider = context.partition_key
    with run_guard.guard_step(context):
        enriched = enrich_listings(provider, stock_listings, overrides, settings, autograb)
    yield to_materialize_result(
        enriched,
        check_pending_lookups(enriched.metadata),
        check_autograb_quota(enriched.metadata, settings.autograb.quota_warning_share),
        counts=enriched.metadata.listing_counts,
    )


@dg.asset(
    group_name=GROUP_NAME,
    kinds={"polars"},
    partitions_def=provider_partitions,
    io_manager_key=LAKE_IO_MANAGER_KEY,
    check_specs=build_check_specs(DECRYPTED.name, provider_partitions, CheckName.FAILED_DECRYPTION),
    **describe_table(DECRYPTED),
)
def decrypted_keys(
    context: dg.AssetExecutionContext,
    run_guard: dg.ResourceParam[RunGuard],
    settings: dg.ResourceParam[Settings],
    state: dg.ResourceParam[StateDatabase],
    enriched_with_vin: Dataset[LookupMetadata],
    redbook_cipher_key_int: Dataset[ReferenceMetadata],
) -> DatasetResult:
    with run_guard.guard_step(context):
        decrypted = decrypt_listings(
            context.partition_key, enriched_with_vin, redbook_cipher_key_int, settings, state
        )
        newest_key_date = redbook_cipher_key_int.rows.item(0, "effective_date")
    yield to_materialize_result(
        decrypted, check_failed_decryption(decrypted.metadata, newest_key_date, settings.checks)
    )


@dg.asset(
    group_name=GROUP_NAME,
    kinds={"polars"},
    partitions_def=provider_partitions,
    io_manager_key=LAKE_IO_MANAGER_KEY,
    check_specs=build_check_specs(RESOLVED.name, provider_partitions, CheckName.PENDING_LOOKUPS),
    **describe_table(RESOLVED),
)
def resolved_keys(
    context: dg.AssetExecutionContext,
    run_guard: dg.ResourceParam[RunGuard],
    settings: dg.ResourceParam[Settings],
    autograb: dg.ResourceParam[AutograbService],
    state: dg.ResourceParam[StateDatabase],
    decrypted_keys: Dataset[DecryptionMetadata],
    redbook_vehicles: Dataset[ReferenceMetadata],
    redbook_legacy_map_int: Dataset[ReferenceMetadata],
    redbook_vehicle_key_nvic_mappings: Dataset[ReferenceMetadata],
    redbook_cipher_key_int: Dataset[ReferenceMetadata],
    overrides: Dataset[ReferenceMetadata],
) -> DatasetResult:
    redbook = RedbookDatasets(
        redbook_vehicles,
        redbook_legacy_map_int,
        redbook_vehicle_key_nvic_mappings,
        redbook_cipher_key_int,
    )
    with run_guard.guard_step(context):
        resolved = resolve_keys(
            context.partition_key, decrypted_keys, redbook, overrides, settings, autograb, state
        )
    yield to_materialize_result(
        resolved, check_pending_lookups(resolved.metadata), counts=resolved.metadata.listing_counts
    )
