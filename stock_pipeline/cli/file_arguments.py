"""The files that a command's arguments name. One that cannot be opened is invalid usage."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stock_pipeline.errors import UsageError


@contextmanager
def convert_read_error(path: Path, expected: str) -> Iterator[None]:
    """Raise an OSError as a UsageError that names `path` and the `expected` kind of file."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"{path} cannot be read ({error.strerror}). Pass {expected}.") from None


def write_output_file(path: Path, content: bytes) -> None:
    """Write `content` to `path`, the value of --out."""
    try:
        path.write_bytes(content)
    except OSError as error:
        raise UsageError(
            f"{path} cannot be written ({error.strerror}). Pass another --out."
        ) from None
