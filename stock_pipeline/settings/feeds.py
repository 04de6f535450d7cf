"""The settings of the inbox, of feeds and of each provider."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from stock_pipeline.settings.section import (
    NonEmptyStr,
    PathOrUrl,
    PositiveDuration,
    Ratio,
    Section,
    require_pattern,
)


def _wrap_single_header(value: object) -> object:
    return value if isinstance(value, list | tuple) else (value,)


type Headers = Annotated[
    tuple[NonEmptyStr, ...], Field(min_length=1), BeforeValidator(_wrap_single_header)
]


class InboxSettings(Section):
    url: PathOrUrl = "inbox"
    """Sets the location of the inbox: a directory or s3://bucket/path, with one subdirectory per
    provider."""
    poll_seconds: PositiveInt = 5
    """Sets the polling interval of the inbox sensor, in seconds. It is read when Dagster loads the
    definitions."""
    queue_url: Annotated[str, require_pattern(r"(https?://\S+)?", "the URL of an SQS queue")] = ""
    """Sets the URL of an SQS queue that receives the inbox bucket's S3 event notifications. When it
    is set, sensor ticks read the queue instead of listing the bucket."""
    full_listing_minutes: PositiveDuration = 15
    """Sets the interval between full listings of the bucket when `inbox.queue_url` is set, in
    minutes. A full listing finds files whose event notifications were lost. With an inbox or a
    lake in S3, an idle sensor also reads the lake at this interval."""


class FeedSettings(Section):
    hold_share: Ratio = 0.5
    """Sets the threshold for a hold, as a fraction of a dealer's published listings in a feed. When
    a file omits or damages more than this fraction, and at least `feeds.hold_min_cars` listings,
    they keep their last published rows."""
    hold_min_cars: PositiveInt = 5
    """Sets the minimum number of a dealer's listings that a file must omit or damage to start a
    hold. The fraction must also exceed `feeds.hold_share`."""
    hold_hours: PositiveDuration = 72
    """Sets the maximum duration of a hold, in hours. The change is accepted when it expires."""
    hold_price_factor: Annotated[float, Field(gt=1)] = 2
    """Sets the factor by which a price must rise or fall to count towards a hold."""
    truncation_share: Ratio = 0.2
    """Sets the fraction of the previous file's last listings whose omission is held as a truncated
    file. At least `feeds.truncation_min_listings` must be omitted."""
    truncation_min_listings: PositiveInt = 10
    """Sets the minimum number of the previous file's last listings whose omission is held as a
    truncated file."""
    part_window_seconds: PositiveDuration = 60
    """Sets the maximum difference between the times in the names of two parts of one snapshot, in
    seconds. The sensor also waits this long after the newest part of a multi-part feed."""
    late_hours: PositiveDuration = 48
    """Sets the freshness threshold of a feed, in hours. A feed whose latest valid file is older
    is reported as late."""
    expire_days: PositiveDuration = 30
    """Sets the expiry period of a feed, in days. When the timestamp of its latest valid file is
    older, its listings are delisted."""
    max_file_bytes: PositiveInt = 2**31
    """Sets the maximum size of a feed file, in bytes. A larger file is refused without being
    read."""
    private_columns: tuple[NonEmptyStr, ...] = ()
    """Lists further confidential headers, such as "Yard Notes" or "internal*", whose values are
    never published. Cost, wholesale, purchase, profit, customer, owner and staff columns are always
    confidential."""


class CustomFieldSettings(Section):
    type: Literal["text", "integer", "money", "flag"] = "text"
    """Sets the type of the column: "text", "integer", "money" or "flag". It cannot change once the
    column is published."""
    headers: Headers = ()
    """Lists the headers that supply the column, in order of precedence. When it is empty, the
    field's name is the header."""


class ProviderSettings(Section):
    columns: dict[str, Headers] = {}
    """Sets the column mapping from a field to the provider's header, or to a list of headers in
    order of precedence, such as `{ supplied_key = "RB_Code", price = ["Web", "Yard"] }`."""
    dealer: str = ""
    """Sets the default dealer ID for rows that have none. When it is empty, the feed's name is
    used."""
    currency: Annotated[str, require_pattern(r"[A-Z]{3}", "an ISO 4217 code, such as AUD")] = "AUD"
    """Sets the default currency for prices that state none, as an ISO 4217 code."""
    odometer_unit: Literal["km", "mi", "miles"] = "km"
    """Sets the default unit for odometer readings that state none: "km" or "mi"."""
    sold_words: tuple[NonEmptyStr, ...] = (
        "sold",
        "delivered",
        "withdrawn",
        "deleted",
        "out of stock",
        "not available",
        "unavailable",
        "not for sale",
        "inactive",
        "removed",
    )
    """Lists the status prefixes that mark a listing as sold."""
    delta_paths: tuple[NonEmptyStr, ...] = ()
    """Lists glob patterns, such as "*_changes_*" or "delta/**", for the paths of delta files that
    have no action column."""
    late_hours: Annotated[float, Field(ge=0, le=100_000)] = 0
    """Sets the freshness threshold of the provider's feeds, in hours. When it is 0,
    `feeds.late_hours` applies."""
    exclude: bool = False
    """Excludes all of the provider's listings from the published stock."""
    exclude_dealers: tuple[NonEmptyStr, ...] = ()
    """Lists the IDs of the dealers whose listings are excluded from the published stock."""
