"""Select the Autograb lookups that listings need, and join their results back to the listings.

A lookup is identified by `kind` and `code`.
"""

from collections.abc import Mapping, Sequence
from functools import cache

import polars as pl

from stock_pipeline.resolution.codes import clean_key, is_valid_vin
from stock_pipeline.resolution.responses import LookupResult, apply_follow_up, parse_response
from stock_pipeline.schemas.declarations import TEXT
from stock_pipeline.schemas.enums import KeySource, LookupKind, RejectionReason
from stock_pipeline.schemas.intermediate_tables import ENRICHED

LOOKUP_KEY = ("kind", "code")

type ResultsByKind = Mapping[str, Mapping[str, LookupResult]]  # by `kind`, and then by `code`


def classify_listings(listings: pl.DataFrame, placeholder_prefixes: Sequence[str]) -> pl.DataFrame:
    """Assign each of `listings` to the first branch that applies: supplied key, agvi, VIN or none.

    Adds `own_key`, the cleaned supplied key, and the `kind` and `code` of the required lookup. A
    VIN that starts with one of `placeholder_prefixes` is not looked up.
    """
    for expression in _build_classification(tuple(placeholder_prefixes)):
        listings = listings.with_columns(expression)
    return listings


def select_initial_lookups(classified: pl.DataFrame) -> pl.DataFrame:
    """Return the distinct lookups that the listings in `classified` need, in listing order."""
    return classified[list(LOOKUP_KEY)].drop_nulls().unique(maintain_order=True)


def parse_responses(responses: pl.DataFrame, key_path: str) -> pl.DataFrame:
    """Replace `status` and `body` in `responses` with the fields of LookupResult."""
    rows = responses["kind", "status", "body"].iter_rows()
    path = key_path.split(".")
    results = [parse_response(kind, status, body, path) for kind, status, body in rows]
    result_rows = pl.DataFrame(results, dict.fromkeys(LookupResult._fields, TEXT), orient="row")
    return responses.drop("status", "body").hstack(result_rows)


def join_lookup_results(classified: pl.DataFrame, results: ResultsByKind) -> pl.DataFrame:
    """Add `key`, `key_source` and `lookup_failure` to `classified`, from `results`.

    A failed branch does not fall through to the next one. A lookup with no result is pending.
    """
    result_rows = _to_result_frame(results)
    joined = classified.join(result_rows, on=LOOKUP_KEY, how="left", maintain_order="left")
    return ENRICHED.conform_frame(joined.with_columns(**_build_lookup_columns()))


@cache
def _build_classification(placeholder_prefixes: tuple[str, ...]) -> list[pl.Expr]:
    """Return the expressions of `classify_listings`, each of which uses the previous one."""
    has_own_key = pl.col("own_key").is_not_null()
    vin = pl.when(~has_own_key).then("vin")  # validating a null is faster
    kind = (
        pl.when(has_own_key).then(None)
        .when(pl.col("agvi").is_not_null()).then(LookupKind.AGVI.lit)
        .when(is_valid_vin(vin, placeholder_prefixes)).then(LookupKind.VIN.lit)
    )  # fmt: skip
    code = (
        pl.when(pl.col("kind") == LookupKind.AGVI).then("agvi")
        .when(pl.col("kind") == LookupKind.VIN).then("vin")
    )  # fmt: skip
    own_key = clean_key(pl.col("supplied_key"))
    return [own_key.alias("own_key"), kind.alias("kind"), code.alias("code")]


@cache
def _build_lookup_columns() -> dict[str, pl.Expr]:
    key = pl.coalesce("own_key", "key")
    key_source = (
        pl.when(pl.col("own_key").is_not_null()).then(KeySource.STOCK_FEED.lit)
        .when(pl.col("key").is_null()).then(None)
        .when(pl.col("kind") == LookupKind.AGVI).then(KeySource.AGVI_MAPPING.lit)
        .otherwise(KeySource.VIN_LOOKUP.lit)
    )  # fmt: skip
    lookup_failure = (
        pl.when(key.is_not_null()).then(None)
        .when(pl.col("kind").is_not_null())
        .then(pl.coalesce("failure", RejectionReason.LOOKUP_PENDING.lit))
        .when(pl.col("vin").is_not_null()).then(RejectionReason.VIN_INVALID.lit)
        .otherwise(RejectionReason.NOTHING_TO_RESOLVE.lit)
    )  # fmt: skip
    return {"key": key, "key_source": key_source, "lookup_failure": lookup_failure}


def _to_result_frame(results: ResultsByKind) -> pl.DataFrame:
    """Return the `key` or `failure` that each of `results` leads to."""
    agvis, vins = results[LookupKind.AGVI], results[LookupKind.VIN]
    final_results = [*agvis.values(), *(apply_follow_up(item, agvis) for item in vins.values())]
    columns = {
        "kind": [LookupKind.AGVI.value] * len(agvis) + [LookupKind.VIN.value] * len(vins),
        "code": [*agvis, *vins],
        "key": [result.key for result in final_results],
        "failure": [result.failure for result in final_results],
    }
    return pl.DataFrame(columns, dict.fromkeys(columns, TEXT))
