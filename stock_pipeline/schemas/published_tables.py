"""Declare the tables that consumers read."""

import polars as pl

from stock_pipeline.schemas.declarations import DAY, FLAG, INTEGER, MONEY, TEXT, TIME, Column, Table
from stock_pipeline.schemas.intermediate_tables import (
    LINEAGE_COLUMNS,
    LISTING_COLUMNS,
    RAW_FEED_FILES,
    RESOLVED,
    STOCK_LISTINGS,
)

STAGING_TARGET_COLUMN = "staging_target"  # of the table through which Snowflake is loaded

_PROVIDER_COLUMN = Column(
    "provider", TEXT, "The provider, which is the name of its inbox directory."
)
_ANNOTATION_COLUMNS = (
    *STOCK_LISTINGS.select_columns("warnings"),
    Column(
        "held_since",
        TIME,
        "The start of the hold, if the audit keeps the last published row; otherwise null.",
    ),
    *STOCK_LISTINGS.select_columns("extra"),
)
_PUBLISHED_COLUMNS = (
    _PROVIDER_COLUMN,
    *LISTING_COLUMNS,
    *LINEAGE_COLUMNS,
    *RESOLVED.select_columns("key_source", "resolution_method", "recovered_by"),
)
_PUBLISHED_AT_COLUMN = Column(
    "published_at", TIME, "The time at which the dealer's rows in this table last changed."
)
_DAY_COLUMN = Column("day", DAY, "The calendar date, in the time zone of the `timezone` setting.")

