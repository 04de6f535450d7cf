"""The settings of key resolution: Autograb lookups, decryption and overrides."""

import hashlib
import json
from typing import Annotated, Literal

from pydantic import Field, HttpUrl, NonNegativeInt, PositiveInt, SecretStr

from stock_pipeline.settings.section import (
    NonEmptyStr,
    PathOrUrl,
    PositiveDuration,
    Section,
    require_pattern,
)


class AutograbSettings(Section):
    api_key: Annotated[SecretStr, require_pattern(r"[ -~]*", "printable ASCII text")] = SecretStr(
        ""
    )
    """Sets the API key for Autograb. Without it, lookups stay pending. Prefer the environment
    variable STOCK_AUTOGRAB__API_KEY to the file."""
    base_url: HttpUrl = HttpUrl("https://api.autograb.com.au")
    """Sets the base URL of the Autograb API, with or without /v2/."""
    query_parameters: dict[NonEmptyStr, str] = {"region": "au"}
    """Sets the query parameters that are sent with each Autograb request."""
    agvi_path: Annotated[
        str,
        require_pattern(
            r"/[^\s?#]*\{agvi\}[^\s?#]*", "a URL path that starts with / and contains {agvi}"
        ),
    ] = "/v2/vehicles/{agvi}"
    """Sets the URL path of the endpoint that looks a vehicle up by agvi. It depends on your
    Autograb contract, so verify it."""
    key_path: Annotated[
        str,
        require_pattern(r"[\w-]+(\.[\w-]+)*", "a dotted JSON path, such as vehicle.redbook_code"),
    ] = "vehicle.redbook_code"
    """Sets the dotted JSON path of the Redbook key in a response body. It depends on your Autograb
    contract, so verify it."""
    placeholder_vin_prefixes: tuple[NonEmptyStr, ...] = ("6ZZ",)
    """Lists the prefixes of placeholder VINs. A VIN that starts with one is invalid, and is not
    looked up."""
    max_calls_per_day: NonNegativeInt = 100_000
    """Sets the daily budget of billable Autograb requests, shared by all runs."""
    cost_per_call: Annotated[float, Field(ge=0, le=1_000)] = 0
    """Sets the price of one billable request, for `cost` in `autograb_usage`."""
    quota_warning_share: Annotated[float, Field(gt=0)] = 0.8
    """Sets the share of Autograb's monthly base quota at which `autograb_quota` warns."""
    quota_recheck_hours: PositiveDuration = 24
    """Sets how long after the monthly maximum quota is reached one request checks whether it has
    been raised, in hours."""
    max_in_flight: PositiveInt = 64
    """Sets the maximum number of concurrent Autograb requests per run. While it is not set, a run
    also borrows the share of each of the `limits.max_concurrent_runs` that makes no requests."""
    request_timeout_seconds: PositiveDuration = 10
    """Sets the timeout of one Autograb request, to the last byte of the response, in seconds."""
    max_attempts: PositiveInt = 6
    """Sets the maximum number of attempts per lookup in one run, retries included. A rate-limited
    request (HTTP 429) does not count as an attempt."""
    max_throttle_seconds: PositiveDuration = 60
    """Sets the maximum wait for a rate limit to reset, in seconds. If the reset is later, the run
    stops its lookups and leaves them pending."""
    max_silence_seconds: PositiveDuration = 20
    """Sets the idle timeout of a run's lookups, in seconds. After this long without a valid
    response, the run stops its lookups and leaves them pending."""
    max_lookups_without_key: PositiveInt = 500
    """Sets the circuit breaker for a wrong `autograb.key_path` or `autograb.agvi_path`. A run stops
    its lookups if its first new lookups, up to this number, all return no key."""
    max_refusals: PositiveInt = 100
    """Sets the number of consecutive HTTP 403 responses at which a run stops its lookups."""
    outage_min_lookups: PositiveInt = 50
    """Sets the minimum number of first-time lookups in a run that can indicate an outage."""
    outage_share: Annotated[float, Field(gt=0, le=1)] = 0.95
    """Sets the share of a run's first-time lookups that indicates an outage if they find no
    vehicle. Those lookups stay pending."""
    keep_days_with_key: PositiveDuration = 365
    """Sets the cache lifetime (TTL) of a response that leads to a Redbook key, in days."""
    keep_days_without_key: PositiveDuration = 14
    """Sets the cache lifetime (TTL) of a response that leads to no Redbook key, in days."""

    def compute_request_digest(self) -> str:
        """Return a hash of the API key and of the settings that determine a request's URL."""
        values = [self.api_key.get_secret_value(), str(self.base_url), self.agvi_path]
        text = json.dumps([*values, self.query_parameters], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]


class DecryptSettings(Section):
    iv: Annotated[str, require_pattern(r"key|[0-9a-fA-F]{16}", '"key" or 16 hex digits')] = "key"
    """Sets the initialisation vector (IV) for DES-CBC: "key" to use the cipher key itself, or 16
    hex digits."""
    encoding: Literal["auto", "base64", "hex"] = "auto"
    """Sets the text encoding of the encrypted keys in feeds: "base64", "hex", or "auto" to
    detect either in each row."""
    mock_mappings: str = ""
    """Sets the path of a CSV file with the columns `encrypted_key` and `decrypted_key`. When it is
    set, the pipeline is in test mode, and looks keys up in this file instead of decrypting them."""


class ResolveSettings(Section):
    overrides: PathOrUrl = "overrides.csv"
    """Sets the location of the manual overrides file: a path or s3://bucket/path/file.csv. The file
    is optional."""
    recover: bool = False
    """Enables fallback resolution, which retries an unresolved listing with its NVIC and then with
    its VIN."""
    retain_key_days: Annotated[float, Field(ge=0, le=100_000)] = 7
    """Sets how long a published listing keeps its vehicle key after it becomes unresolved, in days.
    0 disables key retention."""
