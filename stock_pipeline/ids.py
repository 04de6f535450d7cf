"""The comparison of provider ids and dealer ids, which are case-insensitive."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # loading the settings must not import Polars
    import polars as pl


def normalize_id(provider_or_dealer_id: str) -> str:
    """Return the form in which all spellings of `provider_or_dealer_id` are equal."""
    return provider_or_dealer_id.strip().lower()


def normalize_id_column(ids: pl.Expr) -> pl.Expr:
    """Apply `normalize_id` to each value of `ids`."""
    return ids.str.strip_chars().str.to_lowercase()


def find_matching_ids(requested_id: str, known_ids: Iterable[str]) -> list[str]:
    """Return the spellings of `requested_id` among `known_ids`."""
    return [known for known in known_ids if normalize_id(known) == normalize_id(requested_id)]


def is_dealer(dealer_filter: str | None) -> pl.Expr:
    """Match the rows of `dealer_filter` in any case, or every row if it is None."""
    import polars as pl

    if dealer_filter is None:
        return pl.lit(True)
    return normalize_id_column(pl.col("dealer_id")) == normalize_id(dealer_filter)
