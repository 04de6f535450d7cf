"""Recovery from a process that died while parsing: checkpoints, and trials of pending files."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field

from stock_pipeline.errors import InvalidFileError
from stock_pipeline.feeds.trial_parse import TrialParser
from stock_pipeline.schemas.datasets import LISTINGS_DATASET, ListingsMetadata
from stock_pipeline.settings.models import Settings
from stock_pipeline.storage.lake.archive import Archive
from stock_pipeline.storage.lake.dataset import Dataset
from stock_pipeline.storage.lake.lake import Lake
from stock_pipeline.storage.state.database import StateDatabase
from stock_pipeline.storage.state.unfinished_parses import record_parse_end, record_parse_start

logger = logging.getLogger(__name__)


@dataclass
class ParseRecovery:
    """The writes that `build_listings` makes in a real run, and omits in a dry run."""

    provider: str
    settings: Settings
    archive: Archive
    lake: Lake
    state: StateDatabase
    restart_timeout: Callable[[], object] = lambda: None
    follows_crash: bool = field(default=False, init=False)
    _is_started: bool = field(default=False, init=False)
    _fatal_errors: dict[str, InvalidFileError] = field(default_factory=dict, init=False)

    def start_parsing(self, paths_by_digest: Mapping[str, str]) -> None:
        """Record the start. After a crash, find which of these archived files cause one."""
        if not paths_by_digest:
            return
        self._is_started = True
        self.follows_crash = record_parse_start(self.state, self.provider)
        if self.follows_crash:
            self._run_trials(paths_by_digest)

    def read_archive(self, digests: Iterable[str]) -> Iterator[bytes | InvalidFileError]:
        """Yield the content of each of `digests`, or the error if it would crash this process."""
        digests = list(digests)
        for digest, data in zip(digests, self.archive.read_files(digests), strict=True):
            yield self._fatal_errors.get(digest, data)

    def commit_checkpoint(self, listings: Dataset[ListingsMetadata]) -> Dataset[ListingsMetadata]:
        """Commit `listings`, and return the stored version."""
        self.lake.commit_dataset(LISTINGS_DATASET, self.provider, listings)
        self.restart_timeout()
        return self.lake.require_dataset(LISTINGS_DATASET, self.provider)

    def finish_parsing(self) -> None:
        if self._is_started:
            record_parse_end(self.state, self.provider)

    def _run_trials(self, paths_by_digest: Mapping[str, str]) -> None:
        logger.info(f"The last run stopped while parsing. Testing {len(paths_by_digest):,} files")
        settings, limits = self.settings, self.settings.limits
        # Both attempts at one file must fit in the step timeout.
        timeout_seconds = min(limits.file_timeout_seconds, limits.op_timeout_seconds / 4)
        parser = TrialParser(
            settings.get_provider(self.provider), settings.feeds.max_file_bytes, timeout_seconds
        )
        contents = self.archive.read_files(paths_by_digest)
        with closing(parser):
            for (digest, path), data in zip(paths_by_digest.items(), contents, strict=True):
                if error := parser.find_fatal_error(data):
                    logger.warning(f"{self.provider}/{path} is not read: {error}.")
                    self._fatal_errors[digest] = error
                self.restart_timeout()
