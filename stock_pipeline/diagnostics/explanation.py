"""The result of `explain`, as data for the command and for the Dagster job."""

from typing import NamedTuple

from stock_pipeline.autograb.response_cache import ResponseCache
from stock_pipeline.checks.results import format_truncated_list
from stock_pipeline.diagnostics.listing_events import describe_event, read_listing_events
from stock_pipeline.diagnostics.listing_explainer import Line, ListingExplainer
from stock_pipeline.diagnostics.published import read_publications
from stock_pipeline.diagnostics.search import ListingMatch, Row, find_listings
from stock_pipeline.settings.models import Settings
from stock_pipeline.storage.lake.lake import Lake
from stock_pipeline.storage.state.database import StateDatabase

_MAX_MATCHES = 10
_MAX_EVENTS = 20
_INDENT = " " * 13


class ListingExplanation(NamedTuple):
    title: str
    lines: list[Line]

    def format_lines(self) -> str:
        return "\n".join(
            f"  {label:10} {text.strip().replace('\n', '\n' + _INDENT)}"
            for label, text in self.lines
        )


class Explanation(NamedTuple):
    listings: list[ListingExplanation]
    note: str | None  # says that nothing matches, or that more listings match

    def to_text(self) -> str:
        blocks = [f"{listing.title}\n{listing.format_lines()}" for listing in self.listings]
        return "\n\n".join(filter(None, [*blocks, self.note]))


def explain_listings(
    settings: Settings,
    lake: Lake,
    state: StateDatabase,
    search_term: str,
    dealer_filter: str | None = None,
    provider_filter: str | None = None,
) -> Explanation:
    """Explain the first listings that match `search_term`. Raise UsageError for invalid input."""
    if not (matches := find_listings(lake, search_term, dealer_filter, provider_filter)):
        return Explanation(
            [], _describe_no_match(lake, search_term, dealer_filter, provider_filter)
        )
    cache, shown = ResponseCache(state), matches[:_MAX_MATCHES]
    listings = [
        ListingExplanation(
            _format_title(match),
            [
                *ListingExplainer(match, settings, lake, cache).explain_listing(),
                *_explain_events(events, settings),
            ],
        )
        for match, events in zip(shown, read_listing_events(shown), strict=True)
    ]
    omitted_count = len(matches) - len(listings)
    note = f"{omitted_count:,} more listings match. Search by VIN, or pass --dealer."
    return Explanation(listings, note if omitted_count else None)


def _explain_events(events: list[Row], settings: Settings) -> list[Line]:
    if not events:
        return []
    lines = [f"{settings.format_time(row['event_at'])}  {describe_event(row)}" for row in events]
    if (omitted_count := len(lines) - _MAX_EVENTS) > 0:
        lines[1 : omitted_count + 1] = [f"({omitted_count:,} more are in stock_events)"]
    return [Line("Listing id", events[0]["listing_id"]), Line("Events", "\n".join(lines))]


def _format_title(match: ListingMatch) -> str:
    subject = f"Stock {match.row['stock_no']}" if match.row["stock_no"] else "A row"
    return f"{subject} of {match.row['dealer_id']}, from {match.provider}"


def _describe_no_match(
    lake: Lake, search_term: str, dealer_filter: str | None, provider_filter: str | None
) -> str:
    source = f" from dealer {dealer_filter}" if dealer_filter else ""
    message = (
        f"Not found: no parsed row{source} has had the stock number, VIN, registration, key or "
        f"listing_id {search_term}."
    )
    refused_paths = [
        f"{provider}/{path}"
        for provider, published in read_publications(lake, provider_filter).items()
        for path in published.metadata.refused_paths
    ]
    if refused_paths:
        message += f" It may be in a refused file: {format_truncated_list(refused_paths)}."
    return message
