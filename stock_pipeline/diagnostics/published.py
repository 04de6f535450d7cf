"""Reading the published tables as frames."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import polars as pl

from stock_pipeline.checks.results import format_truncated_list
from stock_pipeline.errors import UsageError
from stock_pipeline.ids import find_matching_ids
from stock_pipeline.schemas.datasets import PUBLISHED_DATASET, PublishedMetadata
from stock_pipeline.schemas.published_tables import STOCK_INT, STOCK_REJECTED
from stock_pipeline.storage.lake.dataset import Dataset, Part, scan_part
from stock_pipeline.storage.lake.lake import Lake
from stock_pipeline.storage.remote import MAX_CONCURRENT_REQUESTS


def read_publications(
    lake: Lake, provider_filter: str | None = None
) -> dict[str, Dataset[PublishedMetadata]]:
    """Return the published dataset of each matching provider, or raise UsageError."""
    if not (publications := lake.read_provider_datasets(PUBLISHED_DATASET)):
        raise UsageError(
            f"The lake {lake.store.url} has no published data. "
            "Run `stock-pipeline run` first, or pass another --home."
        )
    if provider_filter is None:
        return publications
    if not (providers := find_matching_ids(provider_filter, publications)):
        raise UsageError(
            f"--provider {provider_filter!r} has no published data. "
            f"Known providers: {format_truncated_list(list(publications))}."
        )
    return {provider: publications[provider] for provider in providers}


def scan_parts(parts: Iterable[Part]) -> list[pl.LazyFrame]:
    """Return a scan of each of `parts`. Threads overlap the reads and the checksums."""
    with ThreadPoolExecutor(MAX_CONCURRENT_REQUESTS) as executor:
        return list(executor.map(scan_part, parts))


def scan_all_listings(published: Dataset[PublishedMetadata]) -> pl.LazyFrame:
    """Return `stock_int` and `stock_rejected` together. Rejected rows have a null vehicle key."""
    stock = published.scan_part(STOCK_INT.name).select(STOCK_INT.names)
    rejected = published.scan_part(STOCK_REJECTED.name).drop("redbook_vehicle_key")
    return pl.concat([stock, rejected], how="diagonal")
