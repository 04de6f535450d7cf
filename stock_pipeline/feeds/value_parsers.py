"""Polars expressions that parse numbers, prices, units and identifiers from free-form text.

Each function expects trimmed text in which a blank value is null.
"""

import re
from collections.abc import Sequence

import polars as pl

from stock_pipeline.resolution.codes import is_scientific_notation
from stock_pipeline.schemas import value_patterns
from stock_pipeline.schemas.declarations import FLAG, INTEGER, MONEY, TEXT
from stock_pipeline.schemas.enums import PriceType

KM_PER_MILE = 1.609344
_MAX_DISTANCE = 1e9
_MIN_YEAR, _MAX_YEAR = 1886, 2100

_CURRENCY_BY_SYMBOL = {
    "US$": "USD",
    "NZ$": "NZD",
    "CA$": "CAD",
    "C$": "CAD",
    "AU$": "AUD",
    "A$": "AUD",
    "€": "EUR",
    "£": "GBP",
    "¥": "JPY",
}
_CURRENCY_CODE_PATTERN = (
    "AUD|NZD|USD|CAD|EUR|GBP|JPY|CHF|SGD|HKD|CNY|INR|ZAR|AED|MXN|MYR|THB|SEK|NOK|DKK|PLN"
)
_CURRENCY_PATTERN = "|".join([_CURRENCY_CODE_PATTERN, *map(pl.escape_regex, _CURRENCY_BY_SYMBOL)])
_DRIVE_AWAY_PATTERN = r"\(?(?:drive[ -]?away|dap|d/a)(?:,? no more to pay)?\)?"
_EXCL_CHARGES_PATTERN = (
    r"\(?(?:e\.?g\.?c\.?|(?:ex(?:cl(?:uding|udes)?)?\.?|plus|\+) ?"
    r"(?:gov(?:t|ernment)?\.? charges|on[ -]?roads?(?: costs)?|orcs?))\)?"
)
_PRICE_AFFIX_PATTERN = (
    rf"(?i){_CURRENCY_PATTERN}|\$|^R|{_DRIVE_AWAY_PATTERN}|{_EXCL_CHARGES_PATTERN}|[.,]-$|\*$"
)
_POA_PATTERN = r"(?i)^(?:\$? ?p\.?o\.?a\.?|price on application)$"
_KM_PATTERN = r"kms?|kilomet(?:re|er)s?"
_MILES_PATTERN = r"mi|miles?"

_NON_URL_CHARACTERS = r'\s\p{Cc}"<>\\|,;'
# In a delimited cell, a comma or semicolon belongs to the URL unless another URL follows it, and
# a space does if an image file name follows it.
_LISTED_URL_PATTERN = (
    rf"(?i:https?)://(?:[^{_NON_URL_CHARACTERS}]|[,;](?:[^hH{_NON_URL_CHARACTERS}]|[hH][^tT{_NON_URL_CHARACTERS}]|[hH][tT][^tT{_NON_URL_CHARACTERS}]))+"
    r"(?: [\w() -]*\.(?i:jpe?g|png|webp|gif))?"
)
# A JSON member with a reduced copy of the photo that another member has.
_THUMBNAIL_MEMBER_PATTERN = r'"[^"]*(?i:thumb|small|medium|preview)[^"]*"\s*:\s*"[^"]*"'

_SPACE_OR_APOSTROPHE_PATTERN = r"[\s'\u2019]"
_GROUPED_NUMBER_PATTERN = (
    rf"^[1-9][0-9]{{0,2}}(?:(?:,[0-9]{{3}})+(?:\.[0-9]*)?|(?:\.[0-9]{{3}})+(?:,[0-9]*)?"
    rf"|(?:{_SPACE_OR_APOSTROPHE_PATTERN}[0-9]{{3}})+(?:[.,][0-9]*)?)$"
)
_UNGROUPED_NUMBER_PATTERN = r"^[0-9]+(?:[.,][0-9]*)?(?:[eE]\+?0?[0-9])?$"

