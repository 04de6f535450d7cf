"""Detecting a run whose not-found responses are too many to be true."""

import random
import time
from collections.abc import Mapping, Sequence

from stock_pipeline.autograb.failure_log import LookupFailure
from stock_pipeline.autograb.models import Lookup
from stock_pipeline.schemas.enums import LookupKind
from stock_pipeline.settings.resolution import AutograbSettings

# If half of the vehicles exist, a sample of this size misses the end of an outage once in 1,024.
SAMPLE_SIZE = 10


class OutageDetector:
    """Decides for one run which lookups to defer, and which not-found responses to discard."""

    def __init__(
        self,
        settings: AutograbSettings,
        failures: Mapping[Lookup, LookupFailure],
        found_times: Mapping[str, float],
    ) -> None:
        """`found_times` has, by kind, when a request with `settings` last found a vehicle."""
        self._settings = settings
        self._failures = failures
        self._outage_times = {
            lookup: failure.outage_at for lookup, failure in failures.items() if failure.outage_at
        }
        self.found_times = dict(found_times)
        self.deferred_lookups = set[Lookup]()

    def defer_lookups(self, lookups: Sequence[Lookup]) -> list[Lookup]:
        """Return `lookups` with only a sample of those in an outage, since retries are billed."""
        now = time.time()
        due = [
            lookup
            for lookup in filter(self._is_in_outage, lookups)
            if self._failures[lookup].retry_at <= now
        ]
        random.shuffle(due)
        for kind in LookupKind:
            self.deferred_lookups.update([item for item in due if item.kind == kind][SAMPLE_SIZE:])
        return [lookup for lookup in lookups if lookup not in self.deferred_lookups]

    def resume_lookups(self) -> set[Lookup]:
        """Stop deferring the lookups whose outage has ended, and return them."""
        resumed = {lookup for lookup in self.deferred_lookups if not self._is_in_outage(lookup)}
        self.deferred_lookups -= resumed
        return resumed

    def select_discarded(self, is_found: Mapping[Lookup, bool]) -> set[Lookup]:
        """Return the lookups whose not-found response must be discarded.

        `is_found` has the run's responses, except renewals.
        """
        discarded = {
            lookup for lookup in filter(self._is_in_outage, is_found) if not is_found[lookup]
        }
        first_lookups = [lookup for lookup in is_found if lookup not in self._outage_times]
        # Each kind has its own path, so one can be wrong alone. A kind that has found a vehicle is
        # not judged alone: agvis are shared, so a warm cache leaves only unknown ones to request.
        groups = [
            [lookup for lookup in first_lookups if lookup.kind == kind]
            for kind in LookupKind
            if kind not in self.found_times
        ]
        for group in (first_lookups, *groups):
            not_found = [lookup for lookup in group if not is_found[lookup]]
            is_large = len(group) >= self._settings.outage_min_lookups
            if is_large and len(not_found) / len(group) >= self._settings.outage_share:
                discarded.update(not_found)
        return discarded

    def _is_in_outage(self, lookup: Lookup) -> bool:
        """Return whether an earlier run discarded a response to `lookup`, in an unended outage."""
        if (outage_at := self._outage_times.get(lookup)) is None:
            return False
        if (found_at := self.found_times.get(lookup.kind)) is None:
            return True  # the settings may be wrong, which time does not fix
        is_recent = time.time() - outage_at < 86_400 * self._settings.keep_days_without_key
        return found_at < outage_at and is_recent
