"""Read the key, the follow-up lookup or the rejection reason from a response of Autograb.

If the response for a VIN has an agvi but no key, a follow-up lookup requests that agvi. It is an
ordinary agvi lookup, so it shares its cached response with the listings that have the agvi.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pydantic_core import from_json

from stock_pipeline.resolution.codes import clean_key_text
from stock_pipeline.schemas.enums import LookupKind, RejectionReason

# The `status` of a cache entry from `import-keys`. Its `body` is the key, and not a response.
IMPORTED_STATUS = 0


class LookupResult(NamedTuple):
    """Exactly one of the fields is set."""

    key: str | None = None
    next_agvi: str | None = None  # the code of the follow-up lookup
    failure: str | None = None  # a RejectionReason value


_SURROGATE_ESCAPE = re.compile(r"\\ud[89a-f][0-9a-f]{2}")  # as `json.dumps` writes it
_TEXT_TYPES = {str, int}
_AGVI_NOT_FOUND = LookupResult(failure=RejectionReason.AGVI_NOT_FOUND.value)
_VIN_NOT_FOUND = LookupResult(failure=RejectionReason.VIN_NOT_FOUND.value)
_LOW_CONFIDENCE = LookupResult(failure=RejectionReason.VIN_LOW_CONFIDENCE.value)
_NO_REDBOOK_KEY = LookupResult(failure=RejectionReason.VIN_NO_REDBOOK_KEY.value)


def parse_response(kind: str, status: int, body: str, key_path: Sequence[str]) -> LookupResult:
    """Return the result of a lookup of `kind`, whose key is at the JSON path `key_path`."""
    if status == IMPORTED_STATUS:
        return LookupResult(body)
    document = _parse_body(body) if status == 200 else {}
    key = clean_key_text(_get_text(document, key_path))
    if kind == LookupKind.AGVI:
        return LookupResult(key) if key else _AGVI_NOT_FOUND
    if not key and document.get("vehicle") is None:
        return _VIN_NOT_FOUND
    if document.get("confidence") != "standard":
        return _LOW_CONFIDENCE
    if key:
        return LookupResult(key)
    agvi = _get_text(document, ("vehicle", "id")).strip()
    return LookupResult(None, agvi) if agvi else _NO_REDBOOK_KEY


def apply_follow_up(result: LookupResult, agvi_results: Mapping[str, LookupResult]) -> LookupResult:
    """Return the key or failure that `result` leads to, or `result` if its follow-up is pending."""
    if result.next_agvi and (follow_up := agvi_results.get(result.next_agvi)):
        return follow_up if follow_up.key else _NO_REDBOOK_KEY
    return result


def _parse_body(body: str) -> Any:
    # A text that is cut inside an emoji has an unpaired surrogate, which `from_json` refuses.
    if r"\ud" in body:
        body = _SURROGATE_ESCAPE.sub(r"\\ufffd", body)
    try:
        return from_json(body)
    except ValueError:  # such as nesting beyond the parser's limit
        return {}


def _get_text(document: Any, path: Sequence[str]) -> str:
    """Return the string or integer at `path` in `document` as text, and otherwise ""."""
    try:
        for name in path:
            document = document[name]
    except KeyError, TypeError:
        return ""
    return str(document) if type(document) in _TEXT_TYPES else ""
