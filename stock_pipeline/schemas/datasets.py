"""The datasets in the lake, and the typed metadata that each one's manifest stores."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from pydantic import BaseModel, ConfigDict

from stock_pipeline.schemas.intermediate_tables import (
    DECRYPTED,
    ENRICHED,
    RAW_FEED_FILES,
    RESOLVED,
    STOCK_LISTINGS,
)
from stock_pipeline.schemas.published_tables import FEED_FILES, MONITORING
from stock_pipeline.schemas.reference_tables import REFERENCE_TABLES


class Metadata(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class ReferenceMetadata(Metadata):
    source_version: str  # of the last source that was read, valid or not
    error: str | None = None  # why that source is not the active version
    secret_key: str | None = None  # decrypts the cipher keys in the state database


class RawFilesMetadata(Metadata):
    new_file_count: int


class ListingsMetadata(Metadata):
    parser_version: str  # a digest of PARSER_VERSION and the settings that affect parsing
    next_deadline: float | None  # epoch seconds of the next late feed or feed expiry
    live_count: int
    sold_count: int
    parsed_file_count: int
    has_unreadable_files: bool = False  # a later attempt may read them, unlike invalid files
    multipart_stems: list[str] = []  # of the feeds whose last snapshot had several parts


class LookupMetadata(Metadata):
    pending_count: int = 0
    request_count: int = 0
    pending_cause: str | None = None  # a PendingCause value
    pending_message: str | None = None
    quota_usage: tuple[int, int] | None = None  # the monthly request total and base quota
    listing_counts: dict[str, int] = {}  # by key source or by resolution method


class DecryptionMetadata(Metadata):
    encrypted_count: int
    failed_count: int
    wrong_iv_count: int = 0  # failures in which only the first block is implausible


class OverrideMatchesMetadata(Metadata):
    reports_unscoped: bool = False  # whether this provider's check covers overrides of no provider


class RowCounts(Metadata):
    input_count: int
    published_count: int
    rejected_count: int
    sold_count: int
    held_count: int = 0  # input rows that a hold keeps out
    carried_count: int = 0  # held listings from earlier files, which are not input rows
    deleted_count: int = 0  # delta rows that delete a listing
    superseded_count: int = 0  # rows that a later delta row or snapshot replaces
    merged_count: int = 0  # supplement rows that match a listing
    unmatched_count: int = 0  # supplement rows that match none


class PublishedMetadata(Metadata):
    day: date
    commit_id: str  # of the last commit that changed a table
    last_event_number: int
    first_logged_day: date
    parser_version: str | None  # of the listings
    row_counts: RowCounts
    method_counts: dict[str, int]
    reason_counts: dict[str, int]
    next_deadline: float | None
    refused_paths: list[str]
    retry_count: int  # consecutive publications with a pending lookup or an unreadable file
    retry_at: float | None


class LogCheckpoint(Metadata):
    """A complete day of `stock_daily`, from which later days need only the later events."""

    day: date
    event_number: int  # of the last event that it includes
    commit_id: str | None  # of that event


class HistoryMetadata(Metadata):
    commit_id: str = ""
    checkpoint: LogCheckpoint | None = None


@dataclass(frozen=True)
class DatasetSpec[M: Metadata]:
    name: str
    metadata_type: type[M]
    # The parts that are stored as patches where possible, and a column that identifies their rows.
    patch_keys: Mapping[str, str] = field(default_factory=dict, compare=False)
    # Whether every provider's run reads it, so that a process keeps its decoded rows.
    is_shared: bool = False


REFERENCE_DATASETS = {
    table: DatasetSpec(table.name, ReferenceMetadata, is_shared=True) for table in REFERENCE_TABLES
}
RAW_FILES_DATASET = DatasetSpec(RAW_FEED_FILES.name, RawFilesMetadata, {"rows": "arrival_id"})
_ROWS = {"rows": "stock_no"}
LISTINGS_DATASET = DatasetSpec(
    STOCK_LISTINGS.name,
    ListingsMetadata,
    {**_ROWS, "merged_sources": "stock_no", "files": "file_id", "delisted": "stock_no"},
)
ENRICHED_DATASET = DatasetSpec(ENRICHED.name, LookupMetadata, _ROWS)
DECRYPTED_DATASET = DatasetSpec(DECRYPTED.name, DecryptionMetadata, _ROWS)
RESOLVED_DATASET = DatasetSpec(RESOLVED.name, LookupMetadata, _ROWS)
# The datasets that the IO manager stores, by asset name.
ASSET_DATASETS: dict[str, DatasetSpec[Any]] = {
    spec.name: spec
    for spec in (
        *REFERENCE_DATASETS.values(),
        RAW_FILES_DATASET,
        LISTINGS_DATASET,
        ENRICHED_DATASET,
        DECRYPTED_DATASET,
        RESOLVED_DATASET,
    )
}
PUBLISHED_DATASET = DatasetSpec(
    "published",
    PublishedMetadata,
    {
        FEED_FILES.name: "received_at",
        MONITORING.name: "day",
        "former_listings": "listing_id",
        "change_log": "commit_id",
    },
)
OVERRIDE_MATCHES_DATASET = DatasetSpec("override_matches", OverrideMatchesMetadata)
HISTORY_DATASET = DatasetSpec("history", HistoryMetadata)
