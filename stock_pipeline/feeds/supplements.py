"""Filling listings' image and listing URLs from supplementary files."""

import polars as pl

from stock_pipeline.feeds.file_kinds import SUPPLEMENT_COLUMNS, is_supplement_row
from stock_pipeline.resolution.codes import is_valid_vin
from stock_pipeline.schemas.declarations import TEXT
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY, ROW_KEY

_IDENTIFIERS = (*ROW_KEY, *LISTING_KEY, "vin")


def match_supplement_rows(
    listings: pl.DataFrame, source_rows: pl.DataFrame, files: pl.DataFrame
) -> pl.DataFrame:
    """Return each pair of a supplement row in `source_rows` and the listing that it describes.

    The listing's ROW_KEY has the suffix `_listing`. A row matches by VIN or, if its VIN does not
    contradict the listing's, by dealer and stock number.
    """
    supplement_rows = source_rows.filter(is_supplement_row())
    if supplement_rows.is_empty():
        return supplement_rows
    valid_vin = pl.when(is_valid_vin(pl.col("vin"))).then("vin").alias("vin")
    listings = listings.select(_IDENTIFIERS).with_columns(valid_vin)
    ids_with_dealers = files.filter(pl.col("dealers").list.len() > 0)["file_id"].implode()
    rows = supplement_rows.with_columns(
        valid_vin, pl.when(pl.col("file_id").is_in(ids_with_dealers)).then(pl.col("dealer_id"))
    )
    by_vin = rows.join(listings, on="vin", suffix="_listing")
    rows = rows.join(by_vin, on=ROW_KEY, how="anti")
    by_listing_key = rows.join(listings, on=LISTING_KEY, suffix="_listing")
    by_stock_no = _match_without_dealer(rows.filter(pl.col("dealer_id").is_null()), listings)
    by_number = pl.concat([by_listing_key, by_stock_no], how="diagonal").filter(
        pl.col("vin").is_null() | pl.col("vin_listing").is_null()
    )
    columns = (*ROW_KEY, *(f"{name}_listing" for name in ROW_KEY), *SUPPLEMENT_COLUMNS)
    return pl.concat([by_vin.select(columns), by_number.select(columns)]).sort(ROW_KEY)


def _match_without_dealer(rows: pl.DataFrame, listings: pl.DataFrame) -> pl.DataFrame:
    """Match `rows` by stock number alone, unless two dealers share one.

    In that case each file belongs to the one dealer that has the most of its stock numbers.
    """
    keys = listings.select(LISTING_KEY).drop_nulls().unique()
    matches = rows.join(listings, on="stock_no", suffix="_listing")
    if matches.is_empty() or keys["stock_no"].is_unique().all():
        return matches
    match_count = pl.col("match_count")
    return (
        matches.with_columns(match_count=pl.len().over("file_id", "dealer_id_listing"))
        .filter(match_count == match_count.max().over("file_id"))
        .filter(pl.col("dealer_id_listing").n_unique().over("file_id") == 1)
    )


def fill_from_supplements(listings: pl.DataFrame, matches: pl.DataFrame) -> pl.DataFrame:
    """Fill the null SUPPLEMENT_COLUMNS of `listings` from the result of `match_supplement_rows`.

    The last file that has a value wins. Its rows for one listing contribute their images in order.
    """
    if matches.is_empty():
        return listings
    images = pl.col("image_urls")
    is_from_last_file = pl.col("file_id") == pl.col("file_id").filter(images.is_not_null()).max()
    array_items = (
        images.filter(is_from_last_file).unique(maintain_order=True).str.slice(1).str.head(-1)
    )
    values = (
        matches.group_by(pl.col(f"{name}_listing").alias(name) for name in ROW_KEY)
        .agg(
            pl.col("listing_url").drop_nulls().last(),
            image_urls=array_items.str.join(",").replace("", pl.lit(None, TEXT)),
        )
        .with_columns(image_urls="[" + images + "]")
    )
    return (
        listings.join(values, on=ROW_KEY, how="left", suffix="_filled", maintain_order="left")
        .with_columns(pl.coalesce(name, f"{name}_filled") for name in SUPPLEMENT_COLUMNS)
        .select(listings.columns)
    )
