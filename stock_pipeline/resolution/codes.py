"""Normalize and validate Redbook keys, NVICs and VINs."""

import re
import unicodedata
from collections.abc import Sequence

import polars as pl

VIN_ALPHABET = "ABCDEFGHJKLMNPRSTUVWXYZ0123456789"
_KEY_DECORATION = re.compile(r"^[\s(\[]+|[\s)\]]*\|(?s:.*)|[\s)\]]+$")
_SCIENTIFIC_NOTATION_PATTERN = r"^\d(?:[.,]\d+)?[eE]\+\d{2,3}$"


def normalize_code(code: pl.Expr) -> pl.Expr:
    """Trim and upper-case `code` for comparison. An empty result becomes null."""
    return _replace_empty_with_null(code.str.strip_chars().str.to_uppercase())


def clean_key(key: pl.Expr) -> pl.Expr:
    """Strip surrounding whitespace, surrounding brackets and any `|` suffix from `key`.

    An empty result becomes null. Case is preserved, because `key` may be base64 ciphertext.
    """
    return _replace_empty_with_null(key.str.replace_all(_KEY_DECORATION.pattern, ""))


def clean_key_text(key: str) -> str:
    """Apply `clean_key` to one value. An empty result stays empty."""
    return key if key.isalnum() else _KEY_DECORATION.sub("", key)


def is_valid_vin(vin: pl.Expr, placeholder_prefixes: Sequence[str] = ()) -> pl.Expr:
    """Return whether `vin` is well formed and starts with none of `placeholder_prefixes`.

    A well-formed VIN has 17 characters of `VIN_ALPHABET`, none of them five times in a row. The
    check digit is not enforced, because most Australian VINs fail it.
    """
    return pl.all_horizontal(
        vin.str.contains(f"^[{VIN_ALPHABET}]{{17}}$"),
        ~vin.str.contains_any([character * 5 for character in VIN_ALPHABET]),
        *(~vin.str.starts_with(prefix.upper()) for prefix in placeholder_prefixes),
    ).fill_null(False)


def is_scientific_notation(code: pl.Expr) -> pl.Expr:
    """Return whether a spreadsheet has converted `code` to a number such as `1.20E+46`."""
    return code.str.contains(_SCIENTIFIC_NOTATION_PATTERN)


def describe_non_ascii_character(code: pl.Expr) -> pl.Expr:
    """Return the code point and Unicode name of the first non-ASCII character in `code`, if any."""
    is_ascii = code.str.len_bytes() == code.str.len_chars()
    characters = pl.when(~is_ascii).then(code).str.extract(r"([^\x00-\x7f])")
    return characters.map_batches(_describe_characters, pl.String, is_elementwise=True)


def _describe_characters(characters: pl.Series) -> pl.Series:
    names = {
        character: f"U+{ord(character):04X} {unicodedata.name(character, 'UNNAMED')}"
        for character in characters.drop_nulls().unique()
    }
    return characters.replace(names) if names else characters


def _replace_empty_with_null(text: pl.Expr) -> pl.Expr:
    return text.replace("", None)
