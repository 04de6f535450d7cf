"""Reading the event log incrementally, from a cursor that a consumer keeps in a file."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl
from pydantic import BaseModel, NonNegativeInt, TypeAdapter, ValidationError

from stock_pipeline.errors import PipelineError, UsageError
from stock_pipeline.schemas.datasets import PUBLISHED_DATASET
from stock_pipeline.storage.lake.event_log import is_in_log, iter_event_segments
from stock_pipeline.storage.lake.lake import Lake
from stock_pipeline.storage.lake.object_store import ObjectStore


class LogPosition(BaseModel):
    """The last event that a consumer has read from one provider."""

    event_number: NonNegativeInt
    commit_id: str


type EventCursor = dict[str, LogPosition]  # by provider

_CURSOR_ADAPTER = TypeAdapter(dict[str, LogPosition])


class CursorMismatchError(PipelineError):
    """The log does not have the event that a cursor points to."""

    def __init__(self, provider: str, position: LogPosition) -> None:
        super().__init__(
            f"The cursor is at event_number={position.event_number} of provider={provider!r} with "
            f"commit_id={position.commit_id}, which is not in the log. The lake was restored or "
            "replaced. Discard that provider's data downstream, and remove it from the cursor file."
        )
        self.provider = provider


def read_cursor(path: Path) -> EventCursor:
    """Return the cursor in `path`. A missing file means the start of the log."""
    try:
        return _CURSOR_ADAPTER.validate_json(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        return {}
    except ValidationError, UnicodeError:
        raise UsageError(
            f"--cursor-file {path} is not a cursor that `changes` wrote. To read from the start "
            "of the log, pass a path that does not exist."
        ) from None


def write_cursor(path: Path, cursor: EventCursor) -> None:
    path = path.resolve()
    ObjectStore(str(path.parent)).write_object(
        path.name, _CURSOR_ADAPTER.dump_json(cursor, indent=1)
    )


def read_events(lake: Lake, cursor: EventCursor) -> Iterator[pl.DataFrame]:
    """Yield the events after `cursor`, one provider at a time, and advance `cursor` past them.

    Raise CursorMismatchError before the first event if any position is not in the log.
    """
    publications = lake.read_provider_datasets(PUBLISHED_DATASET)
    for provider, position in cursor.items():
        published = publications.get(provider)
        if not published or not is_in_log(published, position.event_number, position.commit_id):
            raise CursorMismatchError(provider, position)
    for provider, published in publications.items():
        after_number = cursor[provider].event_number if provider in cursor else 0
        for segment in iter_event_segments(published, after_number):
            yield (events := segment.collect())
            cursor[provider] = LogPosition.model_validate(events.row(-1, named=True))
