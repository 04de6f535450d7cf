"""Validation that needs several settings, the file system or the table declarations."""

import re

from stock_pipeline.schemas.fields import FIELDS
from stock_pipeline.settings.errors import InvalidSettingError
from stock_pipeline.settings.models import Settings
from stock_pipeline.settings.sources import SETTINGS_FILE_NAME, get_source

_FIELD_NAME_PATTERN = re.compile(r"[a-z][a-z0-9_]{0,62}")


def validate_consistency(settings: Settings) -> None:
    """Raise InvalidSettingError for the first requirement that `settings` does not meet."""
    _validate_snowflake_settings(settings)
    _validate_queue_url(settings)
    _validate_mock_mappings(settings)
    _validate_custom_field_names(settings)
    _validate_mapped_field_names(settings)


def _validate_snowflake_settings(settings: Settings) -> None:
    """Require complete connection settings if `settings` reads from or publishes to Snowflake."""
    snowflake, warehouse = settings.snowflake, settings.warehouse
    required = {"snowflake.account": snowflake.account, "snowflake.user": snowflake.user}
    if warehouse.kind == "snowflake":
        required |= {
            "warehouse.database": warehouse.database,
            "warehouse.schema": warehouse.schema_name,
        }
    elif not settings.reference.url.startswith("snowflake://"):
        return
    if missing_names := [name for name, value in required.items() if not value]:
        raise InvalidSettingError(
            f"Required Snowflake settings are missing: {', '.join(missing_names)}. "
            f"Set them in {SETTINGS_FILE_NAME} or in the environment.",
            missing_names,
        )
    credentials = {
        "snowflake.private_key": snowflake.private_key,
        "snowflake.private_key_path": snowflake.private_key_path,
        "snowflake.password": snowflake.password,
    }
    if (credential_count := sum(map(bool, credentials.values()))) != 1:
        raise InvalidSettingError(
            f"Snowflake requires one credential, but {credential_count} are set. "
            f"Set exactly one of {', '.join(credentials)}.",
            credentials,
        )


def _validate_queue_url(settings: Settings) -> None:
    if settings.inbox.queue_url and not settings.inbox.url.startswith("s3://"):
        raise InvalidSettingError(
            f"Setting inbox.queue_url requires an S3 inbox, but inbox.url={settings.inbox.url!r}. "
            "Set inbox.url to s3://bucket/path, or remove inbox.queue_url.",
            ["inbox.queue_url", "inbox.url"],
        )


def _validate_mock_mappings(settings: Settings) -> None:
    mock_mappings = settings.decrypt.mock_mappings
    if mock_mappings and not (path := settings.resolve_path(mock_mappings)).is_file():
        raise InvalidSettingError(
            f"Setting decrypt.mock_mappings refers to {path}, which is not a file. "
            "Correct the path, or remove the setting to decrypt with the real cipher keys.",
            ["decrypt.mock_mappings"],
        )


def _validate_custom_field_names(settings: Settings) -> None:
    for name in settings.fields:
        if not _FIELD_NAME_PATTERN.fullmatch(name):
            raise _create_name_error(
                ["fields", name],
                "the name should be up to 63 lower-case letters, digits and underscores, "
                "and start with a letter",
            )
        if _is_reserved(name):
            raise _create_name_error(
                ["fields", name], "the name is reserved for a built-in or catalogue column"
            )


def _validate_mapped_field_names(settings: Settings) -> None:
    valid_names = [*(field.name for field in FIELDS), *settings.fields]
    for provider, provider_settings in settings.providers.items():
        for name in provider_settings.columns:
            if name not in valid_names:
                raise _create_name_error(
                    ["providers", provider, "columns", name],
                    f"the field should be in [fields], or be one of {', '.join(valid_names)}",
                )


def _create_name_error(key_path: list[str], constraint: str) -> InvalidSettingError:
    name, source = ".".join(key_path), get_source(key_path)
    return InvalidSettingError(
        f"Setting {name} is invalid: {constraint}. Correct it in {source}.", [name], [source]
    )


def _is_reserved(name: str) -> bool:
    # these import Polars, which is slow
    from stock_pipeline.schemas import views
    from stock_pipeline.schemas.additional_columns import CATALOGUE_PREFIX
    from stock_pipeline.schemas.intermediate_tables import STOCK_LISTINGS
    from stock_pipeline.schemas.published_tables import DECLARED_NAMES

    return (
        name in DECLARED_NAMES
        or name.startswith(CATALOGUE_PREFIX)
        or any(name in table.names for table in (STOCK_LISTINGS, views.STOCK_HISTORY))
        or any(name == field.name for field in FIELDS)
    )
