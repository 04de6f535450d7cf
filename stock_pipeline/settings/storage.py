"""The settings of the lake, the state database and the warehouse."""

from datetime import date
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, SecretStr

from stock_pipeline.settings.section import PathOrUrl, PositiveDuration, Section, require_pattern


class LakeSettings(Section):
    url: PathOrUrl = ".stock/lake"
    """Sets the location of the lake: a directory or s3://bucket/path. It stores the raw file
    archive, the assets' data and the published tables."""
    grace_minutes: PositiveDuration = 10
    """Sets the retention period of replaced lake files before garbage collection, in minutes. It
    lets running queries finish reading them."""


class StateSettings(Section):
    url: Annotated[
        SecretStr,
        require_pattern(r"(postgres(ql)?://.+)?", "postgresql://user:password@host/database"),
    ] = SecretStr("")
    """Sets the connection URL of the state database, as postgresql://user:password@host/database.
    It stores the file registry, the response cache and the locks. When it is empty, SQLite is
    used."""
    keep_runs_days: PositiveDuration = 30
    """Sets the retention period of Dagster's run history, in days. Older runs are deleted."""


class WarehouseSettings(Section):
    model_config = ConfigDict(serialize_by_alias=True)

    kind: Literal["duckdb", "snowflake"] = "duckdb"
    """Sets the warehouse to publish to: "duckdb" queries the lake's Parquet files, and "snowflake"
    also loads the tables into Snowflake."""
    database: str = ""
    """Sets the Snowflake database that the tables are published to."""
    schema_name: str = Field(default="", alias="schema")
    """Sets the Snowflake schema that the tables are published to. It must already exist."""
    min_sync_interval_seconds: Annotated[float, Field(ge=0, le=86_400)] = 0
    """Sets the minimum time between syncs to Snowflake, in seconds. Commits in between are batched,
    so that the virtual warehouse can suspend."""


class SnowflakeSettings(Section):
    account: str = ""
    """Sets the Snowflake account identifier, such as "myorg-myaccount"."""
    user: str = ""
    """Sets the login name of the Snowflake user."""
    private_key: SecretStr = SecretStr("")
    """Sets the private key for Snowflake key-pair authentication, as a PEM file's text or its
    base64 encoding. Set exactly one of `private_key`, `private_key_path` and `password`."""
    private_key_path: str = ""
    """Sets the path of a PEM file that contains the Snowflake user's private key."""
    private_key_password: SecretStr = SecretStr("")
    """Sets the passphrase of the Snowflake private key, if the key is encrypted."""
    password: SecretStr = SecretStr("")
    """Sets the password of the Snowflake user, for password authentication."""
    role: str = ""
    """Sets the Snowflake role to use. When it is empty, the user's default role applies."""
    warehouse: str = ""
    """Sets the Snowflake virtual warehouse to use. When it is empty, the user's default warehouse
    applies."""
    options: dict[str, str | int | bool] = Field(default={}, repr=False)  # may hold a token
    """Passes additional connection parameters to the Snowflake connector, such as `host` and
    `port`."""


class HistorySettings(Section):
    first_day: date = date(2026, 1, 1)
    """Sets the date of the first partition of `stock_daily`, and so the earliest day of a backfill.
    It is read when Dagster loads the definitions."""
