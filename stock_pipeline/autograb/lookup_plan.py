"""The cached responses to a set of lookups, and the lookups that still need a request."""

import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from stock_pipeline.autograb.models import CachedResponse, Lookup
from stock_pipeline.autograb.response_cache import ResponseCache
from stock_pipeline.resolution.responses import (
    IMPORTED_STATUS,
    LookupResult,
    apply_follow_up,
    parse_response,
)
from stock_pipeline.schemas.enums import LookupKind
from stock_pipeline.settings.resolution import AutograbSettings


class PendingLookups(NamedTuple):
    uncached: list[Lookup]  # follow-up lookups first
    expired: list[Lookup]


class PlanUpdate(NamedTuple):
    has_key: bool  # whether any of the new responses leads to a key
    follow_up_lookups: list[Lookup]  # newly required, and uncached or expired


class LookupPlan:
    def __init__(
        self, cache: ResponseCache, settings: AutograbSettings, initial_lookups: Sequence[Lookup]
    ) -> None:
        """Load the cached responses to `initial_lookups` and to the follow-ups that they imply."""
        self._cache = cache
        self._settings = settings
        self._initial_lookups = initial_lookups
        # By whether the response leads to a key.
        self._expired_before = {
            True: time.time() - 86_400 * settings.keep_days_with_key,
            False: time.time() - 86_400 * settings.keep_days_without_key,
        }
        # Whether each expired response leads to a key.
        self.has_key_by_renewal: dict[Lookup, bool] = {}
        self.reload_responses()

    def reload_responses(self) -> None:
        """Replace `results` with what the cache has now."""
        # The latest result of each lookup, even if it has expired.
        self.results: dict[str, dict[str, LookupResult]] = {kind: {} for kind in LookupKind}
        self._required_agvis = {
            code for kind, code in self._initial_lookups if kind == LookupKind.AGVI
        }
        self._key_count = 0  # without the imported keys, which say nothing about the API
        self._pending = self._load_responses(self._initial_lookups)

    def get_pending_lookups(self) -> PendingLookups:
        """Return the lookups that needed a request when the responses were loaded."""
        return self._pending

    def has_key(self) -> bool:
        """Return whether a response from Autograb has a key, which verifies `key_path`."""
        return self._key_count > 0

    def has_final_key(self, lookup: Lookup) -> bool:
        """Return whether the response to `lookup`, or to its follow-up, has a key."""
        result = self.results[lookup.kind][lookup.code]
        return apply_follow_up(result, self.results[LookupKind.AGVI]).key is not None

    def add_responses(self, responses: Iterable[CachedResponse]) -> PlanUpdate:
        previous_key_count = self._key_count
        follow_ups, _ = self._parse_responses(responses)
        uncached, expired = self._load_responses(follow_ups)
        return PlanUpdate(self._key_count > previous_key_count, [*uncached, *expired])

    def _load_responses(self, lookups: Sequence[Lookup]) -> PendingLookups:
        """Load the responses to `lookups` and to their follow-ups, and return what is pending."""
        if not lookups:
            return PendingLookups([], [])
        follow_ups, old_responses = self._parse_responses(self._cache.iterate_rows(lookups))
        uncached, expired = self._load_responses(follow_ups)
        uncached += [lookup for lookup in lookups if lookup.code not in self.results[lookup.kind]]
        for lookup, fetched_at in old_responses:
            has_key = self.has_final_key(lookup)
            if fetched_at < self._expired_before[has_key]:
                self.has_key_by_renewal[lookup] = has_key
                expired.append(lookup)
        return PendingLookups(uncached, expired)

    def _parse_responses(
        self, responses: Iterable[Sequence[Any]]
    ) -> tuple[list[Lookup], list[tuple[Lookup, float]]]:
        """Add `responses` to `results`.

        Return their new follow-ups, and the fetch time of each that is older than either TTL.
        """
        follow_ups, old_responses, key_path = [], [], self._settings.key_path.split(".")
        fresh_since = max(self._expired_before.values())
        for kind, code, status, body, fetched_at in responses:
            key, agvi, _ = self.results[kind][code] = parse_response(kind, status, body, key_path)
            if fetched_at < fresh_since:
                old_responses.append((Lookup(kind, code), fetched_at))
            if key and status != IMPORTED_STATUS:
                self._key_count += 1
            elif agvi and agvi not in self._required_agvis:
                self._required_agvis.add(agvi)
                follow_ups.append(Lookup(LookupKind.AGVI, agvi))
        return follow_ups, old_responses
