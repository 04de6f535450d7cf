"""Catalogue keys that may fit an unresolved listing. They are shown, and never applied."""

import polars as pl
import polars.selectors as cs

from stock_pipeline.diagnostics.published import read_publications
from stock_pipeline.resolution.codes import normalize_code
from stock_pipeline.resolution.mismatches import is_same_make, normalize_name
from stock_pipeline.schemas.datasets import REFERENCE_DATASETS
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY
from stock_pipeline.schemas.published_tables import STOCK_INT
from stock_pipeline.schemas.reference_tables import VEHICLES
from stock_pipeline.storage.lake.lake import Lake

MAX_SUGGESTIONS = 3
# The catalogue's additional columns that distinguish the variants of one model and year.
_VARIANT_COLUMNS = cs.string() & cs.matches(
    "(?i)badge|series|variant|grade|trim|derivative|version|description"
)
_LISTING_COLUMNS = ("provider", *LISTING_KEY)
_DESCRIPTION_COLUMNS = ("make", "model", "year", "badge", "series")


def read_suggestions(lake: Lake, listings: pl.DataFrame) -> pl.Series:
    """Return `suggest_keys` for `listings`, from the catalogue and every provider's stock."""
    vehicles = lake.read_dataset(REFERENCE_DATASETS[VEHICLES])
    stock = pl.concat(
        published.scan_part(STOCK_INT.name)
        .filter("vin_is_valid", pl.col("vin").is_in(listings["vin"].implode()))
        .select(*_LISTING_COLUMNS, "vin", "redbook_vehicle_key")
        for published in read_publications(lake).values()
    )
    catalogue = vehicles.scan_part("rows") if vehicles else VEHICLES.create_empty_frame().lazy()
    return suggest_keys(listings, stock, catalogue)


def suggest_keys(listings: pl.DataFrame, stock: pl.LazyFrame, vehicles: pl.LazyFrame) -> pl.Series:
    """Return a list of {`key`, `description`} from `vehicles` for each of `listings`, or null.

    The keys that `stock` has for the same VIN come first. Those with the same make, model and year
    follow, ranked by the number of words that they share with the listing's badge and series.
    """
    catalogue = _describe_vehicles(vehicles).collect().lazy()
    rows = (
        listings.lazy()
        .select(*_LISTING_COLUMNS, "vin", *_DESCRIPTION_COLUMNS)
        .with_row_index("row_index")
    )
    same_vin = _match_by_vin(rows, stock, catalogue).with_columns(
        pl.col("description") + " (same VIN elsewhere)"
    )
    descriptions = (
        rows.select(_DESCRIPTION_COLUMNS).unique().with_row_index("query_index").collect()
    )
    same_model = rows.join(descriptions.lazy(), on=_DESCRIPTION_COLUMNS, nulls_equal=True).join(
        _match_by_description(descriptions.lazy(), catalogue),
        on="query_index",
        maintain_order="right",
    )
    suggestions = (
        pl.concat(
            matches.select("row_index", "key", "description") for matches in (same_vin, same_model)
        )
        .unique(["row_index", "key"], keep="first", maintain_order=True)
        .group_by("row_index")
        .agg(suggestions=pl.struct("key", "description").head(MAX_SUGGESTIONS))
    )
    joined = rows.join(suggestions, on="row_index", how="left", maintain_order="left")
    return joined.select("suggestions").collect().to_series()


def _describe_vehicles(vehicles: pl.LazyFrame) -> pl.LazyFrame:
    variant = pl.concat_str(pl.lit(""), _VARIANT_COLUMNS, separator=" ", ignore_nulls=True)
    name = pl.concat_str("year", "make", "model", variant, separator=" ", ignore_nulls=True)
    return vehicles.unique("vehicle_key", keep="first").select(
        "year",
        key="vehicle_key",
        catalogue_make="make",
        model_name=normalize_name(pl.col("model")),
        variant=variant,
        description=name.str.replace_all(r"\s+", " ").str.strip_chars(),
    )


def _match_by_vin(rows: pl.LazyFrame, stock: pl.LazyFrame, catalogue: pl.LazyFrame) -> pl.LazyFrame:
    """Return the catalogue entries of the other listings of each VIN, the most frequent first."""
    is_other = pl.any_horizontal(
        pl.col(name).ne_missing(pl.col(f"{name}_other")) for name in _LISTING_COLUMNS
    )
    return (
        rows.select("row_index", "vin", *_LISTING_COLUMNS)
        .join(stock, on="vin", suffix="_other")
        .filter(is_other)
        .group_by("row_index", code=normalize_code(pl.col("redbook_vehicle_key")))
        .len()
        .join(catalogue.with_columns(code=normalize_code(pl.col("key"))), on="code")
        .sort("len", "key", descending=[True, False])
    )


def _match_by_description(descriptions: pl.LazyFrame, catalogue: pl.LazyFrame) -> pl.LazyFrame:
    """Return the best catalogue entries of each `query_index` in `descriptions`, in order."""
    model_columns = ["catalogue_make", "model_name", "year"]
    queries = descriptions.select(
        "query_index",
        "make",
        "year",
        model_name=normalize_name(pl.col("model")),
        word=_split_words(pl.concat_str("badge", "series", separator=" ", ignore_nulls=True)),
    )
    queries = queries.join(
        catalogue.select(model_columns).unique(), on=["model_name", "year"]
    ).filter(is_same_make(pl.col("make"), pl.col("catalogue_make")))
    # Among equal scores, prefer the entry with the fewest other words: `SR` before `SR Hi-Rider`.
    entries = (
        catalogue.join(queries, on=model_columns, how="semi")
        .with_columns(word=_split_words(pl.col("variant")))
        .sort(pl.col("word").list.len(), "key")
        .with_row_index("entry_index")
    )
    # Join on words rather than score every pair, because a model can have hundreds of variants.
    scored = (
        queries.explode("word", empty_as_null=False)
        .join(entries.explode("word", empty_as_null=False), on=[*model_columns, "word"])
        .select("query_index", "entry_index", score=1)
    )
    unscored = queries.join(
        entries.group_by(model_columns).head(MAX_SUGGESTIONS), on=model_columns
    ).select("query_index", "entry_index", score=0)
    return (
        pl.concat([scored, unscored])
        .group_by("query_index", "entry_index")
        .agg(pl.sum("score"))
        .sort("score", "entry_index", descending=[True, False])
        .group_by("query_index")
        .head(MAX_SUGGESTIONS)
        .join(
            entries.select("entry_index", "key", "description"),
            on="entry_index",
            maintain_order="left",
        )
    )


def _split_words(text: pl.Expr) -> pl.Expr:
    return text.str.to_lowercase().str.extract_all(r"\w+(?:\.\d+)?").list.unique()
