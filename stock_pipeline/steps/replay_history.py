"""Rebuilding days before the event log from the archive, with the current reference tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial

import polars as pl

from stock_pipeline.autograb.service import AutograbService
from stock_pipeline.feeds.row_validation import is_live
from stock_pipeline.publishing.daily import to_daily_rows
from stock_pipeline.publishing.replay import replay_days
from stock_pipeline.resolution.catalogue import join_catalogue
from stock_pipeline.resolution.mismatches import apply_mismatch_rules
from stock_pipeline.schemas.datasets import LISTINGS_DATASET, RAW_FILES_DATASET
from stock_pipeline.schemas.declarations import TEXT
from stock_pipeline.schemas.enums import RejectionReason
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY
from stock_pipeline.schemas.reference_tables import VEHICLES
from stock_pipeline.settings.models import Settings
from stock_pipeline.steps.enrich_listings import RESOLUTION_INPUT_COLUMNS
from stock_pipeline.steps.resolve_keys import RedbookDatasets, resolve_from_cache
from stock_pipeline.storage.lake.archive import Archive
from stock_pipeline.storage.lake.lake import Lake
from stock_pipeline.storage.state.database import StateDatabase
from stock_pipeline.storage.state.releases import ReleaseKind, get_release_times

# The columns that determine a listing's result.
_INPUT_COLUMNS = (*RESOLUTION_INPUT_COLUMNS, "make", "model")
_RESULT_COLUMNS = ("key_source", "resolution_method", "redbook_vehicle_key", "reason")


@dataclass(frozen=True)
class ArchiveReplayer:
    """Uses only cached responses, so a replay is never billed."""

    redbook: RedbookDatasets
    overrides: pl.DataFrame
    settings: Settings
    lake: Lake
    state: StateDatabase
    autograb: AutograbService

    def replay_provider(self, provider: str, days: Sequence[date]) -> dict[date, pl.DataFrame]:
        """Return the `stock_daily` rows of `provider` for each of the ascending `days`."""
        raw_files = self.lake.require_dataset(RAW_FILES_DATASET, provider)
        replayed = replay_days(
            provider,
            self.settings,
            self.lake.require_dataset(LISTINGS_DATASET, provider).read_part("files"),
            Archive(self.lake.store, raw_files.rows).read_files,
            days,
            partial(get_release_times, self.state, provider, ReleaseKind.HOLDS),
        )
        listings = {day: _select_daily_listings(rows) for day, rows in replayed}
        # Most listings recur every day, so resolve each distinct one once.
        inputs = pl.concat(rows.select(_INPUT_COLUMNS) for rows in listings.values()).unique()
        results = self._resolve_listings(provider, inputs)
        return {day: _join_results(rows, results, provider, day) for day, rows in listings.items()}

    def _resolve_listings(self, provider: str, inputs: pl.DataFrame) -> pl.DataFrame:
        tables = self.redbook.read_tables(self.overrides, self.state)
        numbered = inputs.with_columns(file_id=0, source_row=pl.int_range(pl.len()))
        resolved = resolve_from_cache(provider, numbered, tables, self.settings, self.autograb)
        vehicles = tables[VEHICLES].rows
        results = (
            join_catalogue(resolved, vehicles)
            .sort("source_row")
            .hstack(inputs.select("make", "model"))
        )
        results = results.with_columns(year=pl.lit(None, pl.Int64), warnings=pl.lit(None, TEXT))
        return inputs.hstack(apply_mismatch_rules(results, vehicles).select(_RESULT_COLUMNS))


def _select_daily_listings(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the live listings in `rows`, and one row per unsold excluded listing."""
    is_excluded = (pl.col("reason") == RejectionReason.EXCLUDED) & ~pl.col("sold")
    rows = rows.select(
        *_INPUT_COLUMNS,
        "price",
        "price_type",
        "odometer_km",
        is_live=is_live(),
        is_excluded=is_excluded,
    )
    excluded = rows.filter("is_excluded").unique(LISTING_KEY, keep="last")
    return pl.concat([rows.filter("is_live"), excluded])


def _join_results(
    listings: pl.DataFrame, results: pl.DataFrame, provider: str, day: date
) -> pl.DataFrame:
    rows = (
        listings.join(
            results, on=_INPUT_COLUMNS, how="left", nulls_equal=True, maintain_order="left"
        )
        .with_columns(pl.when("is_live").then(pl.col(_RESULT_COLUMNS)))
        .with_columns(
            provider=pl.lit(provider),
            reason=pl.when("is_live").then("reason").otherwise(RejectionReason.EXCLUDED.lit),
        )
    )
    return to_daily_rows(rows, day)
