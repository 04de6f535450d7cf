"""A request for one Dagster run, as plain data that needs no Dagster import."""

import uuid
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum
from typing import Any, Self

from stock_pipeline.schemas.intermediate_tables import RAW_FEED_FILES
from stock_pipeline.schemas.published_tables import STOCK_DAILY
from stock_pipeline.schemas.reference_tables import REFERENCE_TABLES

MAX_DAYS_PER_RUN = 31
CAUSE_TAG = "stock/cause"  # shown in the UI; no code reads it


class JobName(StrEnum):
    PUBLISH_STOCK = "publish_stock"
    REFRESH_REFERENCE = "refresh_reference"
    RECORD_HISTORY = "record_history"
    PRUNE_RUN_HISTORY = "prune_run_history"
    REFRESH_HEALTH = "refresh_health"
    WRITE_REPORT = "write_report"
    RELEASE_HOLDS = "release_holds"
    ACCEPT_REFERENCE = "accept_reference"
    SET_OVERRIDE = "set_override"
    ROLLBACK_FILE = "rollback_file"
    FORGET_LOOKUPS = "forget_lookups"
    EXPLAIN_LISTING = "explain_listing"


_LABELS = {
    JobName.REFRESH_REFERENCE: "reference tables",
    JobName.RECORD_HISTORY: "history",
    JobName.PRUNE_RUN_HISTORY: "run history",
    JobName.REFRESH_HEALTH: "all providers",
}


@dataclass(frozen=True)
class RunSpec:
    job_name: JobName
    provider: str | None = None
    day_range: tuple[date, date] | None = None  # inclusive
    op_config: dict[str, dict[str, Any]] = field(default_factory=dict)  # by op name
    tags: dict[str, str] = field(default_factory=dict)
    run_id: str = field(default_factory=lambda: str(uuid.uuid4()))

    @classmethod
    def from_provider(cls, provider: str, cause: str = "", **ingestion_config: float) -> Self:
        """Return the run that publishes `provider`. `ingestion_config` is an IngestionConfig."""
        return cls(
            JobName.PUBLISH_STOCK,
            provider,
            op_config={RAW_FEED_FILES.name: ingestion_config} if ingestion_config else {},
            tags={CAUSE_TAG: cause} if cause else {},
        )

    @classmethod
    def from_reference_config(cls, *, accept_shrunken: bool = False) -> Self:
        """Return the run that refreshes every reference table, with this ReferenceConfig."""
        config = {table.name: {"accept_shrunken": accept_shrunken} for table in REFERENCE_TABLES}
        return cls(JobName.REFRESH_REFERENCE, op_config=config)

    @classmethod
    def from_day_range(cls, first_day: date, last_day: date, *, overwrite: bool = False) -> Self:
        """Return the run that records these days in `stock_daily`, with this HistoryConfig."""
        config = {STOCK_DAILY.name: {"overwrite": overwrite}}
        return cls(JobName.RECORD_HISTORY, day_range=(first_day, last_day), op_config=config)

    @property
    def label(self) -> str:
        return self.provider or _LABELS.get(self.job_name, self.job_name.value)

    @property
    def run_config(self) -> dict[str, Any]:
        return {"ops": {name: {"config": config} for name, config in self.op_config.items()}}
