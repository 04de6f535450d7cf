"""The names of the parts in a published dataset, and their conversion to a PublishedState."""

from datetime import date

import polars as pl

from stock_pipeline.publishing.state import PublishedState
from stock_pipeline.schemas.additional_columns import select_additional_schema
from stock_pipeline.schemas.datasets import PublishedMetadata
from stock_pipeline.schemas.published_tables import (
    FEED_FILES,
    STOCK_DEALERS,
    STOCK_EVENTS,
    STOCK_INT,
    STOCK_REJECTED,
)
from stock_pipeline.storage.lake.dataset import Dataset, StoredFile, read_part

AUDIT_FAILURES_PART = "audit_failures"
FORMER_LISTINGS_PART = "former_listings"
# `rejected_daily.<day>` has the rejected listings from the end of that day until the next part.
REJECTED_DAILY_PART = "rejected_daily"
# The part that stores each field of PublishedState.
STATE_PARTS = {
    "stock": STOCK_INT.name,
    "rejected": STOCK_REJECTED.name,
    "files": FEED_FILES.name,
    "dealers": STOCK_DEALERS.name,
    "former_listings": FORMER_LISTINGS_PART,
    "audit_failures": AUDIT_FAILURES_PART,
}


def read_published_state(published: Dataset[PublishedMetadata] | None) -> PublishedState:
    if published is None:
        return PublishedState()
    names = {field: name for field, name in STATE_PARTS.items() if name != STOCK_INT.name}
    frames = pl.collect_all(map(published.scan_part, names.values()))
    stock = published.parts[STOCK_INT.name]
    return PublishedState(
        stock.read_compact_frame() if isinstance(stock, StoredFile) else read_part(stock),
        **dict(zip(names, frames, strict=True)),
        last_event_number=published.metadata.last_event_number,
    )


def read_additional_schema(published: Dataset[PublishedMetadata]) -> dict[str, pl.DataType]:
    """Return the custom and additional catalogue columns that any row of `published` has had."""
    # The last segment has every column of the log.
    names = [*sorted(published.select_parts(STOCK_EVENTS.name))[-1:], STOCK_INT.name]
    schemas = (published.scan_part(name).collect_schema() for name in names)
    return select_additional_schema({n: dtype for s in schemas for n, dtype in s.items()})


def get_rejected_daily_name(day: date) -> str:
    return f"{REJECTED_DAILY_PART}.{day}"
