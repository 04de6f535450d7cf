"""The settings of checks, alerts and run limits."""

from typing import Annotated

from pydantic import BeforeValidator, NonNegativeInt, PositiveInt, SecretStr
from pydantic_settings import NoDecode

from stock_pipeline.backoff import compute_backoff_seconds
from stock_pipeline.settings.section import (
    PositiveDuration,
    Ratio,
    Section,
    parse_list,
    require_pattern,
)


class AlertSettings(Section):
    urls: Annotated[tuple[SecretStr, ...], NoDecode, BeforeValidator(parse_list)] = ()
    """Lists the Apprise URLs that receive alert notifications, such as Slack, email or a
    webhook."""
    error_urls: Annotated[tuple[SecretStr, ...], NoDecode, BeforeValidator(parse_list)] = ()
    """Lists the Apprise URLs that receive only errors, and no warnings or recoveries, such as a
    paging service."""
    repeat_hours: PositiveDuration = 24
    """Sets the interval at which an error that persists is sent again, in hours. The expiry of a
    feed is sent once."""
    ui_url: Annotated[str, require_pattern(r"(https?://[^\s?#@]+)?", "an http or https URL")] = ""
    """Sets the base URL of the Dagster UI, such as "https://dagster.example.com". When it is set,
    each notification links to its run."""
    heartbeat_url: Annotated[
        SecretStr, require_pattern(r"(https?://\S+)?", "an http or https URL")
    ] = SecretStr("")
    """Sets the URL that receives a heartbeat request once a minute while the sensor is healthy. Use
    it with a monitoring service that alerts on missed heartbeats."""


class CheckSettings(Section):
    unresolved_warn_share: Ratio = 0.10
    """Sets the warning threshold for the fraction of a provider's listings that are unresolved. A
    higher fraction fails the check with a warning."""
    unresolved_error_share: Ratio = 0.25
    """Sets the error threshold for the fraction of a provider's listings that are unresolved. A
    higher fraction fails the check with an error."""
    dealer_rise_share: Ratio = 0.20
    """Sets the warning threshold for the increase in a dealer's unresolved fraction over that of
    the previous seven days. 0.2 means 20 percentage points."""
    decrypt_failed_share: Ratio = 0
    """Sets the warning threshold for the fraction of a provider's encrypted keys that cannot be
    decrypted. A higher fraction fails the check with a warning."""
    min_listings: PositiveInt = 50
    """Sets the minimum sample size of `unresolved_share`. The check skips a provider that has fewer
    listings."""
    dealer_rise_min_listings: PositiveInt = 5
    """Sets the minimum number of unresolved listings for which a dealer fails
    `dealer_share_rise`."""
    count_drop_share: Ratio = 0.25
    """Sets the fraction of a dealer's listings that one run must delist to fail
    `listing_count_drop`."""
    count_drop_min_listings: PositiveInt = 10
    """Sets the minimum number of a dealer's listings that one run must delist to fail
    `listing_count_drop`."""
    min_price: NonNegativeInt = 500
    """Sets the lowest plausible price. A lower one is published with a `price_outlier` warning."""
    max_price: PositiveInt = 5_000_000
    """Sets the highest plausible price. A higher one is published with a `price_outlier`
    warning."""
    invalid_row_share: Ratio = 0.05
    """Sets the fraction of a dealer's rows that may be malformed, duplicated or without an
    identifier. A higher fraction fails `invalid_rows`."""
    invalid_row_min_count: PositiveInt = 5
    """Sets the minimum number of a dealer's invalid rows that fails `invalid_rows`."""
    duplicate_vin_share: Ratio = 0.5
    """Sets the fraction of a dealer's valid VINs that other providers may list too. A higher
    fraction fails `duplicate_dealers`."""
    duplicate_vin_min_count: PositiveInt = 5
    """Sets the minimum number of a dealer's VINs under other providers that fails
    `duplicate_dealers`."""


class LimitSettings(Section):
    max_concurrent_runs: PositiveInt = 5
    """Sets the maximum number of concurrent runs, however they were started. Each provider has at
    most one run at a time."""
    op_timeout_seconds: PositiveDuration = 900
    """Sets the timeout of one step (op), in seconds. A step that exceeds it is terminated, together
    with its run."""
    file_timeout_seconds: PositiveDuration = 120
    """Sets the timeout for parsing one file in isolation after a run has died, in seconds. A file
    that exceeds it is refused. It is capped at a quarter of `op_timeout_seconds`."""
    first_retry_minutes: PositiveDuration = 5
    """Sets the initial delay before the sensor retries a failed run or pending lookups, in minutes.
    The delay doubles on each retry (exponential backoff)."""
    max_retry_minutes: PositiveDuration = 360
    """Sets the maximum delay between the sensor's retries, in minutes. It caps the exponential
    backoff."""
    health_interval_minutes: PositiveDuration = 15
    """Sets the minimum interval between the sensor's comparisons of VINs across providers, in
    minutes. A change in a provider's number of dealers starts one at once."""

    def compute_retry_seconds(self, failure_count: int) -> float:
        """Return the delay before the next run, after `failure_count` consecutive failures."""
        return compute_backoff_seconds(
            failure_count, 60 * self.first_retry_minutes, 60 * self.max_retry_minutes
        )
