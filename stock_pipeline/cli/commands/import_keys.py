"""`import-keys`: load the old system's keys into the response cache."""

from pathlib import Path

from stock_pipeline.autograb.key_export import read_key_export
from stock_pipeline.autograb.key_import import ImportOutcome, import_keys
from stock_pipeline.cli.file_arguments import convert_read_error
from stock_pipeline.cli.output import print_table
from stock_pipeline.errors import InvalidFileError, UsageError
from stock_pipeline.factories import create_lake, open_state_database
from stock_pipeline.feeds.formats.raw_table import ROW_NUMBER_COLUMN
from stock_pipeline.schemas.datasets import PUBLISHED_DATASET
from stock_pipeline.settings.models import Settings
from stock_pipeline.storage.state.invalidations import mark_stale

_EXAMPLE_COUNT = 5
_DESCRIPTIONS = {
    ImportOutcome.IMPORTED: "imported",
    ImportOutcome.ALREADY_CACHED: "already cached: a response or an earlier import is kept",
    ImportOutcome.CONFLICTING: "conflicting, skipped: the VIN or agvi has several keys",
    ImportOutcome.INVALID: "invalid, skipped: malformed, or without a valid key and VIN or agvi",
}


def import_key_file(settings: Settings, path: Path) -> None:
    with convert_read_error(path, "the old system's export"):
        content = path.read_bytes()
    try:
        export = read_key_export(path.name, content, settings)
    except InvalidFileError as error:
        raise UsageError(f"{path} cannot be imported: {error}.") from None
    providers = create_lake(settings).read_provider_datasets(PUBLISHED_DATASET)
    with open_state_database(settings) as state:
        rows = import_keys(state, export)
        # A pending lookup that now has a key must not wait for its retry time.
        if ImportOutcome.IMPORTED in rows["outcome"]:
            for provider in providers:
                mark_stale(state, provider)
    summary = []
    for outcome, description in _DESCRIPTIONS.items():
        row_numbers = rows.filter(outcome=outcome)[ROW_NUMBER_COLUMN]
        examples = ", ".join(map(str, row_numbers.head(_EXAMPLE_COUNT)))
        summary.append((description, len(row_numbers), examples))
    print_table(["outcome", "rows", "first row numbers"], summary)
