"""Declare the published views, in SQL that is valid in both DuckDB and Snowflake."""

from collections.abc import Sequence
from typing import NamedTuple

from stock_pipeline.schemas.declarations import FLAG, INTEGER, MONEY, TEXT, TIME, Column, Table
from stock_pipeline.schemas.published_tables import DATA_COLUMNS, STOCK_DAILY, STOCK_EVENTS


class View(NamedTuple):
    table: Table
    sql: str


_LISTING_WINDOW = "PARTITION BY provider, dealer_id, stock_no ORDER BY stock_daily.day"


def _is_same_listing(function: str, adjacent_day: str) -> str:
    """Return SQL for whether the row that `function` selects is this listing on `adjacent_day`.

    Replayed days have no `listing_id`, so there a different VIN identifies another vehicle.
    """
    day, listing_id, vin = (
        f"{function}({column}) OVER ({_LISTING_WINDOW})"
        for column in ("stock_daily.day", "listing_id", "vin")
    )
    return (
        f"COALESCE({day} = {adjacent_day}, FALSE) "
        f"AND COALESCE({listing_id} = listing_id, {vin} = vin, TRUE)"
    )


# Format version 1 stored no `price_type`, so a null before the first logged day is unknown.
_IS_RETYPED = f"""
    (LAG(price_type) OVER ({_LISTING_WINDOW}) IS DISTINCT FROM price_type) AND (
        listing_id IS NULL
        OR LAG(COALESCE(listing_id, price_type)) OVER ({_LISTING_WINDOW}) IS NOT NULL
    )
"""

STOCK_CHANGES = View(
    Table(
        "stock_changes",
        "One row per change to a published listing between consecutive recorded days of "
        "`stock_daily`. A change of `price_type` is not `repriced`.",
        (
            *STOCK_DAILY.select_columns("day"),
            Column("event", TEXT, "The type of change: `listed`, `repriced` or `delisted`."),
            *STOCK_DAILY.select_columns(
                "provider", "dealer_id", "stock_no", "vin", "redbook_vehicle_key"
            ),
            Column("price", MONEY, "The price after the event; null for `delisted`."),
            Column("previous_price", MONEY, "The price before the event; null for `listed`."),
        ),
    ),
    f"""
    WITH calendar AS (
        SELECT day, LAG(day) OVER (ORDER BY day) AS day_before,
            LEAD(day) OVER (ORDER BY day) AS day_after
        FROM (SELECT DISTINCT day FROM stock_daily) AS recorded_days
    ), listing_days AS (
        SELECT stock_daily.day, day_after, provider, dealer_id, stock_no, vin,
            redbook_vehicle_key, price,
            LAG(price) OVER ({_LISTING_WINDOW}) AS price_before,
            ({_IS_RETYPED}) AS is_retyped,
            {_is_same_listing("LAG", "day_before")} AS is_listed_before,
            {_is_same_listing("LEAD", "day_after")} AS is_listed_after
        FROM stock_daily JOIN calendar ON stock_daily.day = calendar.day
        WHERE reason IS NULL
    )
    SELECT day, CASE WHEN is_listed_before THEN 'repriced' ELSE 'listed' END AS event,
        provider, dealer_id, stock_no, vin, redbook_vehicle_key, price,
        CASE WHEN is_listed_before THEN price_before END AS previous_price
    FROM listing_days
    WHERE NOT is_listed_before OR (price IS DISTINCT FROM price_before AND NOT is_retyped)
    UNION ALL
    SELECT day_after, 'delisted', provider, dealer_id, stock_no, vin, redbook_vehicle_key,
        NULL, price
    FROM listing_days WHERE NOT is_listed_after AND day_after IS NOT NULL
    """,
)

