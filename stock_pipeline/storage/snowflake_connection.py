"""Snowflake cursors and identifiers, for the warehouse and for reference tables."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from stock_pipeline.errors import StorageError

type ConnectionFactory = Callable[[], AbstractContextManager[Any]]


class PrivateKeyError(StorageError):
    """The Snowflake private key cannot be loaded."""


def quote_identifier(*names: str) -> str:
    """Return the qualified identifier `names`, quoted, with the meaning that it has unquoted."""
    return ".".join('"' + normalize_identifier(name).replace('"', '""') + '"' for name in names)


def normalize_identifier(name: str) -> str:
    """Return `name` as Snowflake stores it: upper case, if it is valid without quotes."""
    return name.upper() if re.fullmatch(r"[^\W\d][\w$]*", name) else name


@contextmanager
def open_cursor(connect: ConnectionFactory) -> Iterator[Any]:
    """Yield a cursor on a new connection. Closing it rolls back any open transaction."""
    from snowflake.connector import errors  # takes a second to import

    try:
        with ExitStack() as stack:
            try:
                connection = stack.enter_context(connect())
            except (OSError, TypeError, ValueError) as error:
                raise PrivateKeyError(
                    f"The Snowflake private key cannot be loaded ({type(error).__name__}). Check "
                    "that it is PEM, and check snowflake.private_key_path and "
                    "snowflake.private_key_password."
                ) from None
            stack.callback(connection.close)
            yield connection.cursor()
    except errors.Error as error:
        cause = " ".join(str(error).split())
        raise StorageError(
            f"Snowflake failed: {cause} Check the [snowflake] settings and the role's grants."
        ) from None
