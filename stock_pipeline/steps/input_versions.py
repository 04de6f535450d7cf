"""The versions of a provider's inputs that are not datasets.

A step records them in its output, and the planner compares them with their current values.
"""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum, auto

from stock_pipeline.feeds.reader import PARSER_VERSION
from stock_pipeline.settings.models import Settings


class InputName(StrEnum):
    FILES = auto()
    INVALIDATIONS = auto()
    LISTINGS = auto()
    PARSER = auto()
    SETTINGS = auto()
    DAY = auto()
    HOLD_RELEASES = auto()


def get_settings_versions(settings: Settings, provider: str) -> dict[str, str]:
    return {
        InputName.PARSER: str(PARSER_VERSION),
        InputName.SETTINGS: settings.compute_fingerprint(provider),
    }


def get_day_versions(settings: Settings) -> dict[str, str]:
    return {InputName.DAY: str(settings.get_today())}


def get_release_versions(*release_times: Mapping[str | None, datetime]) -> dict[str, str]:
    times = (time for mapping in release_times for time in mapping.values())
    return {InputName.HOLD_RELEASES: str(max(times, default=None))}
