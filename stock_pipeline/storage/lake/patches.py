"""Storing a frame as a base file plus patches, so that a commit writes little more than its change.

A patch has the changed and the appended rows, by position, and only the columns that differ.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from stock_pipeline.schemas.frames import find_null_columns
from stock_pipeline.storage.lake.stored_file import StoredFile, decode_compact_frame

# A row's position in the frame, minus its position in the patch. Runs of rows then compress well.
_OFFSET_COLUMN = "_offset"
_MIN_BASE_BYTES = 16_000  # a smaller file is rewritten, because a patch would be no smaller
_MAX_PATCHED_SHARE = 0.5  # of the frame's cells
_GROWTH_FACTOR = 2


@dataclass(frozen=True)
class PatchedFile:
    base: StoredFile
    patches: tuple[StoredFile, ...]  # oldest first; all have the same columns

    def scan_parquet(self) -> pl.LazyFrame:
        base, patches = self.base.read_compact_frame(), _read_patches(self.patches)
        return _apply_patches(base, patches).lazy()


class PatchPlan(NamedTuple):
    retained_files: tuple[StoredFile, ...]  # the base, and then the patches that stay
    patch: pl.DataFrame | None  # None if the frame is unchanged


def plan_patch(files: Sequence[StoredFile], frame: pl.DataFrame, key: str) -> PatchPlan | None:
    """Return how to change `files`, a base and its patches, to `frame`, or None to rewrite it.

    Rows that have moved, according to the column `key`, cannot be patched.
    """
    base_file, *patch_files = files
    if not base_file.checksum or base_file.checksum.size < _MIN_BASE_BYTES:
        return None
    base_scan = pl.scan_parquet(base_data := base_file.read_bytes())
    base_keys = base_scan.select(key).collect().to_series()
    if base_scan.collect_schema() != frame.schema or not base_keys.equals(
        frame[key].head(len(base_keys))
    ):
        return None
    patches = _read_patches(patch_files)
    previous = _apply_patches(decode_compact_frame(base_data), patches)
    if previous.height > frame.height:
        return None
    positions, columns = _find_changes(previous, frame)
    if not columns:
        return PatchPlan(tuple(files), None)

    patched_columns = set(patches[0].columns[1:]) if patches else set()
    retained_count = 0
    if patched_columns >= columns:
        retained_count = count_retained_segments([len(patch) for patch in patches], len(positions))
    merged_positions = [_get_positions(patch) for patch in patches[retained_count:]]
    positions = pl.concat([positions, *merged_positions]).unique().sort()
    names = [name for name in frame.columns if name in columns | patched_columns]
    row_count = len(positions) + sum(map(len, patches[:retained_count]))
    if row_count * len(names) > _MAX_PATCHED_SHARE * frame.height * frame.width:
        return None
    offsets = (positions - pl.int_range(len(positions), eager=True)).alias(_OFFSET_COLUMN)
    patch = frame.select(names)[positions].insert_column(0, offsets)
    return PatchPlan((base_file, *patch_files[:retained_count]), patch)


def count_retained_segments(row_counts: Sequence[int], new_row_count: int) -> int:
    """Return how many of the segments with `row_counts` stay. A new one absorbs the later ones.

    Sizes then fall geometrically, so a row is rewritten only a logarithmic number of times.
    """
    count = len(row_counts)
    while count and row_counts[count - 1] < _GROWTH_FACTOR * new_row_count:
        count -= 1
        new_row_count += row_counts[count]
    return count


def _find_changes(previous: pl.DataFrame, frame: pl.DataFrame) -> tuple[pl.Series, set[str]]:
    """Return the positions and the columns at which `frame` differs from the shorter `previous`."""
    null_names = find_null_columns(previous) & find_null_columns(frame)
    differences = pl.DataFrame(
        previous[name].ne_missing(frame[name].head(previous.height))
        for name in frame.columns
        if name not in null_names
    )
    changed = differences.select(pl.arg_where(pl.any_horizontal(False, pl.all()))).to_series()
    appended = pl.int_range(previous.height, frame.height, eager=True)
    columns = set(frame.columns) if len(appended) else {c.name for c in differences if c.any()}
    return pl.concat([changed.cast(pl.Int64), appended]), columns


def _read_patches(files: Sequence[StoredFile]) -> list[pl.DataFrame]:
    return pl.collect_all(file.scan_parquet() for file in files)


def _get_positions(patch: pl.DataFrame) -> pl.Series:
    return patch[_OFFSET_COLUMN] + pl.int_range(patch.height, eager=True)


def _apply_patches(base: pl.DataFrame, patches: Sequence[pl.DataFrame]) -> pl.DataFrame:
    if not patches:
        return base
    names, patch_positions = patches[0].columns[1:], list(map(_get_positions, patches))
    # A growing table changes near its end, so leave the rows before the first change as they are.
    first_position = min(positions[0] for positions in patch_positions)
    head, tail = base[names].head(first_position), base[names].slice(first_position)
    # For each later position, its index in the concatenation of `tail` and the patches.
    sources, start = pl.int_range(tail.height, eager=True), tail.height
    for positions in patch_positions:
        indexes = positions - first_position
        sources = sources.extend_constant(0, max(0, indexes[-1] + 1 - len(sources)))
        sources.scatter(indexes, pl.int_range(start, start + len(indexes), eager=True))
        start += len(indexes)
    patched = head.vstack(pl.concat([tail, *(patch[names] for patch in patches)])[sources])
    # A patch that appends rows has every column.
    return patched if patched.height > base.height else base.with_columns(patched)
