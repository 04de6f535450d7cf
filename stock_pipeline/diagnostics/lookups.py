"""The Autograb lookups behind one listing."""

from collections.abc import Iterator

import polars as pl

from stock_pipeline.autograb.models import Lookup
from stock_pipeline.autograb.response_cache import ResponseCache
from stock_pipeline.diagnostics.search import Row
from stock_pipeline.resolution.lookup import classify_listings, parse_responses
from stock_pipeline.schemas.enums import LookupKind
from stock_pipeline.schemas.intermediate_tables import STOCK_LISTINGS
from stock_pipeline.settings.resolution import AutograbSettings


def get_initial_lookup(row: Row, settings: AutograbSettings) -> Lookup | None:
    """Return the lookup that the listing `row` requires, if any."""
    identifiers = {name: row.get(name) for name in ("supplied_key", "agvi", "vin")}
    listing = pl.DataFrame([identifiers], STOCK_LISTINGS.schema)
    classified = classify_listings(listing, settings.placeholder_vin_prefixes)
    kind, code = classified.select("kind", "code").row(0)
    return Lookup(kind, code) if kind else None


def trace_lookups(
    lookup: Lookup | None, cache: ResponseCache, settings: AutograbSettings
) -> Iterator[tuple[Lookup, Row | None]]:
    """Yield `lookup` and its follow-up, each with its cached response if there is one."""
    while lookup:
        cached = cache.read_responses([lookup])
        parsed = parse_responses(cached, settings.key_path).with_columns(cached["status", "body"])
        response = next(parsed.iter_rows(named=True), None)
        yield lookup, response
        agvi = response["next_agvi"] if response and lookup.kind == LookupKind.VIN else None
        lookup = Lookup(LookupKind.AGVI, agvi) if agvi else None
