"""Compare a listing's own make, model and year with the catalogue's entry for its key."""

import polars as pl

from stock_pipeline.schemas.enums import RejectionReason, ResolutionMethod

# Normalized alias -> canonical make. Makes are compared by prefix, so a name that is a prefix of
# the other ("mercedes" of "mercedesamg") needs no entry.
_MAKE_ALIASES = {
    "vw": "volkswagen",
    "benz": "mercedes",
    "mb": "mercedes",
    "mercedesbenz": "mercedes",
    "chevy": "chevrolet",
    "greatwall": "gwm",
    "greatwallmotors": "gwm",
    "haval": "gwm",
    "rangerover": "landrover",
    "kgm": "ssangyong",
    "kgmssangyong": "ssangyong",
    "maxus": "ldv",
    "hsv": "holden",
    "holdenspecialvehicles": "holden",
    "fpv": "ford",
}
_MAKE_COLUMNS = ["make", "redbook_make"]
# A vehicle is often built in one year and given its compliance plate in the next.
_MAX_YEAR_DIFFERENCE = 1
# A shorter model name, such as "3", occurs inside unrelated ones.
_MIN_SUBSTRING_LENGTH = 3


def apply_mismatch_rules(listings: pl.DataFrame, vehicles: pl.DataFrame) -> pl.DataFrame:
    """Reject the `listings` whose key is contradicted, and add `warnings` for weaker conflicts.

    A key is contradicted when the listing's make is another make in `vehicles`, and its model does
    not match either. Overrides are exempt. A rejected listing gets a null `redbook_vehicle_key`.
    """
    conflicts = _find_make_conflicts(listings, vehicles)
    year_difference = (pl.col("year") - pl.col("redbook_year")).abs()
    year_warning = pl.when(year_difference > _MAX_YEAR_DIFFERENCE).then(
        pl.format("year_mismatch: {}, but Redbook has {}", "year", "redbook_year")
    )
    if conflicts.is_empty():
        return append_warnings(listings, year_warning)
    make_warning = pl.when(pl.col("is_contradicted").is_not_null()).then(
        pl.format("make_mismatch: {}, but Redbook has {}", *_MAKE_COLUMNS)
    )
    is_override = pl.col("resolution_method") == ResolutionMethod.OVERRIDE
    when_rejected = pl.when(pl.col("is_contradicted") & ~is_override)
    detail = pl.format(
        "Vehicle key {} is a {} {}, but the listing's make is {}.",
        "redbook_vehicle_key",
        "redbook_make",
        pl.col("redbook_model").fill_null("vehicle"),
        "make",
    )
    joined = listings.join(
        conflicts,
        on=[*_MAKE_COLUMNS, "model", "redbook_model"],
        how="left",
        nulls_equal=True,
        maintain_order="left",
    )
    return (
        append_warnings(joined, make_warning, year_warning)
        .with_columns(
            reason=when_rejected.then(RejectionReason.MAKE_MISMATCH.lit).otherwise("reason"),
            detail=when_rejected.then(detail).otherwise("detail"),
            redbook_vehicle_key=when_rejected.then(None).otherwise("redbook_vehicle_key"),
        )
        .drop("is_contradicted")
    )


def append_warnings(listings: pl.DataFrame, *warnings: pl.Expr) -> pl.DataFrame:
    """Append the non-null `warnings` to the `warnings` column of `listings`."""
    joined = pl.concat_str("warnings", *warnings, separator="; ", ignore_nulls=True)
    return listings.with_columns(warnings=joined.replace("", None))


def is_same_make(make: pl.Expr, other_make: pl.Expr) -> pl.Expr:
    """Compare two makes after aliases. The result is null if either is null."""
    first, second = _normalize_make(make), _normalize_make(other_make)
    return first.str.starts_with(second) | second.str.starts_with(first)


def _is_same_model(model: pl.Expr, other_model: pl.Expr) -> pl.Expr:
    """Compare two models, allowing a badge or a make around one. Null if either is null."""

    def is_part_of(part: pl.Expr, whole: pl.Expr) -> pl.Expr:
        is_long = part.str.len_chars() >= _MIN_SUBSTRING_LENGTH
        is_affix = whole.str.starts_with(part) | whole.str.ends_with(part)
        return is_affix | (is_long & whole.str.contains(part, literal=True))

    first, second = normalize_name(model), normalize_name(other_model)
    return is_part_of(first, second) | is_part_of(second, first)


def _find_make_conflicts(listings: pl.DataFrame, vehicles: pl.DataFrame) -> pl.DataFrame:
    """Return the distinct makes and models whose makes differ, with `is_contradicted`."""
    make, redbook_make = map(pl.col, _MAKE_COLUMNS)
    pairs = listings[_MAKE_COLUMNS].filter(make != redbook_make)
    if not pairs.is_empty():  # normalizing has a fixed cost, and most makes are equal as they are
        pairs = pairs.unique().filter(~is_same_make(make, redbook_make))
    if pairs.is_empty():
        return pairs
    catalogue_makes = vehicles.select(_normalize_make(make.unique())).drop_nulls().to_series()
    is_catalogue_make = pl.any_horizontal(
        False, *(_normalize_make(make).str.starts_with(name) for name in catalogue_makes.unique())
    )
    has_same_model = _is_same_model(pl.col("model"), pl.col("redbook_model")).fill_null(False)
    return (
        listings.select(*_MAKE_COLUMNS, "model", "redbook_model")
        .join(pairs, on=_MAKE_COLUMNS, how="semi")
        .unique()
        .with_columns(is_contradicted=is_catalogue_make & ~has_same_model)
    )


def _normalize_make(make: pl.Expr) -> pl.Expr:
    return normalize_name(make).replace(_MAKE_ALIASES)


def normalize_name(name: pl.Expr) -> pl.Expr:
    """Reduce `name` to lower-case ASCII letters and digits, or to null if it has none."""
    lower_case = name.str.normalize("NFKD").str.to_lowercase()
    return lower_case.str.replace_all("[^a-z0-9]", "").replace("", None)
