"""The combination of a table's parsed columns into one value per field, and into `warnings`."""

import re
from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from stock_pipeline.feeds import value_parsers
from stock_pipeline.feeds.column_parsing import ParsedColumn, format_warning, get_cell
from stock_pipeline.feeds.header_words import split_header
from stock_pipeline.feeds.layouts import Layout, get_column_name
from stock_pipeline.feeds.prices import ColumnsByField, add_price_columns
from stock_pipeline.schemas.declarations import INTEGER, TEXT
from stock_pipeline.schemas.fields import CONDITIONS_BY_FLAG, FieldType
from stock_pipeline.settings.feeds import ProviderSettings

_DISTANCE_UNIT = re.compile(r"(?P<miles>\bmi\b|miles?\b)|kms?\b|kilomet")
_MAX_QUOTED_HEADER_LENGTH = 60


def add_fields(
    cells: pl.LazyFrame, layout: Layout, columns: Sequence[ParsedColumn], settings: ProviderSettings
) -> pl.LazyFrame:
    """Add to `cells` a column for each field that `columns` supply, `sold` and `warnings`."""
    columns_by_field = defaultdict[str, list[ParsedColumn]](list)
    warnings_by_index: dict[int, pl.Expr] = {}  # a column of two fields is reported once
    for column in columns:
        columns_by_field[column.field.name].append(column)
        if (warning := column.look_up_result("warning")) is not None:
            if column.field.name == "condition":  # Meta has a grade beside `state_of_vehicle`
                warning = pl.when(pl.col("condition").is_null()).then(warning)
            warnings_by_index.setdefault(column.index, warning)
    warnings = [warnings_by_index[index] for index in sorted(warnings_by_index)]
    rows = cells.with_columns(column.build_value() for column in columns)

    is_price_ambiguous = pl.lit(False)
    for name, tied_indexes in layout.mapping.conflicts.items():
        sources = columns_by_field.get(name, [])
        tied = [column for column in sources if column.index in tied_indexes]
        if len(tied) > 1 and tied[0].field.type != FieldType.STATUS:
            disagrees = pl.col(f"{name} conflict")
            rows = rows.with_columns(
                _find_disagreement(tied, sources[: sources.index(tied[0])]).alias(
                    f"{name} conflict"
                )
            ).with_columns(pl.when(~disagrees).then(pl.col(column.name)) for column in sources)
            headers = " and ".join(repr(c.header[:_MAX_QUOTED_HEADER_LENGTH]) for c in tied)
            warnings.append(pl.when(disagrees).then(pl.lit(f"{name}: {headers} disagree")))
            if name == "price":
                is_price_ambiguous = disagrees

    values = {"sold": pl.lit(False)}
    for field, indexes in layout.indexes_by_field.items():
        names = [column.name for column in columns_by_field.get(field.name, ())]
        if field.type == FieldType.URL_LIST:
            text = join_non_null([get_cell(index) for index in indexes], "\n")
            values[field.name] = value_parsers.parse_url_list(text)
            is_unread = value_parsers.is_unread_url_list(
                pl.when(pl.col(field.name).is_null()).then(text)
            )
            warnings.append(format_warning(field.name, text, pl.when(is_unread).then(pl.lit(""))))
        elif field.type == FieldType.STATUS:
            values[field.name] = pl.any_horizontal(names).fill_null(False)
        else:
            values[get_column_name(field)] = pl.coalesce(names)
    if flags := {name: values[name] for name in CONDITIONS_BY_FLAG if name in values}:
        values["condition"] = pl.coalesce(values.get("condition"), _build_flag_condition(flags))
    rows = add_price_columns(
        rows.with_columns(**values), columns_by_field, settings, is_price_ambiguous
    )
    return rows.with_columns(
        odometer_km=_build_odometer_km(columns_by_field, settings),
        warnings=join_non_null(warnings, "; "),
    )


def join_non_null(parts: Sequence[pl.Expr], separator: str) -> pl.Expr:
    """Join the non-null `parts` with `separator`. The result is null if there are none."""
    if len(parts) < 2:
        return parts[0] if parts else pl.lit(None, TEXT)
    return pl.concat_str(parts, separator=separator, ignore_nulls=True).replace("", None)


def _find_disagreement(tied: Sequence[ParsedColumn], preferred: Sequence[ParsedColumn]) -> pl.Expr:
    """Match the rows in which the `tied` columns differ and no `preferred` column has a value."""
    values = [pl.col(column.name) for column in tied]
    if tied[0].field.type == FieldType.TEXT:
        values = [value.str.to_lowercase() for value in values]
    differs = pl.any_horizontal(value != pl.coalesce(values) for value in values).fill_null(False)
    return pl.all_horizontal(differs, *(pl.col(column.name).is_null() for column in preferred))


def _build_flag_condition(flags: dict[str, pl.Expr]) -> pl.Expr:
    """Return the condition of the first true flag, or else the opposite of the only false one."""
    is_new, is_used = (flags.get(name, pl.lit(None, pl.Boolean)) for name in ("is_new", "is_used"))
    return pl.coalesce(
        *(pl.when(flag).then(pl.lit(CONDITIONS_BY_FLAG[name])) for name, flag in flags.items()),
        pl.when(~is_new, is_used.is_null()).then(pl.lit("used")),
        pl.when(~is_used, is_new.is_null()).then(pl.lit("new")),
    )


def _build_odometer_km(columns: ColumnsByField, settings: ProviderSettings) -> pl.Expr:
    """Build `odometer_km`, with the unit from the value, header, unit columns or settings."""
    row_units = [value_parsers.is_miles(pl.col(c.name)) for c in columns.get("odometer_unit", ())]
    row_units += [pl.col(column.name) for column in columns.get("is_miles", ())]
    readings = []
    for column in columns.get("odometer_km", ()):
        if header_unit := _DISTANCE_UNIT.search(" ".join(split_header(column.header))):
            units = [pl.lit(bool(header_unit["miles"]))]
        else:
            units = [*row_units, pl.lit(settings.odometer_unit != "km")]
        if (value_unit := column.look_up_result("is_miles")) is not None:
            units.insert(0, value_unit)
        factor = pl.when(pl.coalesce(units)).then(value_parsers.KM_PER_MILE).otherwise(1.0)
        readings.append((pl.col(column.name) * factor).round(mode="half_away_from_zero"))
    return pl.coalesce(*readings, None).cast(INTEGER)