STOCK_INT = Table(
    "stock_int",
    "One row per live listing whose vehicle key is in the catalogue. "
    "Each additional catalogue column is appended as `redbook_<name>`.",
    (
        *_PUBLISHED_COLUMNS,
        Column(
            "redbook_vehicle_key", TEXT, "The vehicle key, exactly as it appears in the catalogue."
        ),
        Column("redbook_make", TEXT, "The make in the catalogue."),
        Column("redbook_model", TEXT, "The model in the catalogue."),
        Column("redbook_year", INTEGER, "The year in the catalogue."),
        Column(
            "vin_is_valid", FLAG, "Whether the VIN passes the validation that a lookup requires."
        ),
        *_ANNOTATION_COLUMNS,
        _PUBLISHED_AT_COLUMN,
        Column(
            "listing_id",
            TEXT,
            "An opaque ID, stable while the same vehicle has the same dealer and stock number.",
        ),
        Column("first_seen_at", TIME, "The time at which the listing was first published."),
        Column("updated_at", TIME, "The time at which one of its data columns last changed."),
    ),
)
# The columns that the lake stores with `stock_int`, and that no warehouse shows.
INTERNAL_STOCK_SCHEMA = pl.Schema(
    {
        "last_valid_vin": TEXT,  # identifies the vehicle while its VIN is missing
        "last_cell": TEXT,  # reveals a later file that ends inside this row
        "retained_since": TIME,
        "retention_reason": TEXT,  # the RejectionReason that the retained key avoids
        "has_lost_key_source": FLAG,  # true if a retained row no longer has a key, agvi or NVIC
        "hold_cause": TEXT,
        "hold_file_id": INTEGER,  # the file that started the hold
        "key_before_override": TEXT,  # these two restore a held row if its override is removed
        "method_before_override": TEXT,
        "replaced_key": TEXT,  # the retired key, if the row has its successor
    }
)
# The columns of stock_int that are not data columns. A change to one of them logs no event.
BOOKKEEPING_COLUMNS = (
    "feed",
    "source_file",
    "source_row",
    "extra",
    "held_since",
    "published_at",
    "first_seen_at",
    "updated_at",
)
DATA_COLUMNS = tuple(
    column
    for column in STOCK_INT.columns
    if column.name not in {*BOOKKEEPING_COLUMNS, "provider", "listing_id"}
)
STOCK_EVENTS = Table(
    "stock_events",
    "One row per change to `stock_int`: an append-only log that is committed atomically with it. "
    "The listing's columns have their values after the event, or their last values for `delisted`. "
    "Each additional catalogue column is appended as `redbook_<name>`.",
    (
        _PROVIDER_COLUMN,
        Column("event_number", INTEGER, "1, 2, 3 and so on for each provider, without gaps."),
        Column("commit_id", TEXT, "The random ID of the commit that logged the event."),
        Column("event_at", TIME, "The time of that commit."),
        Column("event", TEXT, "The type of change: `listed`, `updated` or `delisted`."),
        Column(
            "cause",
            TEXT,
            "For `delisted`: `sold`, `removed`, `replaced`, `expired`, or a rejection reason.",
        ),
        Column("changed_columns", TEXT, "For `updated`: the comma-separated column names."),
        Column("previous_price", MONEY, "For `updated`: the price before the event."),
        *STOCK_INT.select_columns("listing_id"),
        *DATA_COLUMNS,
    ),
)
STOCK_DEALERS = Table(
    "stock_dealers",
    "One row per dealer, with the freshness of its feeds and its listing counts.",
    (
        *STOCK_INT.select_columns("provider", "dealer_id"),
        Column("status", TEXT, "The dealer's status: `active`, `late`, `expired` or `excluded`."),
        Column(
            "last_file_at",
            TIME,
            "The timestamp of the dealer's latest valid file, from which its age counts.",
        ),
        Column("published_count", INTEGER, "The dealer's rows in `stock_int`, held or not."),
        Column("rejected_count", INTEGER, "The dealer's rows in `stock_rejected`."),
        Column("held_count", INTEGER, "The dealer's rows in `stock_int` that are held."),
    ),
)
STOCK_REJECTED = Table(
    "stock_rejected",
    "One row per source row of the active files that is not published, held or sold.",
    (
        *_PUBLISHED_COLUMNS,
        Column(
            "redbook_vehicle_key",
            TEXT,
            "The vehicle key that a tier produced, if it is missing from the catalogue or "
            "contradicts the listing's make.",
        ),
        *_ANNOTATION_COLUMNS,
        _PUBLISHED_AT_COLUMN,
        *STOCK_LISTINGS.select_columns("reason", "detail"),
    ),
)
FEED_FILES = Table(
    "feed_files",
    "One row per received file, with its ingestion status.",
    (
        _PROVIDER_COLUMN,
        Column("feed", TEXT, "The feed that the file belongs to, if known."),
        *RAW_FEED_FILES.select_columns("path", "sha256", "received_at"),
        Column(
            "status",
            TEXT,
            "The ingestion status: "
            "`taken` while the file is active for its feed, `superseded`, `refused` "
            "or `rolled_back`.",
        ),
        Column(
            "detail",
            TEXT,
            "The reason that the file was superseded or refused, or its parts that were not read.",
        ),
        Column("rows", INTEGER, "The file's row count, excluding the header and blank rows."),
        Column("sold_rows", INTEGER, "The number of the file's rows that are marked as sold."),
    ),
)
AUTOGRAB_USAGE = Table(
    "autograb_usage",
    "One row per day, provider and outcome of an Autograb request.",
    (
        _DAY_COLUMN,
        _PROVIDER_COLUMN,
        Column(
            "outcome",
            TEXT,
            "The outcome of the requests: "
            "`found`, `not_found`, `failed`, `throttled`, `refused` or `unreachable`.",
        ),
        Column("calls", INTEGER, "The number of requests sent, including retries."),
        Column("billable", FLAG, "Whether Autograb may bill requests with this outcome."),
        Column("cost", MONEY, "The billable calls times `autograb.cost_per_call`."),
    ),
)
MONITORING = Table(
    "monitoring_stock_redbook_vehicle_key_resolution_tracking_view",
    "One row per day, provider, dealer, key source and resolution method. "
    "The counts are those of the last publication of the day.",
    (
        _DAY_COLUMN,
        _PROVIDER_COLUMN,
        *RESOLVED.select_columns("dealer_id", "key_source", "resolution_method"),
        Column(
            "listings",
            INTEGER,
            "The number of live listings: rows that are not sold, invalid, duplicate or excluded.",
        ),
        Column("resolved", INTEGER, "The number of live listings in `stock_int`."),
        Column("unresolved", INTEGER, "The number of live listings in `stock_rejected`."),
    ),
)
STOCK_DAILY = Table(
    "stock_daily",
    "One row per listing per day: an end-of-day snapshot of what was published or rejected. "
    "Days before the event log began are replayed from the raw archive. "
    "A logged day on which no provider has a listing has one row with the reason `no_listings` "
    "and a null `dealer_id`, so that `stock_changes` has that day's delistings.",
    (
        _DAY_COLUMN,
        *STOCK_INT.select_columns(
            "provider", "dealer_id", "stock_no", "vin", "price", "odometer_km"
        ),
        *STOCK_INT.select_columns("redbook_vehicle_key", "resolution_method"),
        *STOCK_REJECTED.select_columns("reason"),
        *STOCK_INT.select_columns("price_type"),
        Column("listing_id", TEXT, "The ID in `stock_int`; null for rejected and replayed rows."),
    ),
)
# The assets of the step `published_stock`.
COMMITTED_TABLES = (
    STOCK_INT,
    STOCK_REJECTED,
    STOCK_EVENTS,
    STOCK_DEALERS,
    FEED_FILES,
    AUTOGRAB_USAGE,
)
PUBLISHED_TABLES = (*COMMITTED_TABLES, MONITORING, STOCK_DAILY)
DECLARED_NAMES = frozenset(
    [
        *(name for table in PUBLISHED_TABLES for name in table.names),
        *INTERNAL_STOCK_SCHEMA,
        STAGING_TARGET_COLUMN,
    ]
)
