"""The outcome of one HTTP response from Autograb."""

import json
import math
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from stock_pipeline.autograb.models import ApiResponse, HttpResponse, Lookup, Outcome, Quota
from stock_pipeline.autograb.redaction import serialize_body
from stock_pipeline.schemas.enums import LookupKind
from stock_pipeline.settings.resolution import AutograbSettings

_REFUSED_STATUSES = {401, 402, 403, 407}
_QUOTA_HEADERS = (
    "Monthly-Base-Request-Quota",
    "Monthly-Max-Request-Quota",
    "Monthly-Request-Total",
)
_MAX_QUOTA = 2**53


def classify_response(
    lookup: Lookup, response: HttpResponse, settings: AutograbSettings
) -> ApiResponse:
    """Return the outcome of `response` to `lookup`, with the limits that its headers state."""
    result = _classify_content(lookup, response, settings)
    reset_at, quota = _parse_reset_time(response), _parse_quota(response.headers)
    return result._replace(reset_at=reset_at, quota=quota) if reset_at or quota else result


def _classify_content(
    lookup: Lookup, response: HttpResponse, settings: AutograbSettings
) -> ApiResponse:
    status = response.status

    def build_failure(detail: str, *, is_retryable: bool = not 400 <= status < 500) -> ApiResponse:
        return ApiResponse(
            Outcome.FAILED, status, f"HTTP {status} {detail}", is_retryable=is_retryable
        )

    if status == 429:
        return ApiResponse(Outcome.THROTTLED, status, "HTTP 429")
    if status in _REFUSED_STATUSES:
        return ApiResponse(Outcome.REFUSED, status, f"HTTP {status}", is_retryable=False)
    try:
        body = json.loads(response.content)
    except ValueError, RecursionError:
        body = None
    if not isinstance(body, dict):
        return build_failure("without JSON")
    if status == 404 and body.get("error") is True:  # a gateway's `error` is text or is absent
        return ApiResponse(Outcome.NOT_FOUND, status, serialize_body(body, settings))
    if status != 200 or body.get("error"):
        return build_failure("without a result")
    # Each of the remaining failures is billed, and an immediate retry would repeat it.
    if body.get("success") is False:
        return build_failure("with success=false", is_retryable=False)
    if not (vehicle_fields := body.keys() & {"vehicle", settings.key_path.partition(".")[0]}):
        return build_failure("without `vehicle` or autograb.key_path", is_retryable=False)
    if _has_other_code(lookup, body):
        return build_failure(f"about another {lookup.kind}", is_retryable=False)
    outcome = Outcome.FOUND if any(map(body.get, vehicle_fields)) else Outcome.NOT_FOUND
    return ApiResponse(outcome, status, serialize_body(body, settings))


def _has_other_code(lookup: Lookup, body: Mapping[str, Any]) -> bool:
    vehicle = body["vehicle"] if isinstance(body.get("vehicle"), dict) else {}
    is_vin = lookup.kind == LookupKind.VIN
    codes = [body.get("vin"), vehicle.get("vin")] if is_vin else [vehicle.get("id")]
    return any(code and str(code).strip().upper() != lookup.code.upper() for code in codes)


def _parse_quota(headers: Mapping[str, str]) -> Quota | None:
    if not any(texts := [headers.get(name, "") for name in _QUOTA_HEADERS]):
        return None
    numbers = map(_parse_number, texts)
    quota = Quota(*(int(n) if n is not None and 0 <= n < _MAX_QUOTA else None for n in numbers))
    return quota if any(quota) else None


def _parse_reset_time(response: HttpResponse) -> float | None:
    """Return the latest time, in epoch seconds, before which `response` allows no request."""
    headers, reset_times = response.headers, list[float | None]()
    if response.status == 429 or headers.get("Rate-Limit-Remaining") == "0":
        reset_times.append(_parse_number(headers.get("Rate-Limit-Reset", "")))
    if response.status >= 400 and (retry_after := headers.get("Retry-After")):
        if (seconds := _parse_number(retry_after)) is not None:
            reset_times.append(time.time() + seconds)
        elif (date := parsedate_tz(retry_after)) and date[0] <= 9999:
            reset_times.append(mktime_tz(date))
    return max(filter(None, reset_times), default=None)


def _parse_number(text: str) -> float | None:
    if not text:
        return None
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None
