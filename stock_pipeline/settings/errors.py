"""The errors that loading the settings can raise."""

from collections.abc import Iterable
from pathlib import Path

from stock_pipeline.errors import UsageError

# Unpickling calls the class with the message alone and then restores the attributes, so every
# other parameter needs a default.


class InvalidSettingError(UsageError):
    """Settings that are unknown, invalid, missing or inconsistent with each other.

    `setting_names` holds their dotted names. `sources` holds the environment variable or file
    that supplied each one, and is empty when no single source is responsible.
    """

    def __init__(
        self, message: str, setting_names: Iterable[str] = (), sources: Iterable[str] = ()
    ) -> None:
        super().__init__(message)
        self.setting_names = tuple(setting_names)
        self.sources = tuple(sources)


class UnreadableSettingsError(UsageError):
    """A home directory or settings file, at `path`, that cannot be read."""

    def __init__(self, message: str, path: Path | None = None) -> None:
        super().__init__(message)
        self.path = path
