"""A limit on a run's lookups until one finds a key, since wrong paths would bill for nothing."""

from collections.abc import Iterable

from stock_pipeline.autograb.models import Lookup


class KeyProbe:
    def __init__(self, max_lookup_count: int, renewals: Iterable[Lookup]) -> None:
        """Allow `max_lookup_count` lookups without a key. `renewals` do not count."""
        self.max_lookup_count = max_lookup_count
        self.has_found_key = False
        self._renewals = set(renewals)
        self._lookup_count = 0

    @property
    def is_exhausted(self) -> bool:
        return not self.has_found_key and self._lookup_count >= self.max_lookup_count

    def limit_batch_size(self, batch_size: int, outstanding_count: int) -> int:
        if self.has_found_key:
            return batch_size
        # Use half of the limit at a time, so that follow-up lookups also run within it.
        return min(
            batch_size,
            self.max_lookup_count - self._lookup_count,
            (self.max_lookup_count + 1) // 2 - outstanding_count,
        )

    def record_started(self, lookups: Iterable[Lookup]) -> None:
        self._lookup_count += len(set(lookups) - self._renewals)

    def record_failed(self, lookups: Iterable[Lookup]) -> None:
        """Discount `lookups`, which got no response and so say nothing about the settings."""
        self._lookup_count -= len(set(lookups) - self._renewals)
