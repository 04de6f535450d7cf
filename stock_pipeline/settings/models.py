"""`Settings`: the root of stock.toml, with one attribute per section."""

import hashlib
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from pydantic import Field

from stock_pipeline.ids import normalize_id
from stock_pipeline.schemas import fields as schema_fields
from stock_pipeline.settings.feeds import (
    CustomFieldSettings,
    FeedSettings,
    InboxSettings,
    ProviderSettings,
)
from stock_pipeline.settings.operations import AlertSettings, CheckSettings, LimitSettings
from stock_pipeline.settings.reference import ReferenceSettings
from stock_pipeline.settings.resolution import AutograbSettings, DecryptSettings, ResolveSettings
from stock_pipeline.settings.section import Section
from stock_pipeline.settings.storage import (
    HistorySettings,
    LakeSettings,
    SnowflakeSettings,
    StateSettings,
    WarehouseSettings,
)


class Settings(Section):
    home: Path = Field(default=Path(), exclude=True)
    timezone: ZoneInfo = ZoneInfo("Australia/Sydney")
    """Sets the IANA time zone of the `day` columns, of the daily request budget and of filename
    timestamps."""
    inbox: InboxSettings = InboxSettings()
    reference: ReferenceSettings = ReferenceSettings()
    lake: LakeSettings = LakeSettings()
    state: StateSettings = StateSettings()
    warehouse: WarehouseSettings = WarehouseSettings()
    snowflake: SnowflakeSettings = SnowflakeSettings()
    alerts: AlertSettings = AlertSettings()
    feeds: FeedSettings = FeedSettings()
    autograb: AutograbSettings = AutograbSettings()
    decrypt: DecryptSettings = DecryptSettings()
    resolve: ResolveSettings = ResolveSettings()
    history: HistorySettings = HistorySettings()
    checks: CheckSettings = CheckSettings()
    limits: LimitSettings = LimitSettings()
    fields: dict[str, CustomFieldSettings] = {}
    providers: dict[str, ProviderSettings] = {}

    @property
    def custom_fields(self) -> tuple[schema_fields.Field, ...]:
        """Return the fields that the `[fields.<name>]` sections declare."""
        return tuple(
            schema_fields.Field(
                name, schema_fields.FieldType(field.type), "", field.headers or (name,)
            )
            for name, field in self.fields.items()
        )

    @property
    def data_directory(self) -> Path:
        """Return the directory for the pipeline's internal files."""
        return self.home / ".stock"

    @property
    def overrides_directory(self) -> str:
        """Return the path or URL of the directory that contains the overrides file."""
        return self.resolve_url(self.resolve.overrides).rpartition("/")[0] or "/"

    @property
    def warehouse_name(self) -> str:
        """Return an identifier of the warehouse that the tables are published to."""
        if self.warehouse.kind == "duckdb":
            return "duckdb"
        return f"{self.snowflake.account}/{self.warehouse.database}/{self.warehouse.schema_name}"

    def get_today(self) -> date:
        return datetime.now(self.timezone).date()

    def get_day_end(self, day: date) -> datetime:
        """Return the first instant after `day` in `timezone`, in UTC."""
        return datetime.combine(day + timedelta(days=1), time(), self.timezone).astimezone(UTC)

    def format_time(self, timestamp: datetime) -> str:
        return f"{timestamp.astimezone(self.timezone):%Y-%m-%d %H:%M %Z}"

    def resolve_path(self, path: str) -> Path:
        """Expand `~` in `path`, and resolve it against the home directory if it is relative."""
        return self.home / Path(path).expanduser()

    def resolve_url(self, path_or_url: str) -> str:
        """Return `path_or_url` unchanged if it is a URL, or else as an absolute path."""
        return path_or_url if "://" in path_or_url else str(self.resolve_path(path_or_url))

    def get_provider(self, name: str) -> ProviderSettings:
        """Return the settings of the provider `name`, or the defaults if it has none.

        The match is case-insensitive, because environment variable names are upper case.
        """
        return self.providers.get(normalize_id(name)) or ProviderSettings()

    def get_late_hours(self, provider: str) -> float:
        """Return the age in hours at which a feed of `provider` is late."""
        return self.get_provider(provider).late_hours or self.feeds.late_hours

    def compute_fingerprint(self, provider: str) -> str:
        """Return a hash of the settings that can change the results of `provider`.

        Secrets are masked, except that a new Autograb API key must end the backoff of lookups.
        """
        shared_json = self.model_dump_json(
            include={"timezone", "feeds", "fields", "autograb", "decrypt", "resolve", "checks"}
        )
        provider_json = self.get_provider(provider).model_dump_json()
        digest = hashlib.sha256((shared_json + self.warehouse_name + provider_json).encode())
        digest.update(self.autograb.compute_request_digest().encode())
        if self.decrypt.mock_mappings:
            digest.update(self.resolve_path(self.decrypt.mock_mappings).read_bytes())
        return digest.hexdigest()[:16]
