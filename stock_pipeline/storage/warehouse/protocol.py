"""The interface through which the steps sync a warehouse with the lake."""

from collections.abc import Callable
from typing import Protocol

from stock_pipeline.storage.warehouse.replication import ReplicaSource


class Warehouse(Protocol):
    def check_access(self) -> None:
        """Raise StorageError if the warehouse cannot be published to."""

    def sync_provider(self, source: ReplicaSource, on_reset: Callable[[], object]) -> None:
        """Make the provider's rows equal to `source`, in one transaction.

        Call `on_reset` first if tables are missing, since every other provider then needs a sync.
        """
