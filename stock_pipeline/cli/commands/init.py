"""`init`: create an empty home."""

from pathlib import Path

from stock_pipeline.cli.output import print_line
from stock_pipeline.errors import UsageError
from stock_pipeline.schemas.reference_tables import REDBOOK_TABLES
from stock_pipeline.settings.loader import resolve_home_path
from stock_pipeline.settings.sources import SETTINGS_FILE_NAME
from stock_pipeline.settings.template import render_template


def initialize_home(home_option: Path | None) -> None:
    home = resolve_home_path(home_option)
    if create_home_directory(home):
        print_line(f"Created a home in {home}.")
    else:
        print_line(f"{home} already has a {SETTINGS_FILE_NAME}, which was not changed.")
    print_line("\nNext:\n  1. Put Redbook's tables in reference/, as CSV or Parquet:")
    for table in REDBOOK_TABLES:
        print_line(f"       {table.name}")
    print_line("  2. Put each provider's files in inbox/<provider>/.")
    print_line("  3. Set STOCK_AUTOGRAB__API_KEY, and run `stock-pipeline run`.")


def create_home_directory(home: Path) -> bool:
    """Create whatever `home` lacks, and return whether that included the settings file."""
    try:
        for directory in ("inbox", "reference"):
            (home / directory).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(
            f"{home} cannot be created ({error.strerror}). Pass another --home."
        ) from None
    if (home / SETTINGS_FILE_NAME).exists():
        return False
    (home / SETTINGS_FILE_NAME).write_text(render_template())
    return True