NULL_MARKERS = r"(?i:null|\\N|#?N/A|-|TBA)"
_NULL_MARKER_PATTERN = rf"^{NULL_MARKERS}?$"
# A key may have brackets and a `|` suffix, which `clean_key` removes.
CODE_PLACEHOLDER_PATTERN = rf"^[\s(\[]*(?:0+(?:\.0+)?|{NULL_MARKERS})[\s)\]]*(?:\||$)"
# Unicode's format characters: zero-width spaces and joiners, direction marks and the soft hyphen.
# The group matches the joiner inside an emoji, which is visible.
_ZERO_WIDTH_PATTERN = r"(\p{Extended_Pictographic}\u200d)|\p{Cf}"
_TEXT_WRAPPER_PATTERN = r'^="([^"]*)"$'
_SPREADSHEET_ERROR_PATTERN = (
    r"^(?:#(?:REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC|FIELD|BLOCKED|CONNECT|BUSY|UNKNOWN|ERROR)!"
    r"|#NAME\?|#GETTING_DATA|#{4,}|Err:5\d\d)$"
)
# A function call, or a cell reference that is alone or is an operand.
_FORMULA_SYNTAX_PATTERN = (
    r"(?s)^=(?:[A-Z_][\w.:]*\(.*\)|(?:.*[!&])?\s*\$?[A-Z]{1,3}\$?\d+\s*(?:&.*)?)$"
)


def normalize_number(text: pl.Expr, affix_pattern: str = "^$") -> pl.Expr:
    """Convert `text` such as `24,990`, `24.990` or `24 990,00` to plain decimal text, or null.

    Matches of `affix_pattern` are removed first. A separator with at most three digits before it
    and exactly three after it groups thousands, because no price or distance has three decimals.
    """
    # Most values are plain integers. Masking them with null skips the regexes below.
    is_integer = text.str.contains(r"^[0-9]+$")
    stripped = pl.when(~is_integer).then(text).str.replace_all(affix_pattern, "").str.strip_chars()
    is_grouped_by_point = stripped.str.contains(r"^[0-9]+\.")
    is_grouped_by_comma = stripped.str.contains(r"^[0-9]+,")
    ungrouped = (
        pl.when(is_grouped_by_point).then(stripped.str.replace_all(".", "", literal=True))
        .when(is_grouped_by_comma).then(stripped.str.replace_all(",", "", literal=True))
        .otherwise(stripped.str.replace_all(_SPACE_OR_APOSTROPHE_PATTERN, ""))
    )  # fmt: skip
    decimal_text = (
        pl.when(stripped.str.contains(_GROUPED_NUMBER_PATTERN)).then(ungrouped)
        .when(stripped.str.contains(_UNGROUPED_NUMBER_PATTERN)).then(stripped)
        .str.replace(",", ".", literal=True)
    )  # fmt: skip
    return pl.when(is_integer).then(text).otherwise(decimal_text)


def parse_price(text: pl.Expr) -> pl.Expr:
    """Parse `text` as a decimal amount. `POA` is 0, and an unparseable value is null."""
    is_poa = text.str.contains(_POA_PATTERN)
    amount = normalize_number(text, _PRICE_AFFIX_PATTERN)
    return pl.when(is_poa).then(pl.lit("0")).otherwise(amount).cast(MONEY, strict=False)


def parse_amount(text: pl.Expr) -> pl.Expr:
    """Parse `text` as a decimal amount that may be negative, or else null."""
    amount = normalize_number(text.str.strip_prefix("-"), _PRICE_AFFIX_PATTERN)
    return (text.str.extract("^(-?)") + amount).cast(MONEY, strict=False)


def parse_integer(text: pl.Expr) -> pl.Expr:
    """Parse `text` as an integer that may be negative, or else null."""
    digits = normalize_number(text.str.strip_prefix("-")).str.replace(r"\.0*$", "")
    return (text.str.extract("^(-?)") + digits).cast(INTEGER, strict=False)


