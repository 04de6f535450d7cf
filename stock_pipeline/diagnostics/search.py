"""Finding current and delisted listings by any of their identifiers."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import polars as pl

from stock_pipeline.diagnostics.published import read_publications, scan_parts
from stock_pipeline.errors import UsageError
from stock_pipeline.ids import is_dealer
from stock_pipeline.resolution.codes import is_valid_vin
from stock_pipeline.resolution.vehicle_identity import is_same_vehicle
from stock_pipeline.schemas.datasets import (
    LISTINGS_DATASET,
    RESOLVED_DATASET,
    ListingsMetadata,
    PublishedMetadata,
)
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY, RESOLVED, ROW_KEY
from stock_pipeline.schemas.published_tables import STOCK_EVENTS, STOCK_INT
from stock_pipeline.storage.lake.dataset import Dataset
from stock_pipeline.storage.lake.lake import Lake
from stock_pipeline.storage.lake.published_parts import FORMER_LISTINGS_PART

_MAX_TERM_LENGTH = 200
_LISTING_ID_PATTERN = re.compile("[0-9A-F]{32}")
_SEPARATOR_PATTERN = r"[\s._·•-]*"  # may appear anywhere in a registration
_VEHICLE_COLUMNS = ["dealer_id", "stock_no", "vin"]

type Row = dict[str, Any]


class _Source(NamedTuple):
    provider: str
    listings: Dataset[ListingsMetadata]
    published: Dataset[PublishedMetadata]


class ListingMatch(NamedTuple):
    provider: str
    listings: Dataset[ListingsMetadata]
    row: Row  # from stock_listings or, if it has `delisted_at`, the listing's last row
    published: Dataset[PublishedMetadata]
    listing_id: str | None = None  # set only if it was the search term


def find_listings(
    lake: Lake, search_term: str, dealer_filter: str | None, provider_filter: str | None = None
) -> list[ListingMatch]:
    """Return the listings that match `search_term`: the current ones, then the delisted ones."""
    if not 0 < len(code := search_term.strip().upper()) <= _MAX_TERM_LENGTH:
        raise UsageError(
            "Pass a stock number, VIN, registration, key or listing_id of 1 to "
            f"{_MAX_TERM_LENGTH} characters."
        )
    sources = [
        _Source(provider, listings, published)
        for provider, published in read_publications(lake, provider_filter).items()
        if (listings := lake.read_dataset(LISTINGS_DATASET, provider))
    ]
    is_id = _LISTING_ID_PATTERN.fullmatch(code)
    dealer = is_dealer(dealer_filter)
    if is_id and (matches := _find_by_listing_id(sources, code.lower(), dealer, _scan_recent_ids)):
        return matches
    matches = [match for source in sources for match in _find_by_code(lake, source, code, dealer)]
    if is_id and not matches:  # the last resort, because it reads the whole event log
        return _find_by_listing_id(sources, code.lower(), dealer, _scan_logged_ids)
    return sorted(matches, key=lambda match: "delisted_at" in match.row)


def _find_by_code(lake: Lake, source: _Source, code: str, dealer: pl.Expr) -> list[ListingMatch]:
    has_identifier = _has_identifier(code)
    is_in_raw_text = pl.col("raw_text").str.contains(rf"(?i)\b{pl.escape_regex(code)}\b")
    has_key = _is_in_frame(_find_rows_by_key(lake, source.provider, code))
    has_previous_key = _is_in_frame(_find_held_or_retained_listings(source.published, code))
    is_match = (
        has_identifier | (pl.col("agvi") == code) | has_key | has_previous_key | is_in_raw_text
    )
    rows = _find_rows(
        source.listings, dealer & is_match, dealer & (has_identifier | has_previous_key)
    )
    return [ListingMatch(source.provider, source.listings, row, source.published) for row in rows]


def _has_identifier(code: str) -> pl.Expr:
    """Match the stock number, VIN, supplied key or registration `code`, in any case."""
    # Anchored patterns reject a value at its first character, and copy no text.
    pattern = pl.escape_regex(code)
    conditions = [
        pl.col("stock_no", "vin").str.contains(f"(?i)^{pattern}$"),
        pl.col("supplied_key").str.contains(rf"(?i)^[\s(\[]*{pattern}[\s)\]]*(?:\||$)"),
    ]
    if characters := list(filter(str.isalnum, code)):
        registration = _SEPARATOR_PATTERN.join(["(?i)^", *characters, "$"])
        conditions.append(pl.col("registration").str.contains(registration))
    return pl.any_horizontal(conditions)


def _is_in_frame(keys: pl.DataFrame) -> pl.Expr:
    if keys.is_empty():
        return pl.lit(False)
    return pl.struct(keys.columns).is_in(keys.to_struct().implode())


def _find_by_listing_id(
    sources: list[_Source],
    listing_id: str,
    dealer: pl.Expr,
    scan_ids: Callable[[Dataset[PublishedMetadata]], list[pl.LazyFrame]],
) -> list[ListingMatch]:
    """Return the latest source row of `listing_id`, if the frames of `scan_ids` have that id."""
    for provider, listings, published in sources:
        scans = (scan.filter(dealer, listing_id=listing_id) for scan in scan_ids(published))
        identities = pl.concat(scan.select(*LISTING_KEY, "vin", "make", "model") for scan in scans)
        for identity in identities.collect().tail(1).to_dicts():
            has_key = pl.all_horizontal(pl.col(name) == identity[name] for name in LISTING_KEY)
            if not (rows := _find_rows(listings, has_key, has_key)):
                continue
            # Several vehicles may have had the stock number. Prefer current, valid and later rows.
            rows.sort(key=lambda row: ("delisted_at" not in row, not row.get("reason")))
            vehicles = pl.DataFrame(rows, dict.fromkeys(("vin", "make", "model"), pl.String))
            indexes = filter_same_vehicle(vehicles.with_row_index(), identity)["index"]
            row = rows[indexes[-1] if len(indexes) else -1]
            return [ListingMatch(provider, listings, row, published, listing_id)]
    return []


def _scan_recent_ids(published: Dataset[PublishedMetadata]) -> list[pl.LazyFrame]:
    former = published.scan_part(FORMER_LISTINGS_PART).rename({"last_valid_vin": "vin"})
    return [former, published.scan_part(STOCK_INT.name)]


def _scan_logged_ids(published: Dataset[PublishedMetadata]) -> list[pl.LazyFrame]:
    segments = published.select_parts(STOCK_EVENTS.name)
    scans = scan_parts(segments[name] for name in sorted(segments))
    return [STOCK_EVENTS.create_empty_frame().lazy(), *scans]


def filter_same_vehicle(candidates: pl.DataFrame, row: Row) -> pl.DataFrame:
    """Return the `candidates` whose `vin`, `make` and `model` describe the vehicle in `row`."""
    vin, make, model = (pl.lit(row.get(name), pl.String) for name in ("vin", "make", "model"))
    pairs = candidates.with_columns(
        last_valid_vin=pl.when(is_valid_vin(pl.col("vin"))).then("vin"),
        old_last_valid_vin=pl.when(is_valid_vin(vin)).then(vin),
        old_make=make,
        old_model=model,
    )
    return pairs.filter(is_same_vehicle())


def _find_rows(
    listings: Dataset[ListingsMetadata], is_current_match: pl.Expr, is_delisted_match: pl.Expr
) -> list[Row]:
    """Return the current rows that match, then the last row of each other delisted vehicle."""
    current = listings.scan_part("rows").filter(is_current_match).collect()
    if not (parts := listings.select_parts("delisted")):
        return current.to_dicts()
    file_times = listings.scan_part("files").select(
        "file_id", file_time=pl.coalesce("filename_timestamp", "modified_at")
    )
    delisted = (
        pl.concat(scan_parts(parts.values()), how="diagonal")
        .filter(is_delisted_match)
        .join(current.lazy(), on=_VEHICLE_COLUMNS, how="anti", nulls_equal=True)
        .join(file_times, on="file_id")
        .sort("file_time", "file_id")
        .unique(_VEHICLE_COLUMNS, keep="last", maintain_order=True)
        .collect()
    )
    return current.to_dicts() + delisted.to_dicts()


def _find_held_or_retained_listings(
    published: Dataset[PublishedMetadata], vehicle_key: str
) -> pl.DataFrame:
    """Return the LISTING_KEY of each listing that has `vehicle_key` through a hold or retention."""
    matches = published.scan_part(STOCK_INT.name).filter(
        pl.coalesce("held_since", "retained_since").is_not_null(),
        pl.col("redbook_vehicle_key").str.to_uppercase() == vehicle_key,
    )
    return matches.select(LISTING_KEY).collect()


def _find_rows_by_key(lake: Lake, provider: str, vehicle_key: str) -> pl.DataFrame:
    """Return the ROW_KEY of each listing that resolved to `vehicle_key`."""
    resolved = lake.read_dataset(RESOLVED_DATASET, provider)
    rows = resolved.scan_part("rows") if resolved else RESOLVED.create_empty_frame().lazy()
    matches = rows.filter(pl.col("resolved_key").str.to_uppercase() == vehicle_key)
    return matches.select(ROW_KEY).collect()
