"""Load the settings from stock.toml and from environment variables, which take precedence."""

import os
import tomllib
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, override

from pydantic import ValidationError
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
    TomlConfigSettingsSource,
)

from stock_pipeline.ids import normalize_id
from stock_pipeline.settings.consistency import validate_consistency
from stock_pipeline.settings.error_messages import convert_validation_error
from stock_pipeline.settings.errors import InvalidSettingError, UnreadableSettingsError
from stock_pipeline.settings.models import Settings
from stock_pipeline.settings.sources import ENV_DELIMITER, ENV_PREFIX, SETTINGS_FILE_NAME

_SECTION_NAMES = frozenset(Settings.model_fields) - {"home", "timezone"}


def resolve_home_path(home: Path | None = None) -> Path:
    """Return `home` as an absolute path. It defaults to STOCK_HOME, then the working directory."""
    return (home or Path(os.environ.get("STOCK_HOME") or ".")).expanduser().resolve()


def load_settings(home: Path | None = None) -> Settings:
    """Load and validate the settings of the home directory `home`.

    Raises `UnreadableSettingsError` if the directory or its stock.toml cannot be read, and
    `InvalidSettingError` if a setting is unknown, invalid or missing.
    """
    home = resolve_home_path(home)
    if not home.is_dir():
        raise UnreadableSettingsError(
            f"The home path {home} is not a directory. Create it with `stock-pipeline init`.", home
        )
    if (path := home / SETTINGS_FILE_NAME).is_dir():  # the TOML source would skip it silently
        raise UnreadableSettingsError(f"{path} is a directory. Replace it with a TOML file.", path)
    _validate_variable_names()
    try:
        settings = Settings.model_validate(dict(_MergedSettings(home=home)))
    except ValidationError as error:
        raise convert_validation_error(error) from None
    except SettingsError as error:
        raise InvalidSettingError(
            f"A {ENV_PREFIX} environment variable cannot be parsed: {error}. "
            'Write lists and tables as JSON, such as ["6ZZ", "7ZZ"].'
        ) from None
    validate_consistency(settings)
    return settings


class _SettingsFileSource(TomlConfigSettingsSource):
    """Read stock.toml, which may start with a UTF-8 byte order mark."""

    @override
    def _read_file(self, file_path: Path | Traversable) -> dict[str, Any]:
        try:
            values = tomllib.loads(file_path.read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise UnreadableSettingsError(
                f"{file_path} cannot be read: {error}. It must be valid TOML, encoded as UTF-8.",
                Path(str(file_path)),
            ) from None
        if "home" in values:
            raise InvalidSettingError(
                f"Setting home is not allowed in {file_path}. Use --home or STOCK_HOME instead.",
                ["home"],
                [SETTINGS_FILE_NAME],
            )
        # The environment source lower-cases provider names, and the two sources must merge.
        if isinstance(providers := values.get("providers"), dict):
            values["providers"] = {normalize_id(name): value for name, value in providers.items()}
        return values

    @override
    def __call__(self) -> dict[str, Any]:
        # The base class matches section names in any case, and so would silently drop one of
        # [autograb] and [Autograb]. Unmodified, the second fails validation as an unknown name.
        return self.toml_data


class _MergedSettings(Settings, BaseSettings):
    """Merge the environment over stock.toml. `Settings` itself reads neither."""

    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX, env_nested_delimiter=ENV_DELIMITER, validate_default=False
    )

    @classmethod
    @override
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """Return `init_settings`, `env_settings` and stock.toml, in order of precedence."""
        assert isinstance(init_settings, InitSettingsSource)
        assert isinstance(env_settings, EnvSettingsSource)
        # The source scans every variable once per section, which dominates the load time.
        env_settings.env_vars = {
            name: value
            for name, value in env_settings.env_vars.items()
            if name.upper().startswith(ENV_PREFIX)
        }
        path = init_settings.init_kwargs["home"] / SETTINGS_FILE_NAME
        return init_settings, env_settings, _SettingsFileSource(settings_cls, path)


def _validate_variable_names() -> None:
    """Reject an environment variable that resembles a setting but names no section."""
    for variable in os.environ:
        if not variable.startswith(ENV_PREFIX):
            continue
        name = variable.removeprefix(ENV_PREFIX).lower()
        section_name, delimiter, _ = name.partition(ENV_DELIMITER)
        # Other programs may use the same prefix, so an unrelated variable is not an error.
        resembles_setting = delimiter or name.partition("_")[0] in _SECTION_NAMES
        if resembles_setting and section_name not in _SECTION_NAMES:
            raise InvalidSettingError(
                f"Environment variable {variable} does not name a setting. Use the form "
                f"{ENV_PREFIX}<SECTION>__<NAME>, with two underscores. "
                f"The sections are {', '.join(sorted(_SECTION_NAMES))}.",
                [name.replace(ENV_DELIMITER, ".")],
                [variable],
            )
