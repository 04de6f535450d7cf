"""The `published` group: the tables and views that consumers read."""

from collections.abc import Iterator
from datetime import timedelta

import dagster as dg

from stock_pipeline.autograb.service import AutograbService
from stock_pipeline.checks.audit import AUDIT_CHECK_NAMES, check_published_state
from stock_pipeline.checks.monitoring import check_dealer_share_rise, check_unresolved_share
from stock_pipeline.checks.results import CheckResult
from stock_pipeline.defs.asset_specs import build_check_specs, build_view_spec, describe_table
from stock_pipeline.defs.io_managers import LAKE_IO_MANAGER_KEY
from stock_pipeline.defs.partitions import provider_partitions
from stock_pipeline.defs.results import PARTITION_ROW_COUNT_KEY, to_asset_check_result
from stock_pipeline.defs.run_guard import RunGuard
from stock_pipeline.publishing.monitoring import compute_totals
from stock_pipeline.publishing.reconciliation import ReconciliationError
from stock_pipeline.schemas.datasets import ListingsMetadata, LookupMetadata, ReferenceMetadata
from stock_pipeline.schemas.enums import CheckName
from stock_pipeline.schemas.intermediate_tables import RESOLVED, STOCK_LISTINGS
from stock_pipeline.schemas.published_tables import (
    COMMITTED_TABLES,
    FEED_FILES,
    MONITORING,
    STOCK_DEALERS,
    STOCK_INT,
    STOCK_REJECTED,
)
from stock_pipeline.schemas.reference_tables import OVERRIDES, VEHICLES
from stock_pipeline.schemas.views import STOCK_VEHICLES
from stock_pipeline.settings.models import Settings
from stock_pipeline.steps.match_overrides import check_override_matches
from stock_pipeline.steps.publish_stock import publish_stock
from stock_pipeline.steps.read_monitoring import read_monitoring_window
from stock_pipeline.steps.sync_warehouse import sync_warehouse
from stock_pipeline.storage.lake.dataset import Dataset
from stock_pipeline.storage.lake.lake import Lake
from stock_pipeline.storage.sources.inbox import Inbox
from stock_pipeline.storage.state.database import StateDatabase
from stock_pipeline.storage.state.provider_totals import record_provider_totals
from stock_pipeline.storage.warehouse.protocol import Warehouse

GROUP_NAME = "published"
# Every provider is published at least daily. The longest day, at a clock change, has 25 hours.
_STOCK_FRESHNESS = dg.FreshnessPolicy.time_window(fail_window=timedelta(hours=26))


@dg.multi_asset(
    specs=[
        dg.AssetSpec(
            table.name,
            deps=[
                STOCK_LISTINGS.name,
                RESOLVED.name,
                VEHICLES.name,
                OVERRIDES.name,
            ],
            skippable=True,
            kinds={"sql"},
            freshness_policy=_STOCK_FRESHNESS if table is STOCK_INT else None,
            **describe_table(table),
        ).with_io_manager_key(LAKE_IO_MANAGER_KEY)
        for table in COMMITTED_TABLES
    ],
    check_specs=build_check_specs(
        STOCK_INT.name,
        provider_partitions,
        CheckName.ROWS_RECONCILE,
        CheckName.REFERENCE_INTEGRITY,
        *AUDIT_CHECK_NAMES,
    ),
    can_subset=True,
    group_name=GROUP_NAME,
    partitions_def=provider_partitions,
)
def published_stock(
    context: dg.AssetExecutionContext,
    run_guard: dg.ResourceParam[RunGuard],
    settings: dg.ResourceParam[Settings],
    inbox: dg.ResourceParam[Inbox],
    lake: dg.ResourceParam[Lake],
    state: dg.ResourceParam[StateDatabase],
    warehouse: dg.ResourceParam[Warehouse],
    autograb: dg.ResourceParam[AutograbService],
    stock_listings: Dataset[ListingsMetadata],
    resolved_keys: Dataset[LookupMetadata],
    redbook_vehicles: Dataset[ReferenceMetadata],
    overrides: Dataset[ReferenceMetadata],
) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
    """Publishes all of these tables in one commit, whichever of them is selected."""
    provider, reconcile = context.partition_key, CheckName.ROWS_RECONCILE
    selected_checks = {key.name for key in context.selected_asset_check_keys}
    with run_guard.guard_step(context):
        try:
            publication = publish_stock(
                provider,
                stock_listings,
                resolved_keys,
                redbook_vehicles,
                overrides,
                settings,
                lake,
                state,
                autograb,
            )
        except ReconciliationError as error:
            if reconcile in selected_checks:
                yield to_asset_check_result(
                    CheckResult(reconcile, False, str(error), is_error=True)
                )
            raise
        record_provider_totals(state, provider, publication.state.dealers)
        override_result = check_override_matches(
            provider, stock_listings, overrides, inbox, lake, state
        )
    metadata = publication.metadata
    counts_by_table = {
        STOCK_INT: metadata.method_counts,
        STOCK_REJECTED: metadata.reason_counts,
    }
    for table in COMMITTED_TABLES:
        if dg.AssetKey(table.name) in context.selected_asset_keys:
            counts = {
                PARTITION_ROW_COUNT_KEY: publication.row_counts[table],
                **counts_by_table.get(table, {}),
            }
            yield dg.MaterializeResult(asset_key=table.name, metadata=counts)
    results = [
        CheckResult(
            reconcile, True, "The row counts reconcile.", metrics=dict(metadata.row_counts)
        ),
        override_result,
        *check_published_state(
            provider, publication.state, stock_listings.read_part("files"), settings
        ),
    ]
    for result in results:
        if result.name in selected_checks:
            yield to_asset_check_result(result)
    # Sync last: the lake is the source of truth, and an outage must not hide the results above.
    with run_guard.guard_step(context):
        sync_warehouse(provider, settings, lake, state, warehouse)


@dg.asset(
    deps=[STOCK_INT.name, STOCK_REJECTED.name],
    group_name=GROUP_NAME,
    kinds={"sql"},
    partitions_def=provider_partitions,
    check_specs=build_check_specs(
        "resolution_monitoring",
        provider_partitions,
        CheckName.UNRESOLVED_SHARE,
        CheckName.DEALER_SHARE_RISE,
    ),
    io_manager_key=LAKE_IO_MANAGER_KEY,
    **describe_table(MONITORING),
)
def resolution_monitoring(
    context: dg.AssetExecutionContext,
    run_guard: dg.ResourceParam[RunGuard],
    settings: dg.ResourceParam[Settings],
    lake: dg.ResourceParam[Lake],
) -> Iterator[dg.MaterializeResult[None]]:
    with run_guard.guard_step(context):
        latest_rows, previous_week_rows, reasons = read_monitoring_window(
            context.partition_key, lake
        )
    totals = compute_totals(latest_rows)
    results = [
        check_unresolved_share(latest_rows, reasons, settings.checks),
        check_dealer_share_rise(latest_rows, previous_week_rows, settings.checks),
    ]
    yield dg.MaterializeResult(
        metadata={**totals._asdict(), "unresolved_share": totals.unresolved_share},
        check_results=[to_asset_check_result(result) for result in results],
    )


stock_vehicles = build_view_spec(
    STOCK_VEHICLES.table, [STOCK_INT, STOCK_DEALERS, FEED_FILES], GROUP_NAME
)
