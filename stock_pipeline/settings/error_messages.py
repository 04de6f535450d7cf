"""Pydantic's validation errors, as messages that name each setting and show no secret."""

import difflib
from typing import get_args

from pydantic import SecretStr, ValidationError
from pydantic_core import ErrorDetails

from stock_pipeline.settings.errors import InvalidSettingError
from stock_pipeline.settings.feeds import CustomFieldSettings, ProviderSettings
from stock_pipeline.settings.models import Settings
from stock_pipeline.settings.section import Section
from stock_pipeline.settings.sources import get_source


def convert_validation_error(error: ValidationError) -> InvalidSettingError:
    """Return one error that names each setting in `error`, with its source and its fix."""
    messages, setting_names, sources = [], [], []
    for details in error.errors():
        # Pydantic's location also holds list indexes, and "[key]" for an invalid dictionary key.
        key_path = [key for key in details["loc"] if isinstance(key, str) and key != "[key]"]
        source = get_source(key_path)
        if details["type"] == "extra_forbidden":
            messages.append(_describe_unknown_setting(key_path, source))
        else:
            messages.append(_describe_invalid_setting(key_path, source, details))
        setting_names.append(".".join(key_path))
        sources.append(source)
    return InvalidSettingError(" ".join(messages), setting_names, sources)


def _describe_unknown_setting(key_path: list[str], source: str) -> str:
    """Return a message that suggests the valid name closest to the last key of `key_path`."""
    fields = _get_section_model(key_path).model_fields
    valid_names = [field.alias or name for name, field in fields.items() if name != "home"]
    if matches := difflib.get_close_matches(key_path[-1], valid_names, n=1):
        suggestion = f"Did you mean {matches[0]}?"
    else:
        suggestion = f"The valid names are {', '.join(valid_names)}."
    return f"Setting {'.'.join(key_path)} in {source} is unknown. {suggestion}"


def _describe_invalid_setting(key_path: list[str], source: str, details: ErrorDetails) -> str:
    """Return a message with the constraint in `details`, and the value unless it may be secret."""
    constraint = (
        details["msg"]
        .removeprefix("Value error, ")
        .replace("Input should", "the value should")
        .replace("a valid tuple", 'a list, such as ["a", "b"]')
    )
    setting, value = ".".join(key_path), details["input"]
    is_whole_value = list(details["loc"]) == key_path  # not a list item or a dictionary key
    if is_whole_value and _can_show_value(key_path, value):
        setting += f"={value!r}"
    return f"Setting {setting} is invalid: {constraint}. Correct it in {source}."


def _can_show_value(key_path: list[str], value: object) -> bool:
    """Return whether `value`, given for the setting at `key_path`, cannot contain a secret."""
    # A table or a list can hold a secret, and a URL can embed credentials.
    if not isinstance(value, str | int | float) or "://" in str(value):
        return False
    field = _get_section_model(key_path).model_fields.get(key_path[-1])
    # Only a single setting has a description: a section has none.
    if field is None or field.description is None:
        return False
    return field.repr and SecretStr not in (field.annotation, *get_args(field.annotation))


def _get_section_model(key_path: list[str]) -> type[Section]:
    """Return the model of the section that contains the setting at `key_path`."""
    if len(key_path) <= 1:
        return Settings
    if key_path[0] == "providers":
        return ProviderSettings
    if key_path[0] == "fields":
        return CustomFieldSettings
    section_model: type[Section] = type(Settings.model_fields[key_path[0]].default)
    return section_model
