"""The settings of the Redbook reference tables."""

from typing import Annotated, Literal

from stock_pipeline.settings.section import (
    PATH_OR_S3_URL_PATTERN,
    NonEmptyStr,
    PositiveDuration,
    Ratio,
    Section,
    require_pattern,
)

type ReferenceTable = Literal[
    "redbook_vehicles",
    "redbook_legacy_map_int",
    "redbook_vehicle_key_nvic_mappings",
    "redbook_cipher_key_int",
    "VEVehicle",
    "VEMake",
    "VEFamily",
]


class ReferenceSettings(Section):
    url: Annotated[
        str,
        require_pattern(
            rf"snowflake://[^/]+/[^/]+|{PATH_OR_S3_URL_PATTERN}",
            "a directory, s3://bucket/path or snowflake://database/schema",
        ),
    ] = "reference"
    """Sets the location of the Redbook reference tables: a directory or s3://bucket/path with CSV
    or Parquet files, or snowflake://database/schema."""
    tables: dict[ReferenceTable, NonEmptyStr] = {}
    """Maps each reference table to its name in the source, if that differs, such as
    `{ redbook_vehicles = "DIM_VEHICLE" }`."""
    columns: dict[ReferenceTable, dict[NonEmptyStr, NonEmptyStr]] = {}
    """Maps the columns of each reference table to their names in the source, if those differ, such
    as `{ redbook_vehicles = { vehicle_key = "RB_KEY" } }`."""
    valuation_columns: tuple[NonEmptyStr, ...] = ()
    """Lists the valuation columns of Redbook's `VEVehicle` to publish, such as `["TradeMin"]`. The
    others are omitted."""
    poll_minutes: PositiveDuration = 60
    """Sets the interval at which the sensor reloads the reference tables from Snowflake, in
    minutes. The `run` command always reloads them."""
    min_size_share: Ratio = 0.5
    """Sets the minimum row count of a new version of a reference table, as a fraction of the active
    version's. A smaller version is not applied until `stock-pipeline release --reference`
    accepts it."""

    def get_table_name(self, table: str) -> str:
        """Return the name of the reference table `table` in the source."""
        return next((alias for name, alias in self.tables.items() if name == table), table)

    def get_column_names(self, table: str) -> dict[str, str]:
        """Return the source's name for each column of `table` that has a different one."""
        return next((aliases for name, aliases in self.columns.items() if name == table), {})
