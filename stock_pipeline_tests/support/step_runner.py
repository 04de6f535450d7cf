"""The jobs as direct calls of the steps, for tests that need more runs than Dagster allows."""

from stock_pipeline import factories
from stock_pipeline.autograb.service import AutograbService
from stock_pipeline.schemas import datasets
from stock_pipeline.schemas.reference_tables import (
    CIPHER_KEYS,
    OVERRIDES,
    REDBOOK_TABLES,
    REFERENCE_TABLES,
    VEHICLES,
)
from stock_pipeline.steps.build_listings import build_listings
from stock_pipeline.steps.decrypt_listings import decrypt_listings
from stock_pipeline.steps.enrich_listings import enrich_listings
from stock_pipeline.steps.ingest_files import ingest_files
from stock_pipeline.steps.load_reference import load_reference_table
from stock_pipeline.steps.publish_stock import publish_stock
from stock_pipeline.steps.record_history import record_history
from stock_pipeline.steps.replay_history import ArchiveReplayer
from stock_pipeline.steps.resolve_keys import RedbookDatasets, resolve_keys
from stock_pipeline.steps.sync_warehouse import sync_warehouse
from stock_pipeline.storage.lake.archive import Archive
from stock_pipeline.storage.warehouse.snowflake_warehouse import SnowflakeWarehouse


class StepRunner:
    """Commits as the assets do, without checks or provider totals. The caller closes `state`."""

    def __init__(self, settings, state):
        self.settings, self.state = settings, state
        self.lake = factories.create_lake(settings, state.locks)

    def refresh_references(self, reference_tables=REFERENCE_TABLES):
        sources = factories.create_reference_sources(self.settings)
        for table in reference_tables:
            dataset = load_reference_table(
                table, sources, self.lake, self.state, accept_shrunken=True
            )
            self.lake.commit_dataset(datasets.REFERENCE_DATASETS[table], None, dataset)

    def publish_provider(self, provider="dms"):
        """Commit `provider` to the lake without a sync, and return the Publication."""
        settings, lake, state = self.settings, self.lake, self.state
        autograb, inbox = AutograbService(state, settings), factories.create_inbox(settings)
        vehicles, cipher_keys, overrides = self._read_references(VEHICLES, CIPHER_KEYS, OVERRIDES)
        redbook = RedbookDatasets(*self._read_references(*REDBOOK_TABLES))

        files = ingest_files(provider, settings, inbox, lake, state)
        lake.commit_dataset(datasets.RAW_FILES_DATASET, provider, files)
        listings = build_listings(
            provider, files, settings, lake, state, Archive(lake.store, files.rows).read_files
        )
        lake.commit_dataset(datasets.LISTINGS_DATASET, provider, listings)
        enriched = enrich_listings(provider, listings, overrides, settings, autograb)
        lake.commit_dataset(datasets.ENRICHED_DATASET, provider, enriched)
        decrypted = decrypt_listings(provider, enriched, cipher_keys, settings, state)
        lake.commit_dataset(datasets.DECRYPTED_DATASET, provider, decrypted)
        resolved = resolve_keys(provider, decrypted, redbook, overrides, settings, autograb, state)
        lake.commit_dataset(datasets.RESOLVED_DATASET, provider, resolved)
        return publish_stock(
            provider, listings, resolved, vehicles, overrides, settings, lake, state, autograb
        )

    def record_days(self, *days):
        settings, lake, state = self.settings, self.lake, self.state
        *redbook, overrides = self._read_references(*REFERENCE_TABLES)
        autograb = AutograbService(state, settings)
        replayer = ArchiveReplayer(
            RedbookDatasets(*redbook), overrides.rows, settings, lake, state, autograb
        )
        record_history(days, replayer, settings, lake, overwrite=False)

    def sync_provider(self, connect, provider="dms"):
        """Sync `provider` to Snowflake through the ConnectionFactory `connect`."""
        warehouse = SnowflakeWarehouse(self.settings.warehouse, connect, self.state.locks)
        sync_warehouse(provider, self.settings, self.lake, self.state, warehouse)

    def _read_references(self, *reference_tables):
        specs = (datasets.REFERENCE_DATASETS[table] for table in reference_tables)
        return [self.lake.require_dataset(spec) for spec in specs]
