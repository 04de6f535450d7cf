"""Extraction of the date, time or Unix epoch from a file's path."""

import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

_MONTH_ABBREVIATIONS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_SEPARATOR = r"[-_./ ]"
_YEAR = r"(?P<year>20\d\d)"
_MONTH_NAME = rf"(?:{'|'.join(_MONTH_ABBREVIATIONS)})[a-z]{{0,6}}"
_TIME = (
    r"(?:(?:[-_./ T]|[ _]at[ _])?(?P<hour>[01]\d|2[0-3])"
    r"(?:[-_.:/h]?(?P<minute>[0-5]\d)(?:[-_.:]?(?P<second>[0-5]\d)(?:[.,]?\d{3}(?:\d{3})?)?)?)"
    r"(?P<offset>Z|\+\d\d:?\d\d)?)?"
)
# In order of precedence: year-first patterns precede day-first patterns.
_TIMESTAMP_PATTERNS = [
    re.compile(rf"(?<!\d){pattern}(?!\d)", re.IGNORECASE | re.ASCII)
    for pattern in (
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d){_TIME}",
        r"(?P<epoch>1[5-9]\d{8}|2\d{9})(?P<fraction>\d{3}|\d{6}|\d{9})?",
        rf"{_YEAR}{_SEPARATOR}(?P<month>\d\d?|{_MONTH_NAME}){_SEPARATOR}(?P<day>\d\d?){_TIME}",
        rf"(?P<day>\d\d)(?P<month>\d\d){_YEAR}{_TIME}",
        rf"(?P<day>\d\d?){_SEPARATOR}(?P<month>\d\d?){_SEPARATOR}{_YEAR}{_TIME}",
        rf"(?P<day>\d\d?){_SEPARATOR}?(?P<month>{_MONTH_NAME}){_SEPARATOR}?{_YEAR}{_TIME}",
    )
]
_KNOWN_EXTENSIONS = re.compile(
    r"(?:\.(?:csv|tsv|txt|psv|dat|jsonl?|ndjson|xml|xlsx|gz|zip))+(?=/|$)", re.IGNORECASE
)
_OTHER_EXTENSION = re.compile(r"(?<=[^/])\.[a-zA-Z]{2,4}$")
_MASKED_TIMESTAMP = re.compile(r"[-_. ]*\0+[-_. ]*")
_MIN_YEAR = 2020
_MAX_CLOCK_SKEW = timedelta(days=2)


class ParsedPath(NamedTuple):
    stem: str  # the path without extensions and timestamps
    timestamp: datetime | None


def parse_path(path: str, received_at: datetime, timezone: ZoneInfo) -> ParsedPath:
    """Split `path` into its stem and its timestamp, which is in `timezone` unless it has an offset.

    The rightmost timestamp wins, so a file name takes precedence over its directory. A date before
    _MIN_YEAR, or more than _MAX_CLOCK_SKEW after `received_at`, stays part of the stem.
    """
    stem = _KNOWN_EXTENSIONS.sub("", path)
    if stem == path:
        stem = _OTHER_EXTENSION.sub("", path)
    timestamps_by_index: dict[int, datetime] = {}

    def mask_timestamp(match: re.Match[str]) -> str:
        parsed = _build_datetime(match.groupdict(), timezone)
        if parsed is None or parsed.year < _MIN_YEAR or parsed > received_at + _MAX_CLOCK_SKEW:
            return match[0]
        timestamps_by_index[match.start()] = parsed.astimezone(UTC)
        # A mask of equal length keeps the indexes of different patterns comparable.
        return "\0" * len(match[0])

    for pattern in _TIMESTAMP_PATTERNS:
        stem = pattern.sub(mask_timestamp, stem)
    if not timestamps_by_index:
        return ParsedPath(stem, None)
    segments = (_MASKED_TIMESTAMP.sub("_", segment).strip("_") for segment in stem.split("/"))
    rightmost_timestamp = timestamps_by_index[max(timestamps_by_index)]
    return ParsedPath("/".join(filter(None, segments)), rightmost_timestamp)


def _build_datetime(groups: dict[str, str | None], timezone: ZoneInfo) -> datetime | None:
    """Return the datetime that the regex `groups` specify, or None if it is not a valid date."""
    if epoch := groups.get("epoch"):
        return datetime.fromtimestamp(float(f"{epoch}.{groups['fraction'] or 0}"), UTC)
    month_text = (groups["month"] or "").lower()
    year, day, hour, minute, second = (
        int(groups[name] or 0) for name in ("year", "day", "hour", "minute", "second")
    )
    try:
        offset = groups["offset"] and datetime.strptime(groups["offset"].upper(), "%z").tzinfo
        if month_text.isdigit():
            month = int(month_text)
        else:
            month = _MONTH_ABBREVIATIONS.index(month_text[:3]) + 1
        return datetime(year, month, day, hour, minute, second, tzinfo=offset or timezone)
    except ValueError:
        return None