STOCK_VEHICLES = View(
    Table(
        "stock_vehicles",
        "One row per vehicle in `stock_int`, deduplicated across providers and dealers. "
        "Listings that share a valid VIN are one vehicle.",
        (
            *STOCK_DAILY.select_columns("vin"),
            Column(
                "redbook_vehicle_key",
                TEXT,
                "The vehicle key if all of the vehicle's listings agree on it; otherwise null.",
            ),
            Column(
                "keys_disagree", FLAG, "Whether the vehicle's listings have different vehicle keys."
            ),
            Column("listings", INTEGER, "The number of listings of the vehicle."),
            Column(
                "listed_as",
                TEXT,
                "The listings, each as `provider/dealer/stock number: key`, separated by `; `.",
            ),
            Column(
                "lowest_price", MONEY, "The lowest advertised price among the vehicle's listings."
            ),
            Column(
                "highest_price", MONEY, "The highest advertised price among the vehicle's listings."
            ),
            Column(
                "primary_listing_id",
                TEXT,
                "The `listing_id` of the listing with the most recent file.",
            ),
        ),
    ),
    # A listing's file is no newer than its receipt, its dealer's latest file or the listing's hold.
    """
    WITH receipts AS (
        SELECT provider, path, MAX(received_at) AS received_at
        FROM feed_files WHERE status IN ('taken', 'superseded') GROUP BY provider, path
    ), labelled_listings AS (
        SELECT vin, vin_is_valid, redbook_vehicle_key, price, listing_id,
            stock.provider || '/' || stock.dealer_id || '/' || stock_no || ': '
                || redbook_vehicle_key AS label,
            LEAST(
                dealers.last_file_at,
                COALESCE(receipts.received_at, dealers.last_file_at),
                COALESCE(stock.held_since, dealers.last_file_at)
            ) AS file_at
        FROM stock_int AS stock
        LEFT JOIN stock_dealers AS dealers
            ON dealers.provider = stock.provider AND dealers.dealer_id = stock.dealer_id
        LEFT JOIN receipts
            ON receipts.provider = stock.provider AND receipts.path = stock.source_file
    ), ranked_listings AS (
        SELECT vin, vin_is_valid, redbook_vehicle_key, price, listing_id, label,
            ROW_NUMBER() OVER (
                PARTITION BY vin, CASE WHEN NOT vin_is_valid THEN label END
                ORDER BY file_at DESC NULLS LAST, label
            ) AS file_rank
        FROM labelled_listings
    )
    SELECT vin,
        CASE WHEN COUNT(DISTINCT redbook_vehicle_key) = 1 THEN MIN(redbook_vehicle_key) END
            AS redbook_vehicle_key,
        COUNT(DISTINCT redbook_vehicle_key) > 1 AS keys_disagree,
        COUNT(*) AS listings,
        LISTAGG(label, '; ') AS listed_as,
        MIN(price) AS lowest_price,
        MAX(price) AS highest_price,
        MAX(CASE WHEN file_rank = 1 THEN listing_id END) AS primary_listing_id
    FROM ranked_listings
    GROUP BY vin, CASE WHEN NOT vin_is_valid THEN label END
    """,
)

STOCK_HISTORY = Table(
    "stock_history",
    "One row per version of a listing: a type 2 slowly changing dimension over `stock_events`. "
    "Each additional catalogue column is appended as `redbook_<name>`.",
    (
        *STOCK_EVENTS.select_columns("provider", "listing_id", "event_number"),
        Column("valid_from", TIME, "The time at which this version was published."),
        Column("valid_to", TIME, "The time at which it was replaced or delisted; null if current."),
        *DATA_COLUMNS,
    ),
)
VIEW_TABLES = (STOCK_HISTORY, STOCK_CHANGES.table, STOCK_VEHICLES.table)


def build_views(additional_columns: Sequence[str] = ()) -> list[View]:
    """Return every view. `additional_columns` are those of `stock_events`, as quoted SQL names."""
    # List the columns, because a Snowflake view on `*` breaks when its table gains a column.
    columns = ", ".join([*(column.name for column in DATA_COLUMNS), *additional_columns])
    # MIN rather than LEAD keeps the versions disjoint even if the system clock was set back.
    history_sql = f"""
    SELECT provider, listing_id, event_number, valid_from, valid_to, {columns}
    FROM (
        SELECT provider, listing_id, event_number, event, event_at AS valid_from, {columns},
            MIN(event_at) OVER (
                PARTITION BY provider, listing_id ORDER BY event_number DESC
                ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
            ) AS valid_to
        FROM stock_events
    ) AS versions
    WHERE event <> 'delisted'
    """
    return [View(STOCK_HISTORY, history_sql), STOCK_CHANGES, STOCK_VEHICLES]
