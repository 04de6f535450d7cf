"""Build ReportData without a lake."""

from datetime import UTC, datetime

import polars as pl

from stock_pipeline.reporting.data import LISTINGS_SCHEMA, ListingStatus, ReportData
from stock_pipeline.schemas.published_tables import AUTOGRAB_USAGE, MONITORING

NOW = datetime(2027, 2, 1, tzinfo=UTC)
_DEFAULT_VALUES = {
    "provider": "dms",
    "dealer_id": "D1",
    "status": ListingStatus.REJECTED.value,
    "reason": "vin_invalid",
}


def make_report_data(*listings, is_for_dealer=False):
    """Return the report of `listings`, each a dict of the values that are not the default."""
    return ReportData(
        scope="dms",
        day=NOW.date(),
        created_at=NOW,
        is_for_dealer=is_for_dealer,
        monitoring_rows=MONITORING.create_empty_frame(),
        latest_rows=MONITORING.create_empty_frame(),
        listings=pl.DataFrame([_DEFAULT_VALUES | row for row in listings], LISTINGS_SCHEMA),
        refused_files=pl.DataFrame(),
        late_feeds=pl.DataFrame(),
        usage=AUTOGRAB_USAGE.create_empty_frame(),
    )
