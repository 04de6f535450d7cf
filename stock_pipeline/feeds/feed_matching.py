"""Assignment of each file to a feed, which determines the files that it can supersede."""

import re
from collections import Counter, defaultdict

import polars as pl

from stock_pipeline.feeds.active_files import ActiveFiles
from stock_pipeline.feeds.file_overlaps import FileOverlaps, RowLoader
from stock_pipeline.feeds.files import FeedFile, FileKind, is_valid_file
from stock_pipeline.resolution.codes import is_valid_vin

# Stock numbers are unique only within a dealer, so without a dealer_id the make, model and year
# must match too.
_STOCK_NO_SCOPE = pl.coalesce(
    "dealer_id", pl.concat_str("make", "model", "year", ignore_nulls=True)
)
_VEHICLE = (
    pl.when(is_valid_vin(pl.col("vin"))).then("vin")
    .otherwise(pl.concat_str(_STOCK_NO_SCOPE, "stock_no", separator="\0"))
)  # fmt: skip
_KIND_WORDS = re.compile(
    r"(?i)full|snapshots?|stock|inventory|deltas?|changes?|updates?|incremental|daily|weekly|[\W_]"
)


class FeedMatcher:
    """Assigns a batch of new files to a provider's feeds, one file at a time."""

    def __init__(
        self,
        provider: str,
        files: pl.DataFrame,
        new_paths: list[str],
        active_files: ActiveFiles,
        load_rows: RowLoader,
    ) -> None:
        """Index the previously received `files`, for the batch of `new_paths`.

        The caller keeps `active_files` up to date.
        `load_rows` gives the rows of the active files and of the new files.
        """
        self._provider = provider
        self._vehicles = FileOverlaps(load_rows, _VEHICLE)
        self._active_files = active_files
        accepted_files = files["status", "path", "kind", "stem", "feed", "dealers"].filter(
            is_valid_file()
        )
        is_new_path = pl.col("path").is_in(pl.lit(new_paths, pl.List(pl.String)))
        self._feed_by_path: dict[str, str] = dict(
            accepted_files.filter(is_new_path)[["path", "feed"]].iter_rows()
        )
        self._feed_names: set[str] = set()
        # The dealer key is None for files that name no dealer.
        self._feed_by_stem_and_dealer: dict[str, dict[str | None, str]] = defaultdict(dict)
        self._stems: set[tuple[str, str, str | None]] = set()
        self._feeds_by_kind_and_name: dict[tuple[str, str], set[str]] = defaultdict(set)
        dealer_feeds = (
            accepted_files["kind", "stem", "feed", "dealers"]
            .explode("dealers", empty_as_null=True)
            .unique(maintain_order=True)
        )
        for kind, stem, feed, dealer in dealer_feeds.iter_rows():
            self._index_feed(kind, stem, feed, dealer)
        # The vehicle index is built lazily, because most files match by path.
        self._feeds_by_vehicle: dict[int, set[str]] = defaultdict(set)
        self._unindexed_files = [
            file for feed in self._feed_names for file in active_files.get_snapshot_files(feed)
        ]

    def match_by_path(self, file: FeedFile) -> str | None:
        """Return the feed with the path of `file`, or else with its stem and compatible dealers."""
        if feed := self._feed_by_path.get(file.path):
            return feed
        feed_by_dealer = self._feed_by_stem_and_dealer.get(file.stem, {})
        if not file.dealers:
            return feed_by_dealer.get(None) or next(iter(feed_by_dealer.values()), None)
        shared_dealer_counts = Counter(
            feed_by_dealer[dealer] for dealer in file.dealers if dealer in feed_by_dealer
        )
        if shared_dealer_counts:
            return shared_dealer_counts.most_common(1)[0][0]
        # A feed whose first file was empty is indexed under None, but may name other dealers now.
        feed = feed_by_dealer.get(None)
        return (
            None
            if any(part.dealers for part in self._active_files.get_snapshot_files(feed))
            else feed
        )

    def assign_feed(self, file: FeedFile) -> None:
        """Set `file.feed` to an existing feed or to a new one.

        A supplement that continues a feed of snapshots by path becomes a snapshot. An empty file
        that continues deltas by path becomes a delta.
        """
        feed = self.match_by_path(file)
        if file.kind == FileKind.SUPPLEMENT:
            if (FileKind.SNAPSHOT, file.stem, feed) in self._stems:
                file.kind = FileKind.SNAPSHOT
        elif not file.rows and (FileKind.DELTA, file.stem, feed) in self._stems:
            file.kind = FileKind.DELTA
        else:
            feed = feed or self._match_by_name(file) or self._match_by_vehicles(file)
        feed = feed or self._create_feed_name(file)
        file.feed = feed
        self._feed_by_path[file.path] = feed
        for dealer in [*file.dealers] or (None,):
            self._index_feed(file.kind, file.stem, feed, dealer)
        self._unindexed_files.append(file)

    def _index_feed(self, kind: str, stem: str, feed: str, dealer: str | None) -> None:
        self._feed_names.add(feed)
        self._feed_by_stem_and_dealer[stem].setdefault(dealer, feed)
        self._stems.add((kind, stem, feed))
        if kind != FileKind.DELTA or dealer is None:
            self._feeds_by_kind_and_name[kind, _remove_kind_words(stem)].add(feed)

    def _match_by_name(self, file: FeedFile) -> str | None:
        """Pair a delta that names no dealer with its snapshot, as `D1_changes` with `D1_full`."""
        if file.kind == FileKind.DELTA and file.dealers:
            return None
        other_kind = FileKind.SNAPSHOT if file.kind == FileKind.DELTA else FileKind.DELTA
        feeds = self._feeds_by_kind_and_name.get((other_kind, _remove_kind_words(file.stem)), ())
        return next(iter(feeds)) if len(feeds) == 1 else None

    def _match_by_vehicles(self, file: FeedFile) -> str | None:
        """Return the feed whose snapshot and `file` share more than half of their vehicles.

        A delta needs a feed only if it names no dealer, and only its own vehicles count.
        """
        is_delta = file.kind == FileKind.DELTA
        if (is_delta and file.dealers) or not self._feed_names:
            return None
        vehicles, vehicle_count = self._vehicles.get_keys(file)
        if not vehicles:
            return None
        self._update_vehicle_index()
        candidate_feeds = set[str]().union(
            *(self._feeds_by_vehicle.get(vehicle, ()) for vehicle in vehicles)
        )
        matches = []
        for feed in candidate_feeds:
            part_vehicles = [
                self._vehicles.get_keys(part)
                for part in self._active_files.get_snapshot_files(feed)
                if not _has_disjoint_dealers(file, part)
            ]
            shared_count = sum(len(vehicles & keys.shared) for keys in part_vehicles)
            feed_count = 0 if is_delta else sum(keys.total_count for keys in part_vehicles)
            if 2 * shared_count > max(vehicle_count, feed_count):
                matches.append((-shared_count, feed))
        # The largest overlap wins, and the feed name breaks ties.
        return min(matches)[1] if matches else None

    def _update_vehicle_index(self) -> None:
        while self._unindexed_files:
            file = self._unindexed_files.pop()
            for vehicle in self._vehicles.get_keys(file).shared:
                self._feeds_by_vehicle[vehicle].add(str(file.feed))

    def _create_feed_name(self, file: FeedFile) -> str:
        """Return an unused feed name derived from the stem of `file`."""
        base_name = file.stem or self._provider
        if base_name in self._feed_names and file.dealers:
            base_name = f"{base_name} ({file.dealers[0]})"
        name, suffix = base_name, 1
        while name in self._feed_names:
            suffix += 1
            name = f"{base_name} ({suffix})"
        return name


def _remove_kind_words(stem: str) -> str:
    return _KIND_WORDS.sub("", stem).lower()


def _has_disjoint_dealers(file: FeedFile, other: FeedFile) -> bool:
    """Return whether `file` and `other` both name dealers and have none in common."""
    return bool(file.dealers and other.dealers) and set(file.dealers).isdisjoint(other.dealers)
