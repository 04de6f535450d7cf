"""Parsing of a table's mapped columns, by the type of their field.

Most cells need only a cast. The full rules run once per distinct value of the other cells, and not
at all for a column that has none.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import polars as pl

from stock_pipeline.feeds import value_parsers
from stock_pipeline.feeds.layouts import Layout
from stock_pipeline.feeds.statuses import is_sold
from stock_pipeline.resolution.codes import describe_non_ascii_character, is_scientific_notation
from stock_pipeline.schemas.declarations import FLAG, TEXT, get_field_dtype
from stock_pipeline.schemas.fields import FIELDS_BY_NAME, Field, FieldType

type _ValueParser = Callable[[pl.Expr], pl.Expr]

_MAX_WARNING_VALUE_LENGTH = 60
_IDENTIFIER_TYPES = (FieldType.IDENTIFIER, FieldType.VIN, FieldType.CODE)
_CELL, _TEXT, _FAULT, _VALUE = map(pl.col, ("cell", "text", "fault", "value"))

# A plain cell needs only a cast. For some types it is simpler to match the other cells.
_PLAIN_PATTERNS = {
    FieldType.MONEY: r"^[1-9][0-9]{0,9}(?:\.[0-9]{1,2})?$",
    FieldType.INTEGER: r"^[1-9][0-9]{0,14}$",
    FieldType.DISTANCE: r"^[0-9]{1,9}$",
    FieldType.YEAR: r"^(?:19|20)[0-9]{2}$",
    FieldType.URL: r"^https?://[0-9A-Za-z][!#-;=?-\[\]-~]*$",
}
_MARKER_OR_FAULT_PATTERN = rf"^(?:[=#]|Err:|{value_parsers.NULL_MARKERS}$)"
_IRREGULAR_IDENTIFIER_PATTERN = rf"{_MARKER_OR_FAULT_PATTERN}|^[0-9.,]+[eE][+-]?[0-9]+$|[^ -~]"
_IRREGULAR_PATTERNS = {
    FieldType.TEXT: _MARKER_OR_FAULT_PATTERN,
    FieldType.IDENTIFIER: _IRREGULAR_IDENTIFIER_PATTERN,
    FieldType.VIN: f"{_IRREGULAR_IDENTIFIER_PATTERN}|[a-z]",
    FieldType.CODE: (
        f"{_IRREGULAR_IDENTIFIER_PATTERN}|{value_parsers.CODE_PLACEHOLDER_PATTERN}"
        "|[a-z]|^[ -~]{101}"
    ),
    FieldType.REGISTRATION: f"{_MARKER_OR_FAULT_PATTERN}|[^0-9A-Z]",
}
_PARSERS_BY_TYPE: dict[FieldType, _ValueParser] = {
    FieldType.MONEY: value_parsers.parse_amount,
    FieldType.INTEGER: value_parsers.parse_integer,
    FieldType.DISTANCE: value_parsers.parse_distance,
    FieldType.YEAR: value_parsers.parse_year,
    FieldType.FLAG: value_parsers.parse_boolean,
    FieldType.CURRENCY: value_parsers.parse_currency_code,
    FieldType.REGISTRATION: value_parsers.parse_registration,
    FieldType.URL: value_parsers.parse_url,
}
_PARSERS_BY_NAME: dict[str, _ValueParser] = {
    "stock_no": value_parsers.parse_unrounded_identifier,
    "vin": lambda text: value_parsers.parse_unrounded_identifier(text).str.to_uppercase(),
    "agvi": value_parsers.parse_lookup_id,
    "nvic_code": lambda text: text.str.to_uppercase(),
    "doors": value_parsers.parse_count,
    "seats": value_parsers.parse_count,
}
# These only qualify another field, so an unknown value is not reported.
_UNVALIDATED_FIELDS = ("currency", "is_drive_away", "is_miles")


@dataclass(frozen=True)
class ParsedColumn:
    """One column as a source of one field."""

    field: Field
    index: int
    header: str
    # One row per distinct `cell` that is not plain, with its `value`, its `warning` and whatever
    # else it states: the `currency` and `price_type` of an amount, or `is_miles` of a distance.
    results: pl.DataFrame | None

    @property
    def name(self) -> str:
        """Return the name of the column that `build_value` creates."""
        return f"{self.field.name} {self.index}"

    def build_value(self) -> pl.Expr:
        dtype, cell = _get_value_dtype(self.field), get_cell(self.index)
        has_plain_values = self.field.type in _PLAIN_PATTERNS | _IRREGULAR_PATTERNS
        value = cell.cast(dtype, strict=False) if has_plain_values else pl.lit(None, dtype)
        if self.results is not None:
            value = cell.replace_strict(
                self.results["cell"], self.results["value"], default=value, return_dtype=dtype
            )
        return value.alias(self.name)

    def look_up_result(self, name: str) -> pl.Expr | None:
        """Return the result `name` of each row's cell, or None if no cell has one."""
        if self.results is None or not self.results[name].count():
            return None
        results = self.results.select("cell", name).drop_nulls()
        return get_cell(self.index).replace_strict(results["cell"], results[name], default=None)


def get_cell(index: int) -> pl.Expr:
    """Return the text column at `index` of `RawTable.cells`."""
    return pl.col(str(index))


