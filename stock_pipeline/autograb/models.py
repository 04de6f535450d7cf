"""The requests to Autograb, their responses, and the statistics of a run."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import NamedTuple


class Lookup(NamedTuple):
    kind: str  # a LookupKind value
    code: str


class Outcome(StrEnum):
    FOUND = auto()
    NOT_FOUND = auto()
    FAILED = auto()
    THROTTLED = auto()
    REFUSED = auto()
    UNREACHABLE = auto()

    @property
    def is_cacheable(self) -> bool:
        return self in {Outcome.FOUND, Outcome.NOT_FOUND}

    @property
    def is_billable(self) -> bool:
        """Whether Autograb may bill the request. It can process one that then times out."""
        return self.is_cacheable or self is Outcome.FAILED


BILLABLE_OUTCOMES = [outcome.value for outcome in Outcome if outcome.is_billable]


class Quota(NamedTuple):
    """The monthly limits and usage that a response's headers state."""

    base_quota: int | None
    max_quota: int | None
    request_total: int | None


class HttpResponse(NamedTuple):
    status: int
    headers: Mapping[str, str]  # case-insensitive
    content: bytes


class ApiResponse(NamedTuple):
    outcome: Outcome
    status: int = 0
    text: str = ""  # the body if the outcome is cacheable, else a description of the failure
    reset_at: float | None = None  # epoch seconds at which an exhausted rate limit resets
    quota: Quota | None = None
    is_retryable: bool = True  # within the same run


class CachedResponse(NamedTuple):
    kind: str
    code: str
    status: int
    body: str
    fetched_at: float

    @property
    def lookup(self) -> Lookup:
        return Lookup(self.kind, self.code)


class PendingCause(StrEnum):
    NO_API_KEY = auto()
    API_KEY_REFUSED = auto()
    PROXY_REFUSED = auto()
    CREDIT_EXHAUSTED = auto()
    QUOTA_EXHAUSTED = auto()
    RATE_LIMIT_EXHAUSTED = auto()
    IDLE_TIMEOUT = auto()
    NO_KEYS_FOUND = auto()
    STEP_TIMEOUT = auto()
    BUDGET_EXHAUSTED = auto()
    ATTEMPTS_EXHAUSTED = auto()
    BACKOFF = auto()
    OUTAGE = auto()
    INTERRUPTED = auto()


class StopReason(NamedTuple):
    """Why lookups were left pending."""

    cause: PendingCause
    message: str


@dataclass
class LookupStats:
    request_counts: Counter[Outcome] = field(default_factory=Counter)
    response_count: int = 0
    stop_reason: StopReason | None = None


@dataclass
class ResultBatch:
    """The results that have accumulated since the last database write."""

    responses: list[CachedResponse] = field(default_factory=list)
    not_found_lookups: set[Lookup] = field(default_factory=set)  # among `responses`
    failures: dict[Lookup, str] = field(default_factory=dict)  # the last failure of each
    finished_lookups: list[Lookup] = field(default_factory=list)  # with or without a response
    request_counts: Counter[Outcome] = field(default_factory=Counter)
    refund_count: int = 0  # reserved calls that were not billed

    def __bool__(self) -> bool:
        return bool(self.finished_lookups or self.request_counts or self.refund_count)
