"""The messages between the command and its workers. This module does not import Dagster."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

from stock_pipeline.checks.results import CheckResult
from stock_pipeline.scheduling.run_spec import RunSpec


class WorkRequest(NamedTuple):
    spec: RunSpec
    summarize_only: bool = False  # the run's worker died, so only read its events


class ProgressUpdate(NamedTuple):
    text: str
    is_step_name: bool  # otherwise it is a log message


class RunError(NamedTuple):
    message: str
    error_type: str | None = None  # the class name of a PipelineError or an OSError

    @classmethod
    def from_exception(cls, error: Exception) -> Self:
        return cls(str(error), type(error).__name__)


@dataclass
class RunSummary:
    spec: RunSpec
    errors: list[RunError] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    failed_checks: list[CheckResult] = field(default_factory=list)
    request_count: int = 0  # to Autograb
