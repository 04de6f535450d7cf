"""Locating each reference table in its source, and parsing it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import polars as pl

from stock_pipeline.errors import InvalidFileError
from stock_pipeline.reference import parsers
from stock_pipeline.reference.delivery import DELIVERY_TABLE_NAMES, build_catalogue
from stock_pipeline.reference.override_parser import read_overrides
from stock_pipeline.reference.protocol import MissingTableError, ReferenceSource, SourceTable
from stock_pipeline.resolution.decryption import CipherKey
from stock_pipeline.schemas.declarations import Table
from stock_pipeline.schemas.reference_tables import CIPHER_KEYS, OVERRIDES, REDBOOK_TABLES, VEHICLES
from stock_pipeline.settings.reference import ReferenceSettings

# Part of each source version, so that an increment makes every home parse its tables again.
_PARSER_VERSION = 3


class ParsedTable(NamedTuple):
    rows: pl.DataFrame
    secret: bytes | None = None  # the cipher keys, which must stay out of the lake
    # The bytes of each CSV file by table name, to detect a truncated copy later.
    text_contents: Mapping[str, bytes] = {}


@dataclass(frozen=True)
class ReferenceSources:
    settings: ReferenceSettings
    redbook: ReferenceSource
    overrides: ReferenceSource
    overrides_file_name: str

    def find_tables(self) -> dict[Table, SourceTable]:
        """Return the source of each reference table. Its version also covers the settings."""
        found = self.redbook.find_tables(self._get_redbook_names())
        sources = dict(zip(REDBOOK_TABLES, found, strict=False))
        sources[VEHICLES] = self._add_components(sources[VEHICLES], found[len(REDBOOK_TABLES) :])
        (sources[OVERRIDES],) = self.overrides.find_tables([self.overrides_file_name])
        prefix = f"{_PARSER_VERSION} {self.settings.model_dump_json()}"
        return {
            table: source._replace(version=f"{prefix} {source.version}")
            for table, source in sources.items()
        }

    def list_versions(self, *, include_billed: bool) -> list[str]:
        """Return each table's version. A source with billed listings needs `include_billed`."""
        return [
            table.version
            for source, names in (
                (self.redbook, self._get_redbook_names()),
                (self.overrides, [self.overrides_file_name]),
            )
            if include_billed or not source.is_listing_billed
            for table in source.find_tables(names)
        ]

    def parse_table(self, table: Table, source: SourceTable) -> ParsedTable:
        """Read `table` from `source`, or raise InvalidFileError or UnreadableFileError."""
        if table is OVERRIDES and not source.exists:
            return ParsedTable(OVERRIDES.create_empty_frame())
        try:
            file = self._read_file(table.name, source)
        except MissingTableError as error:
            if not source.components:
                raise
            return self._parse_delivery(source.components, error)
        if table is OVERRIDES:
            parsed = ParsedTable(_parse_overrides(file))
        elif table is CIPHER_KEYS:
            keys = parsers.read_cipher_keys(file)
            dates = pl.DataFrame([[key.effective_date for key in keys]], table.schema, orient="col")
            parsed = ParsedTable(dates, serialize_cipher_keys(keys))
        elif table is VEHICLES:
            parsed = ParsedTable(parsers.read_vehicles(file))
        else:
            parsed = ParsedTable(parsers.read_mapping(file, table))
        if parsed.rows.is_empty() and table is not OVERRIDES:
            raise InvalidFileError("the table has no rows")
        return parsed._replace(text_contents=_get_text_contents({table.name: file}))

    def _get_redbook_names(self) -> list[str]:
        names = [*(table.name for table in REDBOOK_TABLES), *DELIVERY_TABLE_NAMES]
        return [self.settings.get_table_name(name) for name in names]

    def _add_components(
        self, catalogue: SourceTable, components: Sequence[SourceTable]
    ) -> SourceTable:
        """Return `catalogue` with Redbook's own tables as `components`, if it may be missing."""
        # A source that does not detect changes reports every table as existing.
        if VEHICLES.name in self.settings.tables or (
            catalogue.exists and self.redbook.detects_changes
        ):
            return catalogue
        return catalogue._replace(
            exists=any(table.exists for table in components),
            version=" ".join(f"{table.name}={table.version}" for table in components),
            changed_at=max(table.changed_at for table in components),
            components=components,
        )

    def _parse_delivery(
        self, components: Sequence[SourceTable], catalogue_error: MissingTableError
    ) -> ParsedTable:
        files, missing_names = {}, []
        for name, source in zip(DELIVERY_TABLE_NAMES, components, strict=True):
            try:
                files[name] = self._read_file(name, source)
            except MissingTableError:
                missing_names.append(source.name)
        if missing_names:
            raise MissingTableError(
                f"{catalogue_error}, and Redbook's own tables cannot replace it without "
                f"{', '.join(missing_names)}"
            )
        rows = build_catalogue(files, self.settings.valuation_columns)
        return ParsedTable(rows, text_contents=_get_text_contents(files))

    def _read_file(self, table_name: str, source: SourceTable) -> parsers.TableFile:
        return source.read_file()._replace(headers=self.settings.get_column_names(table_name))


def describe_source_error(source: SourceTable, error: Exception) -> str:
    return f"{source.name} in {source.url} cannot be used: {error}."


def serialize_cipher_keys(keys: list[CipherKey]) -> bytes:
    return json.dumps([(key.secret.decode(), str(key.effective_date)) for key in keys]).encode()


def deserialize_cipher_keys(secret: bytes) -> list[CipherKey]:
    return [CipherKey(key.encode(), date.fromisoformat(day)) for key, day in json.loads(secret)]


def _get_text_contents(files: Mapping[str, parsers.TableFile]) -> dict[str, bytes]:
    return {name: file.text_content for name, file in files.items() if file.text_content}


def _parse_overrides(file: parsers.TableFile) -> pl.DataFrame:
    if file.text_content == b"":
        raise InvalidFileError(
            "the file has 0 bytes. To remove all overrides, delete it or keep only its header"
        )
    return read_overrides(file)
