"""Listings' rows in the event log, read without scanning the segments before their first."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import batched
from typing import NamedTuple

import polars as pl

from stock_pipeline.diagnostics.published import scan_parts
from stock_pipeline.diagnostics.search import ListingMatch, Row, filter_same_vehicle
from stock_pipeline.schemas.enums import EventType
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY
from stock_pipeline.schemas.published_tables import STOCK_EVENTS, STOCK_INT
from stock_pipeline.storage.lake.published_parts import FORMER_LISTINGS_PART

_SEGMENTS_PER_BATCH = 32
_EARLIEST_TIME = datetime.min.replace(tzinfo=UTC)
_EVENT_COLUMNS = (
    *LISTING_KEY,
    *("event_number", "event_at", "event", "cause", "changed_columns", "listing_id"),
    *("previous_price", "price", "redbook_vehicle_key", "vin", "make", "model"),
)


class _Identity(NamedTuple):
    listing_id: str
    first_seen_at: datetime


def read_listing_events(matches: Sequence[ListingMatch]) -> list[list[Row]]:
    """Return the events of each of `matches`, oldest first. Each provider's log is read once."""
    identities = list(map(_find_identity, matches))
    searches: dict[str, list[tuple[ListingMatch, datetime]]] = {m.provider: [] for m in matches}
    for match, identity in zip(matches, identities, strict=True):
        # A live row without an identity has not been published since it entered its feed.
        if identity or match.row["sold"] or "delisted_at" in match.row:
            start_time = identity.first_seen_at if identity else _EARLIEST_TIME
            searches[match.provider].append((match, start_time))
    events = {provider: _read_candidate_events(items) for provider, items in searches.items()}
    return [
        _select_own_events(events[match.provider], match, identity)
        for match, identity in zip(matches, identities, strict=True)
    ]


def _read_candidate_events(searches: list[tuple[ListingMatch, datetime]]) -> pl.DataFrame:
    """Return one provider's events for the stock numbers in `searches`, since their times."""
    frames = [STOCK_EVENTS.create_empty_frame().select(_EVENT_COLUMNS)]
    if not searches:
        return frames[0]
    matches, start_times = zip(*searches, strict=True)
    stock_numbers = pl.Series([match.row["stock_no"] for match in matches], dtype=pl.String)
    is_candidate = pl.col("stock_no").is_in(stock_numbers.implode())
    segments = matches[0].published.select_parts(STOCK_EVENTS.name)
    for names in batched(sorted(segments, reverse=True), _SEGMENTS_PER_BATCH, strict=False):
        scans = scan_parts(segments[name] for name in names)
        frames += pl.collect_all(scan.filter(is_candidate).select(_EVENT_COLUMNS) for scan in scans)
        if _get_start_time(scans[-1]) < min(start_times):
            break
    return pl.concat(frames).sort("event_number")


def _select_own_events(
    candidates: pl.DataFrame, match: ListingMatch, identity: _Identity | None
) -> list[Row]:
    if not (listing_id := match.listing_id or (identity and identity.listing_id)):
        same_vehicle = filter_same_vehicle(candidates.filter(_has_key(match)), match.row)
        listing_id = next(iter(same_vehicle["listing_id"].tail(1)), None)
    return candidates.filter(pl.col("listing_id").eq_missing(listing_id)).to_dicts()


def _has_key(match: ListingMatch) -> pl.Expr:
    return pl.all_horizontal(pl.col(name).eq_missing(match.row[name]) for name in LISTING_KEY)


def describe_event(event: Row) -> str:
    price = _format_price(event["price"])
    match event["event"]:
        case EventType.LISTED:
            return f"listed as {event['redbook_vehicle_key']}, at {price}"
        case EventType.DELISTED:
            return f"delisted: {event['cause']}"
    details = {
        "price": f"price from {_format_price(event['previous_price'])} to {price}",
        "redbook_vehicle_key": f"redbook_vehicle_key to {event['redbook_vehicle_key']}",
    }
    names = event["changed_columns"].split(",")
    return f"updated {', '.join(details.get(name, name) for name in names)}"


def _find_identity(match: ListingMatch) -> _Identity | None:
    """Return the identity of `match`, if it is published, rejected or recently delisted."""
    candidates = pl.concat(
        match.published.scan_part(name)
        .filter(_has_key(match))
        .select(*_Identity._fields, "make", "model", vin="last_valid_vin")
        for name in (FORMER_LISTINGS_PART, STOCK_INT.name)
    ).collect()
    if match.listing_id:
        candidates = candidates.filter(listing_id=match.listing_id)
    else:
        candidates = filter_same_vehicle(candidates, match.row)
    rows = candidates.select(_Identity._fields).rows()
    return _Identity(*rows[-1]) if rows else None


def _get_start_time(segment: pl.LazyFrame) -> datetime:
    start_time: datetime = segment.select("event_at").head(1).collect().item()
    return start_time


def _format_price(price: object) -> str:
    return "no price" if price is None else f"{price:,}".removesuffix(".00")
