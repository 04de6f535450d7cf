"""Render the commented stock.toml of a new home directory from the settings models."""

import json
import textwrap
from collections.abc import Iterator

from stock_pipeline.settings.feeds import CustomFieldSettings, ProviderSettings
from stock_pipeline.settings.models import Settings
from stock_pipeline.settings.section import Section

_PREAMBLE = """\
# Every setting is optional, and is shown with its default. Paths are relative to this directory.
# The environment variable STOCK_<SECTION>__<NAME> overrides `name` under [section].
"""
_LINE_WIDTH = 100


def render_template() -> str:
    """Return a stock.toml in which every setting is described and commented out."""
    settings = Settings()
    lines = [_PREAMBLE, *_render_section(settings)]
    for name, section in settings:
        if isinstance(section, Section):
            lines += ["", f"[{name}]", *_render_section(section)]
    lines += ["", "## Add a section for each custom column of the published tables."]
    lines += ["# [fields.warranty]", *_render_section(CustomFieldSettings(headers=("Warranty",)))]
    lines += ["", "## Add a section for each provider that needs one, named after its directory."]
    lines += ["# [providers.easycars]", *_render_section(ProviderSettings())]
    return "\n".join(lines) + "\n"


def describe_settings(section: Section) -> Iterator[tuple[str, str, str]]:
    """Yield the name, TOML value and one-line description of each setting in `section`."""
    values = section.model_dump(mode="json")
    for field_name, field in type(section).model_fields.items():
        if field.description:
            name = field.alias or field_name
            value = json.dumps(values[name], separators=(", ", " = "))
            yield name, value, " ".join(field.description.split())


def _render_section(section: Section) -> Iterator[str]:
    for name, default, description in describe_settings(section):
        yield from textwrap.wrap(
            description,
            _LINE_WIDTH,
            initial_indent="## ",
            subsequent_indent="## ",
            break_on_hyphens=False,
        )
        yield f"# {name} = {default}"