def parse_count(text: pl.Expr) -> pl.Expr:
    """Parse `text` such as `4`, `4dr` or `7 seater` as a number of doors or seats."""
    pattern = r"(?i)^([0-9]{1,3})(?:\.0*)?[ -]*(?:d|drs?|doors?|seats?|seater)?$"
    return text.str.extract(pattern).cast(INTEGER)


def parse_choice(text: pl.Expr, choices: Sequence[tuple[str, str]]) -> pl.Expr:
    """Return the value of the first (value, pattern) pair in `choices` that matches `text`."""
    words = text.str.to_lowercase().str.replace_all(r"[\W_]+", " ").str.strip_chars()
    return pl.coalesce(
        *(pl.when(words.str.contains(pattern)).then(pl.lit(value)) for value, pattern in choices),
        pl.lit(None, TEXT),
    )


def parse_registration(text: pl.Expr) -> pl.Expr:
    return text.str.replace_all(r"\s+", "").str.to_uppercase()


def parse_url(text: pl.Expr) -> pl.Expr:
    """Return `text` with its spaces percent-encoded if it is an http or https URL, or else null."""
    is_url = text.str.contains(r'^(?i:https?)://[\w\[][^\p{Cc}"<>\\]*$')
    return pl.when(is_url).then(text.str.replace_all(" ", "%20", literal=True))


def parse_url_list(text: pl.Expr) -> pl.Expr:
    """Return the distinct http and https URLs in the delimited or JSON `text` as a JSON array."""
    plain_text = text.str.replace_many([r"\/", r"\u0026"], ["/", "&"])
    urls = plain_text.str.replace_all(_THUMBNAIL_MEMBER_PATTERN, "").str.extract_all(
        _LISTED_URL_PATTERN
    )
    items = urls.list.unique(maintain_order=True).list.join('","').replace("", None)
    return pl.format('["{}"]', items.str.replace_all(" ", "%20", literal=True))


def is_unread_url_list(text: pl.Expr) -> pl.Expr:
    """Return whether a line of `text`, which has no URL, is more than a marker or an empty list."""
    return text.str.replace_all(rf"(?m)^{NULL_MARKERS}$", "").str.contains(r"\w")


def extract_price_type(text: pl.Expr) -> pl.Expr:
    """Return the price basis that `text` states, as in `$24,990 drive away`, or else null."""
    return (
        pl.when(text.str.contains(f"(?i){_DRIVE_AWAY_PATTERN}")).then(PriceType.DRIVE_AWAY.lit)
        .when(text.str.contains(f"(?i){_EXCL_CHARGES_PATTERN}"))
        .then(PriceType.EXCL_GOVT_CHARGES.lit)
    )  # fmt: skip


def find_header_currency(header: str, words: Sequence[str]) -> str | None:
    """Return the currency that `header` states in brackets, or as one of its `words`."""
    if match := re.search(rf"\(.*?({_CURRENCY_PATTERN})", header.upper()):
        return _CURRENCY_BY_SYMBOL.get(match[1], match[1])
    codes = _CURRENCY_CODE_PATTERN.split("|")
    return next((word.upper() for word in words if word.upper() in codes), None)


def extract_currency(text: pl.Expr) -> pl.Expr:
    """Return the ISO 4217 code for the currency code or symbol in `text`. A bare `$` gives null."""
    currency = text.str.to_uppercase().str.extract(f"({_CURRENCY_PATTERN})")
    # The rand's symbol is a letter, so it counts only directly before the amount.
    is_rand = text.str.contains(r"^[Rr]\s*[0-9]")
    return pl.when(is_rand).then(pl.lit("ZAR")).otherwise(currency.replace(_CURRENCY_BY_SYMBOL))


def parse_currency_code(text: pl.Expr) -> pl.Expr:
    """Parse `text` from a currency column: a known symbol or any three-letter code."""
    return pl.coalesce(extract_currency(text), text.str.to_uppercase().str.extract(r"^([A-Z]{3})$"))


