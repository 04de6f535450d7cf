"""Building the catalogue from Redbook's own tables: VEVehicle, VEMake and VEFamily."""

import re
from collections.abc import Mapping, Sequence

import polars as pl

from stock_pipeline.errors import InvalidFileError
from stock_pipeline.feeds.headers import normalize_header
from stock_pipeline.feeds.value_parsers import parse_year, remove_null_marker
from stock_pipeline.reference.parsers import TableFile, read_table
from stock_pipeline.resolution.codes import normalize_code
from stock_pipeline.schemas.reference_tables import VEHICLES

_REQUIRED_COLUMNS = {
    "VEVehicle": ("vehicle_key", "make_code", "family_code", "year_group"),
    "VEMake": ("make_code", "description"),
    "VEFamily": ("make_code", "family_code", "description"),
}
DELIVERY_TABLE_NAMES = tuple(_REQUIRED_COLUMNS)
_FAMILY_KEY = ("make_code", "family_code")  # a family code is unique only within its make
_VEHICLE_TYPE_HEADER = "vehicletypecode"  # VEFamily has one row per family and vehicle type
_VALUATION_HEADER = re.compile(r"trade|private|(avg|good)(wholesale|retail)")


def build_catalogue(
    files: Mapping[str, TableFile], valuation_columns: Sequence[str]
) -> pl.DataFrame:
    """Join `files`, which has each of DELIVERY_TABLE_NAMES, into the rows of VEHICLES.

    Of the valuation columns, only `valuation_columns` are retained. A make or model is null if its
    code has no description, or several.
    """
    valuations = list(map(normalize_header, valuation_columns))
    vehicles = _read_component(files, "VEVehicle", valuations)
    makes, families = (_read_component(files, name) for name in ("VEMake", "VEFamily"))
    family_keys: list[Sequence[str]] = [_FAMILY_KEY]
    for name in families.columns:
        if normalize_header(name) == _VEHICLE_TYPE_HEADER and name in vehicles:
            family_keys.insert(0, (*_FAMILY_KEY, name))
    additional_columns = [
        name
        for name in vehicles.columns
        if name not in {*VEHICLES.names, "year_group"}
        and (name in valuations or not _VALUATION_HEADER.match(normalize_header(name)))
    ]
    return (
        vehicles.select(
            remove_null_marker(pl.col("vehicle_key")),
            _find_descriptions(vehicles, makes, ["make_code"]).alias("make"),
            pl.coalesce(_find_descriptions(vehicles, families, keys) for keys in family_keys).alias(
                "model"
            ),
            parse_year(pl.col("year_group")).alias("year"),
            *additional_columns,
        )
        .drop_nulls("vehicle_key")
        .unique(maintain_order=True)
    )


def find_undescribed_keys(vehicles: pl.DataFrame) -> list[str]:
    """Return the keys of `vehicles` that `build_catalogue` left without a make or a model."""
    if not set(_FAMILY_KEY) <= set(vehicles.columns):
        return []
    lacks_description = pl.col("make").is_null() | pl.col("model").is_null()
    return vehicles.filter(lacks_description)["vehicle_key"].to_list()


def _read_component(
    files: Mapping[str, TableFile], name: str, additional_columns: Sequence[str] = ()
) -> pl.DataFrame:
    try:
        rows = read_table(files[name], [*_REQUIRED_COLUMNS[name], *additional_columns])
    except InvalidFileError as error:
        raise InvalidFileError(f"in {files[name].name}, {error}") from None
    if rows.is_empty():
        raise InvalidFileError(f"{files[name].name} has no rows")
    return rows


def _find_descriptions(
    vehicles: pl.DataFrame, descriptions: pl.DataFrame, keys: Sequence[str]
) -> pl.Series:
    """Return, for each row of `vehicles`, the only `description` that its `keys` have."""
    codes = [normalize_code(pl.col(name)) for name in keys]
    unambiguous = (
        descriptions.select(*codes, remove_null_marker(pl.col("description")))
        .drop_nulls()
        .unique()
        .unique(keys, keep="none")
    )
    matches = vehicles.select(codes).join(unambiguous, on=keys, how="left", maintain_order="left")
    return matches["description"]
