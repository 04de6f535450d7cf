"""Reading and appending `stock_events`, which a published dataset stores in segments.

A segment is the part `stock_events.<its first event number>`. A new one absorbs smaller ones.
"""

from collections.abc import Iterator, Mapping
from itertools import pairwise

import polars as pl

from stock_pipeline.schemas.datasets import PublishedMetadata
from stock_pipeline.schemas.published_tables import STOCK_EVENTS
from stock_pipeline.storage.lake.dataset import Dataset, Part, scan_part
from stock_pipeline.storage.lake.patches import count_retained_segments

_FULL_SEGMENT_ROW_COUNT = 20_000  # a segment of this size is never rewritten


def append_events(segments: Mapping[str, Part], events: pl.DataFrame) -> dict[str, Part]:
    """Return `segments` with `events` appended. The last segment has every column of the log."""
    if events.is_empty():
        return dict(segments)
    names = sorted(segments)
    first_numbers = [*map(_get_first_number, names), events.item(0, "event_number")]
    row_counts = [end - start for start, end in pairwise(first_numbers)]
    full_count = max(
        (index for index, count in enumerate(row_counts, 1) if count >= _FULL_SEGMENT_ROW_COUNT),
        default=0,
    )
    retained_count = full_count + count_retained_segments(row_counts[full_count:], events.height)
    frames = [scan_part(segments[name]).collect() for name in names[retained_count:]]
    if names and not frames:
        frames = [scan_part(segments[names[-1]]).collect_schema().to_frame()]
    return {
        **{name: segments[name] for name in names[:retained_count]},
        get_segment_name(first_numbers[retained_count]): pl.concat(
            [*frames, events], how="diagonal"
        ),
    }


def iter_event_segments(
    published: Dataset[PublishedMetadata], after_number: int = 0
) -> Iterator[pl.LazyFrame]:
    """Yield the events with a number above `after_number`, in order, reading no older segment."""
    names = sorted(published.select_parts(STOCK_EVENTS.name))
    end_numbers = [*map(_get_first_number, names[1:]), published.metadata.last_event_number + 1]
    for name, end_number in zip(names, end_numbers, strict=False):
        if end_number - 1 > after_number:
            yield published.scan_part(name).filter(pl.col("event_number") > after_number)


def scan_events(published: Dataset[PublishedMetadata], after_number: int = 0) -> pl.LazyFrame:
    segments = iter_event_segments(published, after_number)
    return pl.concat([STOCK_EVENTS.create_empty_frame().lazy(), *segments], how="diagonal")


def is_in_log(
    published: Dataset[PublishedMetadata], event_number: int, commit_id: str | None
) -> bool:
    """Return whether `commit_id` logged `event_number`. A restored lake reuses event numbers."""
    if event_number == 0:
        return True
    if (segment := next(iter_event_segments(published, event_number - 1), None)) is None:
        return False
    return bool(segment.select("commit_id").head(1).collect().item() == commit_id)


def get_segment_name(first_number: int) -> str:
    return f"{STOCK_EVENTS.name}.{first_number:012}"


def _get_first_number(segment_name: str) -> int:
    return int(segment_name.rpartition(".")[2])
