"""Building `stock_dealers`."""

from datetime import timedelta

import polars as pl

from stock_pipeline.feeds.file_age import compute_feed_times
from stock_pipeline.feeds.files import is_active_stock_file
from stock_pipeline.feeds.row_validation import is_excluded
from stock_pipeline.publishing.queries import build_time_literal, run_query
from stock_pipeline.publishing.state import DEALERS_SCHEMA, CommitInputs
from stock_pipeline.schemas.declarations import INTEGER
from stock_pipeline.schemas.enums import DealerStatus
from stock_pipeline.schemas.frames import conform_frame

_COUNT_COLUMNS = ("published_count", "rejected_count", "held_count")


def build_dealers(
    stock: pl.DataFrame, rejected: pl.DataFrame, previous: pl.DataFrame, inputs: CommitInputs
) -> pl.DataFrame:
    """Return one row per dealer in the current files, in `stock` or in `previous`."""
    stock_counts = (
        stock[["dealer_id", "held_since"]]
        .lazy()
        .group_by("dealer_id")
        .agg(published_count=pl.len(), held_count=pl.count("held_since"))
    )
    rejected_counts = rejected["dealer_id"].value_counts(name="rejected_count").lazy()
    rows = run_query(
        _select_last_deliveries(previous, inputs)
        .join(stock_counts, on="dealer_id", how="full", coalesce=True)
        .join(rejected_counts, on="dealer_id", how="left")
        .with_columns(
            pl.col(_COUNT_COLUMNS).fill_null(0).cast(INTEGER),
            provider=pl.lit(inputs.provider),
            status=_get_status(inputs),
        )
        .sort("dealer_id")
    )
    return conform_frame(rows, DEALERS_SCHEMA)


def _select_last_deliveries(previous: pl.DataFrame, inputs: CommitInputs) -> pl.LazyFrame:
    """Return the `last_file_at` and the `feed` of each dealer in the files or in `previous`."""
    feed_times = compute_feed_times(inputs.files, is_active_stock_file()).lazy()
    # A name that only invalid rows have, such as "Total", gets no `feed` and is not carried over.
    in_files = run_query(
        inputs.listings[["feed", "dealer_id", "stock_no"]]
        .lazy()
        .group_by("feed", "dealer_id")
        .agg(pl.count("stock_no"))
        .join(feed_times, on="feed")
        .select("dealer_id", last_file_at="at", feed=pl.when(pl.col("stock_no") > 0).then("feed"))
    )
    carried_over = previous[in_files.columns].lazy().drop_nulls("feed")
    deliveries = [in_files.lazy(), carried_over.join(in_files.lazy(), on="dealer_id", how="anti")]
    # An empty file is still a delivery from the dealers of its feed.
    if (inputs.files["rows"] == 0).any():
        empty_files = inputs.files.lazy().filter(is_active_stock_file(), rows=0)
        empty_feed_times = feed_times.join(empty_files, on="feed", how="semi")
        in_empty_files = carried_over.join(empty_feed_times, on="feed")
        deliveries.append(in_empty_files.select("dealer_id", last_file_at="at", feed="feed"))
    return (
        pl.concat(deliveries)
        .sort("last_file_at", "feed")
        .group_by("dealer_id")
        .agg(pl.max("last_file_at"), pl.col("feed").drop_nulls().last())
    )


def _get_status(inputs: CommitInputs) -> pl.Expr:
    settings, last_file_at = inputs.settings.feeds, pl.col("last_file_at")
    late_hours = inputs.settings.get_late_hours(inputs.provider)
    return (
        pl.when(is_excluded(inputs.settings.get_provider(inputs.provider)))
        .then(DealerStatus.EXCLUDED.lit)
        .when(last_file_at <= build_time_literal(inputs.now - timedelta(days=settings.expire_days)))
        .then(DealerStatus.EXPIRED.lit)
        .when(last_file_at <= build_time_literal(inputs.now - timedelta(hours=late_hours)))
        .then(DealerStatus.LATE.lit)
        .otherwise(DealerStatus.ACTIVE.lit)
    )
