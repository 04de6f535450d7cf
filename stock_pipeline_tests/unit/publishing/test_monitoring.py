from datetime import date

import polars as pl

from stock_pipeline.publishing.monitoring import (
    build_monitoring_rows,
    compute_totals,
    compute_unresolved_shares,
    get_monitoring_part_name,
)
from stock_pipeline.schemas.published_tables import MONITORING

DAY = date(2027, 1, 31)


def build_rows(*listings):
    """Aggregate `listings`, each a tuple of dealer_id, resolution_method and reason."""
    schema = dict.fromkeys(["dealer_id", "resolution_method", "reason"], pl.String)
    frame = pl.DataFrame(listings, schema, orient="row")
    return build_monitoring_rows(
        frame.with_columns(provider=pl.lit("dms"), key_source=pl.lit("STOCK_FEED")), DAY
    )


def test_build_monitoring_rows_live_listings_are_counted_by_dealer_and_method():
    rows = build_rows(
        ("D1", "standard", None),
        ("D1", "legacy", None),
        ("D1", "legacy", "legacy_key_unmapped"),
        ("D2", "standard", None),
    )
    assert rows.rows() == [
        (DAY, "dms", "D1", "STOCK_FEED", "legacy", 2, 1, 1),
        (DAY, "dms", "D1", "STOCK_FEED", "standard", 1, 1, 0),
        (DAY, "dms", "D2", "STOCK_FEED", "standard", 1, 1, 0),
    ]


def test_build_monitoring_rows_invalid_and_excluded_rows_are_omitted():
    rows = build_rows(
        ("D1", None, "no_identifier"), ("D1", "override", "excluded"), ("D1", "standard", None)
    )
    assert compute_totals(rows) == (1, 1, 0)


def test_compute_totals_without_rows_has_zero_unresolved_share():
    assert compute_totals(MONITORING.create_empty_frame()).unresolved_share == 0


def test_compute_unresolved_shares_by_dealer_sums_methods():
    rows = build_rows(
        ("D2", "standard", None), ("D1", "standard", None), ("D1", "nvic", "nvic_unmapped")
    )
    shares = compute_unresolved_shares(rows, "dealer_id").select("dealer_id", "share")
    assert shares.rows() == [("D1", 0.5), ("D2", 0)]


def test_get_monitoring_part_name_days_of_one_month_share_part():
    days = [DAY, date(2027, 1, 1), date(2027, 2, 1), date(2028, 1, 31)]
    name, *other_names = map(get_monitoring_part_name, days)
    assert [other == name for other in other_names] == [True, False, False]
