"""Join resolved keys to the Redbook catalogue, and assign a rejection reason to the rest."""

from functools import cache, lru_cache

import polars as pl

from stock_pipeline.resolution.codes import (
    describe_non_ascii_character,
    is_scientific_notation,
    normalize_code,
)
from stock_pipeline.resolution.frame_cache import cache_last_result
from stock_pipeline.resolution.tiers import get_tier_code, is_tier
from stock_pipeline.schemas.declarations import TEXT
from stock_pipeline.schemas.enums import RejectionReason, ResolutionMethod

# The reasons that mean that the listing's key or NVIC is unknown.
_CODE_REASONS = [
    RejectionReason.KEY_NOT_IN_CATALOGUE.value,
    RejectionReason.KEY_MALFORMED.value,
    RejectionReason.LEGACY_KEY_UNMAPPED.value,
    RejectionReason.NVIC_UNMAPPED.value,
]


def join_catalogue(resolved: pl.DataFrame, vehicles: pl.DataFrame) -> pl.DataFrame:
    """Left-join `vehicles` to `resolved` on the normalized key, as `redbook_*` columns.

    A listing with no match gets a `reason` and a `detail`. Both are null for a match.
    """
    joined = (
        resolved.with_columns(code=normalize_code(pl.col("resolved_key")))
        .join(index_catalogue(vehicles), on="code", how="left", maintain_order="left")
        .drop("code")
    )
    # Most listings match, so evaluate the rules only on the others.
    is_unmatched = pl.col("redbook_vehicle_key").is_null()
    rejections = joined.filter(is_unmatched).with_columns(reason=_select_rejection_reason())
    reasons = frozenset(rejections["reason"].unique())
    rejections = rejections.select("reason", detail=_format_rejection_detail(reasons))
    indexes = joined.select(pl.when(is_unmatched).then(is_unmatched.cum_sum() - 1)).to_series()
    return joined.with_columns(rejections[indexes])


@cache_last_result
def index_catalogue(vehicles: pl.DataFrame) -> pl.DataFrame:
    """Return one row of `vehicles` per normalized key `code`, with the prefix `redbook_`."""
    code = normalize_code(pl.col("vehicle_key"))
    return vehicles.select(pl.all().name.prefix("redbook_"), code=code).unique("code", keep="first")


@cache
def _select_rejection_reason() -> pl.Expr:
    """Return the first rejection reason that applies to a listing that is not in the catalogue."""
    return (
        pl.when(pl.col("lookup_failure") == RejectionReason.LOOKUP_PENDING)
        .then(RejectionReason.LOOKUP_PENDING.lit)
        .when(pl.col("resolved_key").is_not_null()).then(RejectionReason.KEY_NOT_IN_CATALOGUE.lit)
        .when(is_tier(ResolutionMethod.OVERRIDE)).then(RejectionReason.EXCLUDED.lit)
        .when(pl.col("decryptions_disagree") | pl.col("conflict").is_not_null())
        .then(RejectionReason.AMBIGUOUS_MAPPING.lit)
        .when(is_tier(ResolutionMethod.DECRYPT)).then(RejectionReason.DECRYPT_FAILED.lit)
        .when(is_tier(ResolutionMethod.DECRYPT_LEGACY, ResolutionMethod.LEGACY))
        .then(RejectionReason.LEGACY_KEY_UNMAPPED.lit)
        .when(is_tier(ResolutionMethod.NVIC)).then(RejectionReason.NVIC_UNMAPPED.lit)
        .when(pl.col("key").is_not_null()).then(RejectionReason.KEY_MALFORMED.lit)
        .otherwise("lookup_failure")
    )  # fmt: skip


@lru_cache
def _format_rejection_detail(reasons: frozenset[str]) -> pl.Expr:
    """Return the sentence that explains `reason`, one of `reasons`, to a dealer or an operator.

    The report groups missing and ambiguous mappings by this text, so their details must contain
    the code and no other value of the listing.
    """
    code = get_tier_code()
    details = {
        RejectionReason.EXCLUDED: pl.format(
            "The listing is excluded by an override. {}", "override"
        ).str.strip_chars(),
        RejectionReason.LOOKUP_PENDING: pl.lit(
            "The Autograb lookup is pending. A later run retries it."
        ),
        RejectionReason.KEY_NOT_IN_CATALOGUE: pl.format(
            "Vehicle key {} is not in redbook_vehicles.", "resolved_key"
        ),
        RejectionReason.AMBIGUOUS_MAPPING: pl.when("decryptions_disagree")
        .then(pl.format("Two cipher keys decrypt key {} to different values.", "key"))
        .otherwise(pl.format("Code {} maps to more than one vehicle key: {}.", code, "conflict")),
        RejectionReason.DECRYPT_FAILED: pl.format(
            "Key {} cannot be decrypted with any known cipher key.", "key"
        ),
        RejectionReason.LEGACY_KEY_UNMAPPED: pl.format(
            "Legacy key {} is not in redbook_legacy_map_int.", code
        ),
        RejectionReason.NVIC_UNMAPPED: pl.format(
            "NVIC {} is not in redbook_vehicle_key_nvic_mappings.", code
        ),
        RejectionReason.KEY_MALFORMED: pl.format(
            "Key {} is not a standard, legacy or encrypted Redbook key, "
            "and the listing has no NVIC.",
            "key",
        ),
        RejectionReason.AGVI_NOT_FOUND: pl.lit("Autograb returned no Redbook key for this agvi."),
        RejectionReason.VIN_NOT_FOUND: pl.lit("Autograb returned no vehicle for this VIN."),
        RejectionReason.VIN_LOW_CONFIDENCE: pl.lit(
            "Autograb matched this VIN, but not with standard confidence."
        ),
        RejectionReason.VIN_NO_REDBOOK_KEY: pl.lit(
            "Autograb returned a vehicle for this VIN, but no Redbook key."
        ),
        RejectionReason.VIN_INVALID: pl.coalesce(
            pl.format(
                "The VIN has the non-ASCII character {}. Type the VIN again.",
                describe_non_ascii_character(pl.col("vin")),
            ),
            pl.lit(
                "The VIN is invalid. It must have 17 letters and digits, with no I, O or Q, "
                "no character five times in a row, and no placeholder prefix."
            ),
        ),
        RejectionReason.NOTHING_TO_RESOLVE: pl.lit(
            "The listing has no Redbook key, agvi, VIN or NVIC."
        ),
    }
    feed_code = pl.coalesce(code, "key")
    converted_code_detail = pl.format(
        "A spreadsheet changed the code to the number {}. Format its column as text, "
        "enter the code again, and export the file again.",
        feed_code,
    )
    sentences = [
        pl.when(pl.col("reason") == reason).then(detail)
        for reason, detail in details.items()
        if reason in reasons  # each sentence has a fixed cost, even for no rows
    ]
    if reasons.intersection(_CODE_REASONS):
        is_converted = pl.col("reason").is_in(_CODE_REASONS) & is_scientific_notation(feed_code)
        sentences.insert(0, pl.when(is_converted).then(converted_code_detail))
    return pl.coalesce(*sentences, pl.lit(None, TEXT))
