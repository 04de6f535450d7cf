"""`resolved_keys`: apply the tiers, replace retired keys, and then try the optional fallback."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from stock_pipeline.autograb.service import AutograbService
from stock_pipeline.reference.sources import ParsedTable
from stock_pipeline.resolution.decryption import decrypt_keys
from stock_pipeline.resolution.fallback import (
    apply_fallback_results,
    keep_only_identifier,
    select_unresolved,
)
from stock_pipeline.resolution.overrides import apply_overrides
from stock_pipeline.resolution.retired_keys import replace_resolved_keys
from stock_pipeline.resolution.tiers import apply_tiers, is_tier
from stock_pipeline.schemas.datasets import DecryptionMetadata, LookupMetadata, ReferenceMetadata
from stock_pipeline.schemas.declarations import Table
from stock_pipeline.schemas.enums import ResolutionMethod
from stock_pipeline.schemas.reference_tables import (
    CIPHER_KEYS,
    LEGACY_MAP,
    NVIC_MAP,
    OVERRIDES,
    VEHICLES,
)
from stock_pipeline.settings.models import Settings
from stock_pipeline.steps.decrypt_listings import build_decryptor
from stock_pipeline.steps.enrich_listings import look_up_keys
from stock_pipeline.steps.input_versions import get_settings_versions
from stock_pipeline.steps.load_reference import read_secret
from stock_pipeline.storage.lake.dataset import Dataset, merge_input_versions
from stock_pipeline.storage.state.database import StateDatabase

# Identifier column to its `recovered_by` value. NVIC is first because it needs no billed request.
_FALLBACK_IDENTIFIERS = {"nvic_code": "nvic", "vin": "vin"}

type ReferenceTables = Mapping[Table, ParsedTable]  # has each of REFERENCE_TABLES


class RedbookDatasets(NamedTuple):
    """The active version of each table in REDBOOK_TABLES, in that order."""

    vehicles: Dataset[ReferenceMetadata]
    legacy_map: Dataset[ReferenceMetadata]
    nvic_map: Dataset[ReferenceMetadata]
    cipher_keys: Dataset[ReferenceMetadata]

    def read_tables(self, overrides: pl.DataFrame, state: StateDatabase) -> ReferenceTables:
        """Return the content of these datasets, together with `overrides`."""
        return {
            VEHICLES: ParsedTable(self.vehicles.rows),
            LEGACY_MAP: ParsedTable(self.legacy_map.rows),
            NVIC_MAP: ParsedTable(self.nvic_map.rows),
            CIPHER_KEYS: ParsedTable(self.cipher_keys.rows, read_secret(self.cipher_keys, state)),
            OVERRIDES: ParsedTable(overrides),
        }


def resolve_keys(
    provider: str,
    decrypted: Dataset[DecryptionMetadata],
    redbook: RedbookDatasets,
    overrides: Dataset[ReferenceMetadata],
    settings: Settings,
    autograb: AutograbService,
    state: StateDatabase,
) -> Dataset[LookupMetadata]:
    tables = redbook.read_tables(overrides.rows, state)
    rows, metadata = _resolve_with_fallback(
        provider, decrypted.rows, tables, settings, autograb, cache_only=False
    )
    counts = rows.select(is_tier(method).sum().alias(method) for method in ResolutionMethod)
    return Dataset(
        {"rows": rows},
        metadata.model_copy(update={"listing_counts": counts.row(0, named=True)}),
        merge_input_versions(
            decrypted.input_versions,
            *(dataset.input_versions for dataset in (*redbook, overrides)),
            get_settings_versions(settings, provider),
        ),
    )


def resolve_from_cache(
    provider: str,
    listings: pl.DataFrame,
    tables: ReferenceTables,
    settings: Settings,
    autograb: AutograbService,
) -> pl.DataFrame:
    """Return the `resolved_keys` rows of the live `listings`, with no request and no write."""
    overridden = apply_overrides(listings, provider, tables[OVERRIDES].rows)
    enriched, _ = look_up_keys(provider, overridden, settings, autograb, cache_only=True)
    decrypted = decrypt_keys(enriched, build_decryptor(tables[CIPHER_KEYS].secret, settings))
    rows, _ = _resolve_with_fallback(
        provider, decrypted, tables, settings, autograb, cache_only=True
    )
    return rows


def _resolve_with_fallback(
    provider: str,
    decrypted: pl.DataFrame,
    tables: ReferenceTables,
    settings: Settings,
    autograb: AutograbService,
    *,
    cache_only: bool,
) -> tuple[pl.DataFrame, LookupMetadata]:
    """Resolve `decrypted`. With `resolve.recover`, retry each failure with one other identifier."""
    rows, metadata = _apply_rules(decrypted, tables), LookupMetadata()
    if not settings.resolve.recover:
        return rows, metadata
    vehicles = tables[VEHICLES].rows
    decryptor = build_decryptor(tables[CIPHER_KEYS].secret, settings)
    for column, recovered_by in _FALLBACK_IDENTIFIERS.items():
        identifiers = keep_only_identifier(column, select_unresolved(rows, vehicles))
        enriched, metadata = look_up_keys(
            provider, identifiers, settings, autograb, cache_only=cache_only
        )
        results = _apply_rules(decrypt_keys(enriched, decryptor), tables)
        rows = apply_fallback_results(rows, results, vehicles, recovered_by)
    return rows, metadata


def _apply_rules(decrypted: pl.DataFrame, tables: ReferenceTables) -> pl.DataFrame:
    resolved = apply_tiers(decrypted, tables[LEGACY_MAP].rows, tables[NVIC_MAP].rows)
    return replace_resolved_keys(resolved, tables[OVERRIDES].rows)
