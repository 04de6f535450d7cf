"""The `ingestion` group: from a provider's files to its current listings."""

import math
import time
from datetime import UTC, datetime

import dagster as dg
from pydantic import Field

from stock_pipeline.checks.feeds import (
    check_late_feeds,
    check_refused_files,
    check_unmatched_supplements,
)
from stock_pipeline.defs.asset_specs import build_check_specs, describe_table
from stock_pipeline.defs.io_managers import LAKE_IO_MANAGER_KEY
from stock_pipeline.defs.partitions import provider_partitions
from stock_pipeline.defs.results import DatasetResult, to_materialize_result
from stock_pipeline.defs.run_guard import RunGuard
from stock_pipeline.schemas.datasets import RawFilesMetadata
from stock_pipeline.schemas.enums import CheckName
from stock_pipeline.schemas.intermediate_tables import RAW_FEED_FILES, STOCK_LISTINGS
from stock_pipeline.settings.models import Settings
from stock_pipeline.steps.build_listings import build_listings, to_snapshot
from stock_pipeline.steps.ingest_files import ingest_files
from stock_pipeline.steps.known_providers import require_known_provider
from stock_pipeline.steps.parse_recovery import ParseRecovery
from stock_pipeline.storage.lake.archive import Archive
from stock_pipeline.storage.lake.dataset import Dataset
from stock_pipeline.storage.lake.lake import Lake
from stock_pipeline.storage.sources.inbox import Inbox
from stock_pipeline.storage.state.database import StateDatabase

GROUP_NAME = "ingestion"

inbox_files = dg.AssetSpec(
    "inbox_files",
    description="The files that providers deliver to `inbox.url`. The pipeline only reads them.",
    group_name=GROUP_NAME,
    kinds={"file"},
)


class IngestionConfig(dg.Config):
    """The sensor sets these, so that a local file is not read while it is being written."""

    settled_before: float | None = Field(
        default=None, description="Skip files that changed at or after this time (epoch seconds)."
    )
    read_after: float = Field(
        default=0, description="Wait until this time (epoch seconds) before listing the inbox."
    )


@dg.asset(
    deps=[inbox_files],
    group_name=GROUP_NAME,
    kinds={"file"},
    partitions_def=provider_partitions,
    io_manager_key=LAKE_IO_MANAGER_KEY,
    **describe_table(RAW_FEED_FILES),
)
def raw_feed_files(
    context: dg.AssetExecutionContext,
    config: IngestionConfig,
    run_guard: dg.ResourceParam[RunGuard],
    settings: dg.ResourceParam[Settings],
    inbox: dg.ResourceParam[Inbox],
    lake: dg.ResourceParam[Lake],
    state: dg.ResourceParam[StateDatabase],
) -> DatasetResult:
    settled_before = math.inf if config.settled_before is None else config.settled_before
    with run_guard.guard_step(context):
        require_known_provider(context.partition_key, inbox, state)
        time.sleep(max(0, config.read_after - time.time()))
        files = ingest_files(
            context.partition_key,
            settings,
            inbox,
            lake,
            state,
            settled_before,
            run_guard.restart_timeout,
        )
    yield to_materialize_result(files)


@dg.asset(
    group_name=GROUP_NAME,
    kinds={"polars"},
    partitions_def=provider_partitions,
    io_manager_key=LAKE_IO_MANAGER_KEY,
    check_specs=build_check_specs(
        STOCK_LISTINGS.name,
        provider_partitions,
        CheckName.REFUSED_FILES,
        CheckName.LATE_FEEDS,
        CheckName.UNMATCHED_SUPPLEMENTS,
    ),
    **describe_table(STOCK_LISTINGS),
)
def stock_listings(
    context: dg.AssetExecutionContext,
    run_guard: dg.ResourceParam[RunGuard],
    settings: dg.ResourceParam[Settings],
    lake: dg.ResourceParam[Lake],
    state: dg.ResourceParam[StateDatabase],
    raw_feed_files: Dataset[RawFilesMetadata],
) -> DatasetResult:
    provider = context.partition_key
    with run_guard.guard_step(context):
        archive = Archive(lake.store, raw_feed_files.rows)
        recovery = ParseRecovery(
            provider, settings, archive, lake, state, run_guard.restart_timeout
        )
        listings = build_listings(
            provider, raw_feed_files, settings, lake, state, recovery.read_archive, recovery
        )
    snapshot = to_snapshot(provider, listings, settings)
    yield to_materialize_result(
        listings,
        check_refused_files(snapshot, listings.read_part("refused")),
        check_late_feeds(snapshot, datetime.now(UTC)),
        check_unmatched_supplements(snapshot, listings.rows),
    )
