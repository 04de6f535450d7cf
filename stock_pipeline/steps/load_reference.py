"""The reference assets. If a source is invalid, the previous version stays active."""

import uuid
from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from stock_pipeline.checks.results import format_truncated_list
from stock_pipeline.errors import InvalidFileError, PipelineError, UnreadableFileError
from stock_pipeline.reference import parsers
from stock_pipeline.reference.delivery import DELIVERY_TABLE_NAMES, find_undescribed_keys
from stock_pipeline.reference.protocol import SourceTable
from stock_pipeline.reference.sources import ParsedTable, ReferenceSources, describe_source_error
from stock_pipeline.reference.truncation import is_truncated_copy
from stock_pipeline.schemas.datasets import REFERENCE_DATASETS, ReferenceMetadata
from stock_pipeline.schemas.declarations import Table
from stock_pipeline.schemas.reference_tables import CIPHER_KEYS, OVERRIDES
from stock_pipeline.storage.lake.dataset import Dataset, Part
from stock_pipeline.storage.lake.lake import Lake
from stock_pipeline.storage.state.database import StateDatabase
from stock_pipeline.storage.state.encrypted_secrets import decrypt_secret, encrypt_secret

# The bytes of the last valid CSV file. For the cipher keys, it is the key that decrypts them.
_SOURCE_PART = "source"
_BYTE_CODEC = "latin-1"  # stores any bytes as text, one character per byte
_ACCEPT_HINT = "To accept it, run `stock-pipeline release --reference` or the job accept_reference"


def load_reference_table(
    table: Table,
    sources: ReferenceSources,
    lake: Lake,
    state: StateDatabase,
    *,
    accept_shrunken: bool,
) -> Dataset[ReferenceMetadata]:
    """Return `table` from its source or, with `metadata.error` set, its previous version.

    `accept_shrunken` disables the check against `reference.min_size_share`.
    """
    previous = lake.read_intact_dataset(REFERENCE_DATASETS[table])
    source = sources.find_tables()[table]
    if source.is_being_written:
        if previous:
            return previous  # its source version is unchanged, so the next run reads the file
        name = next((t.name for t in source.components if t.is_being_written), source.name)
        raise PipelineError(
            f"{name} in {source.url} is still open for writing. Run again once it is closed."
        )
    secret_key = previous.metadata.secret_key if previous else None
    metadata = ReferenceMetadata(source_version=source.version, secret_key=secret_key)
    try:
        rows, secret, contents = read_valid_table(
            table, source, sources, previous, state, accept_shrunken=accept_shrunken
        )
    except (InvalidFileError, UnreadableFileError) as error:
        message = describe_source_error(source, error)
        metadata = metadata.model_copy(update={"error": message})
        if previous:
            return replace(previous, metadata=metadata)
        if table is OVERRIDES:
            return Dataset({"rows": table.create_empty_frame()}, metadata, {table.name: "none"})
        raise PipelineError(f"{message} Put a valid copy of Redbook's table there.") from None

    parts = _store_contents(contents, previous, state)
    if previous and previous.rows.equals(rows) and read_secret(previous, state) == secret:
        return Dataset({"rows": previous.parts["rows"], **parts}, metadata, previous.input_versions)
    if secret:
        metadata = metadata.model_copy(update={"secret_key": encrypt_secret(state, secret)})
    return Dataset({"rows": rows, **parts}, metadata, {table.name: uuid.uuid7().hex})


def read_valid_table(
    table: Table,
    source: SourceTable,
    sources: ReferenceSources,
    previous: Dataset[ReferenceMetadata] | None,
    state: StateDatabase,
    *,
    accept_shrunken: bool,
) -> ParsedTable:
    """Parse `table` from `source` and compare it with `previous`, without any write.

    Raise InvalidFileError or UnreadableFileError if it must not replace `previous`.
    """
    parsed = sources.parse_table(table, source)
    for name, content in parsed.text_contents.items():
        previous_content = _read_source_content(name, previous, state)
        if previous_content and is_truncated_copy(content, previous_content):
            raise InvalidFileError(
                f"the file of {name} is the first {len(content):,} of its previous version's "
                f"{len(previous_content):,} bytes and ends mid-line, so it is truncated. Copy it "
                "again or, if the change is intended, end its last line with a line break"
            )
    if previous and not accept_shrunken and table is not OVERRIDES:
        previous_rows = previous.rows
        _check_row_count(parsed.rows.height, previous_rows.height, sources.settings.min_size_share)
        if source.components:
            _check_descriptions(parsed.rows, previous_rows)
    return parsed


def read_secret(dataset: Dataset[ReferenceMetadata], state: StateDatabase) -> bytes | None:
    """Return the secret of `dataset`, or None if it has none or `state` has lost it."""
    key = dataset.metadata.secret_key
    return decrypt_secret(state, key) if key else None


def find_conflicting_codes(table: Table, rows: pl.DataFrame) -> list[str]:
    return [] if table in (CIPHER_KEYS, OVERRIDES) else parsers.find_conflicting_codes(table, rows)


def _get_source_part_name(table_name: str) -> str:
    return f"{_SOURCE_PART}.{table_name}" if table_name in DELIVERY_TABLE_NAMES else _SOURCE_PART


def _read_source_content(
    table_name: str, dataset: Dataset[ReferenceMetadata] | None, state: StateDatabase
) -> bytes | None:
    """Return the CSV file of `table_name` that `dataset` was parsed from, if it is stored."""
    if dataset is None or (part_name := _get_source_part_name(table_name)) not in dataset.parts:
        return None
    stored: str = dataset.read_part(part_name).item()
    is_secret = table_name == CIPHER_KEYS.name
    return decrypt_secret(state, stored) if is_secret else stored.encode(_BYTE_CODEC)


def _store_contents(
    contents: Mapping[str, bytes], previous: Dataset[ReferenceMetadata] | None, state: StateDatabase
) -> dict[str, Part]:
    """Return a part for each CSV file in `contents`. An unchanged one is that of `previous`."""
    parts: dict[str, Part] = {}
    for name, content in contents.items():
        part_name = _get_source_part_name(name)
        if previous and content == _read_source_content(name, previous, state):
            parts[part_name] = previous.parts[part_name]
        elif name == CIPHER_KEYS.name:
            parts[part_name] = pl.DataFrame({"content": [encrypt_secret(state, content)]})
        else:
            parts[part_name] = pl.DataFrame({"content": [content.decode(_BYTE_CODEC)]})
    return parts


def _check_descriptions(rows: pl.DataFrame, previous_rows: pl.DataFrame) -> None:
    """Reject `rows` if VEMake or VEFamily no longer describes a vehicle of `previous_rows`."""
    described_keys = previous_rows.drop_nulls(["make", "model"])["vehicle_key"]
    if keys := sorted(set(find_undescribed_keys(rows)).intersection(described_keys)):
        raise InvalidFileError(
            "VEMake or VEFamily is incomplete, so these vehicles would lose their make or model: "
            f"{format_truncated_list(keys)}. {_ACCEPT_HINT}"
        )


def _check_row_count(row_count: int, previous_row_count: int, min_size_share: float) -> None:
    if row_count < min_size_share * previous_row_count:
        raise InvalidFileError(
            f"row_count={row_count:,} is below reference.min_size_share={min_size_share:g} of the "
            f"previous row_count={previous_row_count:,}. {_ACCEPT_HINT}"
        )