def parse_distance(text: pl.Expr) -> pl.Expr:
    """Parse `text` as an odometer reading, ignoring its unit suffix."""
    unit_pattern = rf"(?i)(?:{_KM_PATTERN}|{_MILES_PATTERN})\.?$"
    distance = normalize_number(text, unit_pattern).cast(pl.Float64, strict=False)
    return pl.when(distance < _MAX_DISTANCE).then(distance)


def is_miles(text: pl.Expr) -> pl.Expr:
    """Return true if `text` ends with a miles unit, false for kilometres, and null for no unit."""
    return (
        pl.when(text.str.contains(rf"(?i)(?:{_MILES_PATTERN})\.?$")).then(True)
        .when(text.str.contains(rf"(?i)(?:{_KM_PATTERN})\.?$")).then(False)
    )  # fmt: skip


def parse_year(text: pl.Expr) -> pl.Expr:
    """Parse `text` such as `2021` or `03/2021` as a year from _MIN_YEAR to _MAX_YEAR, or null."""
    date_year = text.str.replace(f"(?i){value_patterns.DATE}", "${1}${2}")
    year = normalize_number(date_year).cast(pl.Float64, strict=False)
    is_valid = year.is_between(_MIN_YEAR, _MAX_YEAR) & (year % 1 == 0)
    return pl.when(is_valid).then(year).cast(INTEGER)


def parse_boolean(text: pl.Expr) -> pl.Expr:
    """Parse `text` such as `yes`, `F` or `-1` as a boolean, or else null."""
    booleans = dict.fromkeys(["true", "t", "yes", "y", "1", "-1"], True)
    booleans |= dict.fromkeys(["false", "f", "no", "n", "0"], False)
    return text.str.to_lowercase().replace_strict(booleans, default=None, return_dtype=FLAG)


def remove_null_marker(text: pl.Expr) -> pl.Expr:
    """Return `text`, or null if it is empty or a marker such as `NULL` or `N/A`."""
    return pl.when(~text.str.contains(_NULL_MARKER_PATTERN)).then(text)


def is_spreadsheet_error(text: pl.Expr) -> pl.Expr:
    """Return whether `text` is an error value such as `#REF!`."""
    return text.str.contains(_SPREADSHEET_ERROR_PATTERN)


def has_formula_syntax(text: pl.Expr) -> pl.Expr:
    """Return whether `text` is a formula, as opposed to prose that starts with `=`."""
    return text.str.contains(_FORMULA_SYNTAX_PATTERN)


def parse_identifier(text: pl.Expr) -> pl.Expr:
    """Return `text` without zero-width characters or the wrapper of `="00123"`.

    Exporters add the wrapper to preserve leading zeros.
    """
    # Most values are plain ASCII. Masking them with null skips the replacements below.
    is_plain = text.str.contains(r"^[!-<>-~](?:[ -~]*[!-~])?$")
    visible_text = pl.when(~is_plain).then(text).str.replace_all(_ZERO_WIDTH_PATTERN, "$1")
    unwrapped = visible_text.str.strip_chars().str.replace(_TEXT_WRAPPER_PATTERN, "$1")
    return pl.when(is_plain).then(text).otherwise(unwrapped.str.strip_chars().replace("", None))


def remove_code_placeholder(code: pl.Expr) -> pl.Expr:
    """Return the key, NVIC or agvi `code`, or null if it is zero or a null marker."""
    return pl.when(~code.str.contains(CODE_PLACEHOLDER_PATTERN)).then(code)


def parse_unrounded_identifier(text: pl.Expr) -> pl.Expr:
    """Return `text`, or null if a spreadsheet has rounded it, as in `4.8E+15`.

    Rounding maps the identifiers of different vehicles to the same value.
    """
    return pl.when(~is_scientific_notation(text)).then(text)


def parse_lookup_id(text: pl.Expr) -> pl.Expr:
    """Parse `text` as an identifier that is safe as a cache key and in a URL, or else null."""
    return pl.when(text.str.contains(r"^\P{Cc}{1,100}$")).then(parse_unrounded_identifier(text))
