"""Generate settings.md, tables.md and the table in fields.md. A test fails if one is outdated."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from stock_pipeline.schemas.declarations import Table
from stock_pipeline.schemas.fields import FIELDS
from stock_pipeline.schemas.published_tables import PUBLISHED_TABLES
from stock_pipeline.schemas.reference_tables import REFERENCE_TABLES
from stock_pipeline.schemas.views import VIEW_TABLES
from stock_pipeline.settings.feeds import CustomFieldSettings, ProviderSettings
from stock_pipeline.settings.models import Settings
from stock_pipeline.settings.section import Section
from stock_pipeline.settings.template import describe_settings

_GENERATED_NOTICE = "<!-- Generated from the code by `make docs`. Do not edit. -->\n"
_FIELDS_PAGE = Path(__file__).with_name("fields.md")
_FIELDS_START, _FIELDS_END = "<!-- fields:start -->", "<!-- fields:end -->"
_SETTINGS_PREAMBLE = """# Settings

Configure the pipeline in `stock.toml`, an optional file in the home directory, or with environment
variables. The variable `STOCK_<SECTION>__<NAME>` overrides `name` under `[section]`. In a variable,
write a list or a table as JSON. Paths are relative to the home directory. An unknown or invalid
setting is an error that names the setting and its source.

Every run and every sensor tick reloads the settings. A change that can affect a provider's results
marks the provider as stale. Its next run reuses the cached Autograb responses.
"""
_TABLES_PREAMBLE = """# Tables

Table and column names are the same in DuckDB and in Snowflake, where they are upper case. A
provider's commit is atomic across all tables, and readers are never blocked. Timestamps are in UTC.
[Consuming the tables](consumers.md) has example queries.

| type | DuckDB | Snowflake |
|---|---|---|
| text | VARCHAR | VARCHAR |
| integer | BIGINT | NUMBER(38, 0) |
| decimal | DECIMAL(12, 2) | NUMBER(12, 2) |
| boolean | BOOLEAN | BOOLEAN |
| date | DATE | DATE |
| timestamp | TIMESTAMPTZ | TIMESTAMP_TZ |
"""
# Polars data type -> type name in tables.md.
_TYPE_NAMES = {
    "String": "text",
    "Int64": "integer",
    "Decimal": "decimal",
    "Boolean": "boolean",
    "Date": "date",
    "Datetime": "timestamp",
}


def render_pages() -> dict[Path, str]:
    """Return the Markdown of each generated page, by its path."""
    page_lines = {"settings.md": _render_settings_page(), "tables.md": _render_tables_page()}
    pages = {
        Path(__file__).with_name(file_name): "\n".join([_GENERATED_NOTICE, *lines])
        for file_name, lines in page_lines.items()
    }
    return pages | {_FIELDS_PAGE: _render_fields_page()}


def _render_fields_page() -> str:
    """Return fields.md with a new table between its two markers, and the rest unchanged."""
    before, _, rest = _FIELDS_PAGE.read_text().partition(_FIELDS_START)
    lines = [_FIELDS_START, "", "| field | value | headers |", "|---|---|---|"]
    for field in FIELDS:
        headers = ", ".join(f"`{header}`" for header in field.headers) or "Inferred only"
        lines.append(f"| `{field.name}` | {field.description} | {headers} |")
    return before + "\n".join([*lines, "", rest[rest.index(_FIELDS_END) :]])


def _render_settings_page() -> Iterator[str]:
    settings = Settings()
    yield _SETTINGS_PREAMBLE
    yield from _render_section("Top level", settings)
    for name, section in settings:
        if isinstance(section, Section):
            yield from _render_section(f"`[{name}]`", section)
    yield from _render_section("`[fields.<name>]`", CustomFieldSettings())
    yield from _render_section("`[providers.<name>]`", ProviderSettings())


def _render_tables_page() -> Iterator[str]:
    yield _TABLES_PREAMBLE
    yield "## Published\n"
    yield from _render_tables([*PUBLISHED_TABLES, *VIEW_TABLES])
    yield "## Supplied\n"
    yield from _render_tables(REFERENCE_TABLES)


def _render_section(title: str, section: Section) -> Iterator[str]:
    yield f"## {title}\n\n| setting | default | description |\n|---|---|---|"
    for name, default, description in describe_settings(section):
        yield f"| `{name}` | `{default}` | {description} |"
    yield ""


def _render_tables(tables: Iterable[Table]) -> Iterator[str]:
    for table in tables:
        yield f"### `{table.name}`\n\n{table.description}\n"
        yield "| column | type | description |\n|---|---|---|"
        for name, dtype, description in table.columns:
            yield f"| `{name}` | {_TYPE_NAMES[type(dtype).__name__]} | {description} |"
        yield ""


if __name__ == "__main__":
    for path, markdown in render_pages().items():
        path.write_text(markdown)
