"""Resolve a key of any format, or an NVIC, to a vehicle key through the hierarchy of tiers."""

from functools import cache

import polars as pl

from stock_pipeline.resolution.codes import normalize_code
from stock_pipeline.resolution.frame_cache import cache_last_result
from stock_pipeline.schemas.declarations import TEXT
from stock_pipeline.schemas.enums import ResolutionMethod
from stock_pipeline.schemas.intermediate_tables import RESOLVED

_LEGACY_KEY_LENGTH, _MIN_STANDARD_KEY_LENGTH, _MAX_KEY_LENGTH = 8, 10, 15
# Placeholders for a missing key, which have the length of a standard key.
_SENTINEL_KEY_PATTERN = "(?i)^(?:incorrect|invalid)_key$"
# One join serves both maps, so each code has a prefix. A join on two columns is slower.
_LEGACY_PREFIX, _NVIC_PREFIX = pl.lit("L"), pl.lit("N")


def is_encrypted() -> pl.Expr:
    """Return whether the `key` column is longer than any plaintext key."""
    return pl.col("key").str.len_chars() > _MAX_KEY_LENGTH


@cache
def is_tier(*methods: ResolutionMethod) -> pl.Expr:
    """Return whether the `resolution_method` column is one of `methods`."""
    return pl.any_horizontal(pl.col("resolution_method") == method for method in methods)


@cache
def get_tier_code() -> pl.Expr:
    """Return the input of each listing's tier: its override key, plaintext, key or NVIC."""
    return (
        pl.when(is_tier(ResolutionMethod.OVERRIDE)).then("override_key")
        .when(is_tier(ResolutionMethod.DECRYPT_LEGACY, ResolutionMethod.DECRYPT))
        .then("decrypted_key")
        .when(is_tier(ResolutionMethod.LEGACY, ResolutionMethod.STANDARD)).then("key")
        .when(is_tier(ResolutionMethod.NVIC)).then("nvic_code")
    )  # fmt: skip


def deduplicate_mapping(mapping: pl.DataFrame, code_column: str) -> pl.DataFrame:
    """Reduce `mapping` to one row per normalized value of `code_column`, returned as `code`.

    A code with one vehicle key has it in `mapped_key`. A code with several lists them in
    `conflict` instead.
    """
    pairs = (
        mapping.select(
            code=normalize_code(pl.col(code_column)),
            mapped_key=normalize_code(pl.col("vehicle_key")),
        )
        .drop_nulls()
        .unique()
    )
    is_ambiguous = pairs["code"].is_duplicated()
    conflicts = (
        pairs.filter(is_ambiguous)
        .group_by("code")
        .agg(conflict=pl.col("mapped_key").sort())
        .with_columns(pl.col("conflict").list.join(", "))
    )
    return pl.concat([pairs.filter(~is_ambiguous), conflicts], how="diagonal")


def apply_tiers(
    decrypted: pl.DataFrame, legacy_map: pl.DataFrame, nvic_map: pl.DataFrame
) -> pl.DataFrame:
    """Add each listing's `resolution_method` and `resolved_key` to `decrypted`.

    `legacy_map` and `nvic_map` are deduplicated first, so the join never multiplies rows.
    """
    for expression in _build_tier_columns():
        decrypted = decrypted.with_columns(expression)
    mappings = _index_mappings(legacy_map, nvic_map)
    resolved_key = pl.when(pl.col("prefix").is_null()).then("tier_code").otherwise("mapped_key")
    return RESOLVED.conform_frame(
        decrypted.join(mappings, on="code", how="left", maintain_order="left").with_columns(
            resolved_key=resolved_key,
            recovered_by=pl.lit(None, TEXT),
            replaced_key=pl.lit(None, TEXT),
        )
    )


@cache_last_result
def _index_mappings(legacy_map: pl.DataFrame, nvic_map: pl.DataFrame) -> pl.DataFrame:
    legacy_rows = deduplicate_mapping(legacy_map, "legacy_vehicle_key")
    nvic_rows = deduplicate_mapping(nvic_map, "nvic")
    return pl.concat(
        [
            legacy_rows.with_columns(code=_LEGACY_PREFIX + pl.col("code")),
            nvic_rows.with_columns(code=_NVIC_PREFIX + pl.col("code")),
        ],
        rechunk=True,
    )


@cache
def _build_tier_columns() -> list[pl.Expr]:
    """Return the columns that `apply_tiers` adds before its join. Each uses the previous one."""
    prefix = (
        pl.when(is_tier(ResolutionMethod.DECRYPT_LEGACY, ResolutionMethod.LEGACY))
        .then(_LEGACY_PREFIX)
        .when(is_tier(ResolutionMethod.NVIC))
        .then(_NVIC_PREFIX)
    )
    code = normalize_code(pl.when(pl.col("prefix").is_not_null()).then("tier_code"))
    return [
        pl.col("key").str.len_chars().alias("key_length"),
        _select_resolution_method().alias("resolution_method"),
        get_tier_code().alias("tier_code"),
        prefix.alias("prefix"),
        (pl.col("prefix") + code).alias("code"),
    ]


def _select_resolution_method() -> pl.Expr:
    """Return the first tier that applies. That tier is final, even if it finds no key."""
    key_length = pl.col("key_length")
    has_ciphertext = key_length > _MAX_KEY_LENGTH
    is_sentinel = pl.col("key").str.contains(_SENTINEL_KEY_PATTERN)
    return (
        pl.when(pl.col("override").is_not_null()).then(ResolutionMethod.OVERRIDE.lit)
        .when(has_ciphertext, pl.col("decrypted_key").str.len_chars() == _LEGACY_KEY_LENGTH)
        .then(ResolutionMethod.DECRYPT_LEGACY.lit)
        .when(has_ciphertext).then(ResolutionMethod.DECRYPT.lit)
        .when(key_length == _LEGACY_KEY_LENGTH).then(ResolutionMethod.LEGACY.lit)
        .when(key_length >= _MIN_STANDARD_KEY_LENGTH, ~is_sentinel)
        .then(ResolutionMethod.STANDARD.lit)
        .when(pl.col("nvic_code").is_not_null()).then(ResolutionMethod.NVIC.lit)
        .otherwise(ResolutionMethod.NONE.lit)
    )  # fmt: skip