def parse_columns(
    cells: pl.DataFrame, layout: Layout, sold_words: Sequence[str]
) -> list[ParsedColumn]:
    """Parse the mapped columns of `cells`, whose text is trimmed, except lists of URLs."""
    columns = [
        (field, index)
        for field, indexes in layout.indexes_by_field.items()
        if field.type != FieldType.URL_LIST
        for index in indexes
    ]
    distinct_cells = cells.select(
        _select_irregular_cells(field.type, index).alias(f"{field.name} {index}")
        for field, index in columns
    )
    queries = {}
    for (field, index), column in zip(columns, distinct_cells.iter_columns(), strict=True):
        if len(values := column[0]):
            query = values.to_frame("cell").lazy()
            header = layout.header[index] if field.type == FieldType.STATUS else ""
            for stage in _build_stages(field, layout.is_worksheet, header, tuple(sold_words)):
                query = query.with_columns(**stage)
            queries[field, index] = query
    results = dict(zip(queries, pl.collect_all(queries.values()), strict=True))
    return [
        ParsedColumn(field, index, layout.header[index], results.get((field, index)))
        for field, index in columns
    ]


def format_warning(field_name: str, cell: pl.Expr, suffix: pl.Expr) -> pl.Expr:
    """Return the warning for an unreadable `cell`. It is null where `suffix` is null."""
    return pl.format(
        f"{field_name}: cannot read '{{}}'{{}}", cell.str.head(_MAX_WARNING_VALUE_LENGTH), suffix
    )


@lru_cache(maxsize=1024)
def _select_irregular_cells(field_type: FieldType, index: int) -> pl.Expr:
    cell = get_cell(index)
    if pattern := _PLAIN_PATTERNS.get(field_type):
        cell = cell.filter(~cell.str.contains(pattern))
    elif pattern := _IRREGULAR_PATTERNS.get(field_type):
        cell = cell.filter(cell.str.contains(pattern))
    return cell.unique().drop_nulls().implode()


def _get_value_dtype(field: Field) -> pl.DataType:
    if field.type == FieldType.DISTANCE:
        return pl.Float64()  # rounded after the conversion to kilometres
    return FLAG if field.type == FieldType.STATUS else get_field_dtype(field)


@lru_cache(maxsize=256)
def _build_stages(
    field: Field, is_worksheet: bool, status_header: str, sold_words: tuple[str, ...]
) -> list[dict[str, pl.Expr]]:
    """Return the successive groups of columns that derive `ParsedColumn.results` from `cell`."""
    is_identifier = field.type in (*_IDENTIFIER_TYPES, FieldType.REGISTRATION)
    if field.type == FieldType.CODE:
        usable_text = value_parsers.remove_code_placeholder(_TEXT)
    else:
        usable_text = value_parsers.remove_null_marker(_TEXT)
    is_built_in = field.name in FIELDS_BY_NAME
    if field.type == FieldType.STATUS:
        value = is_sold(_TEXT, status_header, sold_words)
    elif field.type == FieldType.CHOICE:
        value = value_parsers.parse_choice(_TEXT, field.choices)
    elif field.type == FieldType.MONEY and is_built_in:
        value = value_parsers.parse_price(_TEXT)
    else:
        parse_value = _PARSERS_BY_NAME.get(field.name) or _PARSERS_BY_TYPE.get(field.type)
        value = parse_value(_TEXT) if parse_value else _TEXT
    results = {"warning": _build_warning(field)}
    if is_built_in and field.type in (FieldType.MONEY, FieldType.INTEGER):
        results["value"] = pl.when(_VALUE > 0).then(_VALUE)  # 0 is a placeholder
    if field.type == FieldType.MONEY:
        results["currency"] = value_parsers.extract_currency(_TEXT)
        results["price_type"] = value_parsers.extract_price_type(_TEXT)
    elif field.type == FieldType.DISTANCE:
        results["is_miles"] = value_parsers.is_miles(_TEXT)
    return [
        {"text": value_parsers.parse_identifier(_CELL) if is_identifier else _CELL},
        {"fault": _describe_fault(field, is_worksheet)},
        {"text": pl.when(_FAULT.is_null()).then(usable_text)},
        {"value": value.cast(_get_value_dtype(field))},
        results,
    ]


def _describe_fault(field: Field, is_worksheet: bool) -> pl.Expr:
    """Return a description if `text` is a spreadsheet error or formula, and otherwise null."""
    if field.type != FieldType.TEXT:  # only prose may start with `=`
        is_formula = _TEXT.str.starts_with("=")
    elif is_worksheet:
        is_formula = value_parsers.has_formula_syntax(_TEXT)
    else:
        is_formula = pl.lit(False)
    is_error = value_parsers.is_spreadsheet_error(_TEXT)
    if is_worksheet:
        is_error |= _TEXT == "#N/A"  # elsewhere it is only a null marker
    return (
        pl.when(is_error).then(pl.lit("a spreadsheet error", TEXT))
        .when(is_formula).then(pl.lit("a formula without a value"))
    )  # fmt: skip


def _build_warning(field: Field) -> pl.Expr:
    causes = [_FAULT]
    if field.type in _IDENTIFIER_TYPES:
        causes.append(
            pl.when(is_scientific_notation(_TEXT)).then(
                pl.lit("a spreadsheet changed the code to a number")
            )
        )
    if field.type == FieldType.VIN:
        causes.append("non-ASCII character " + describe_non_ascii_character(_TEXT))
    suffixes = [" (" + pl.coalesce(causes) + ")"]
    if field.name not in _UNVALIDATED_FIELDS:
        suffixes.append(pl.when(_TEXT.is_not_null(), _VALUE.is_null()).then(pl.lit("")))
    return format_warning(field.name, _CELL, pl.coalesce(suffixes))
