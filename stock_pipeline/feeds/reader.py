"""Reading of a batch of archived files into listings. An invalid file does not affect the rest."""

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import chain, count
from typing import Any

import polars as pl

from stock_pipeline.errors import InvalidFileError
from stock_pipeline.feeds.filename_timestamps import parse_path
from stock_pipeline.feeds.files import FeedFile, FileStatus
from stock_pipeline.feeds.formats.archives import UnpackedFile, unpack_file
from stock_pipeline.feeds.formats.delimited import DelimitedText, split_small_texts
from stock_pipeline.feeds.formats.detection import Document, extract_tables, open_document
from stock_pipeline.feeds.formats.raw_table import ROW_NUMBER_COLUMN
from stock_pipeline.feeds.layouts import Layout, LayoutResolver, create_layout_resolver
from stock_pipeline.feeds.listings import FileTable, to_listings
from stock_pipeline.settings.feeds import ProviderSettings
from stock_pipeline.settings.models import Settings

# Increment this whenever the same bytes could parse differently, so that stored listings are
# reparsed from the archive.
PARSER_VERSION = 2

# A Polars panic is not an Exception.
_PARSER_FAILURES = (Exception, pl.exceptions.PanicException)
_MAX_DETAIL_LENGTH = 200
_BYTES_PER_GROUP = 2**24  # bounds the content and the raw tables that are in memory together

# Takes SHA-256 digests and yields, in the same order, the archived bytes of each or the reason
# that it must not be parsed.
type ArchiveReader = Callable[[Iterable[str]], Iterator[bytes | InvalidFileError]]
# A file's metadata and its decompressed content.
type OpenedFile = tuple[FeedFile, bytes]


def open_raw_files(
    raw_files: pl.DataFrame, read_archive: ArchiveReader, first_file_id: int, settings: Settings
) -> Iterator[OpenedFile]:
    """Yield the file, or each zip member, for each `raw_feed_files` row in `raw_files`.

    File ids are assigned consecutively from `first_file_id`.
    """
    contents = read_archive(raw_files["sha256"].drop_nulls())
    file_ids = count(first_file_id)
    for arrival in raw_files.iter_rows(named=True):
        if arrival["sha256"]:
            members = _unpack_members(
                arrival["path"], next(contents), settings.feeds.max_file_bytes
            )
        else:  # the file could not be fetched, so it is not in the archive
            error = InvalidFileError(arrival["read_error"]) if arrival["read_error"] else None
            members = iter([UnpackedFile(arrival["path"], b"", error)])
        yield from _attach_metadata(arrival, members, file_ids, settings)


def _unpack_members(
    path: str, data: bytes | InvalidFileError, max_file_bytes: int
) -> Iterator[UnpackedFile]:
    """Yield the members of `data`. After any failure, yield `path` itself with the error."""
    if isinstance(data, InvalidFileError):
        yield UnpackedFile(path, b"", data)
        return
    try:
        yield from unpack_file(path, data, max_file_bytes)
    except _PARSER_FAILURES as error:
        yield UnpackedFile(path, b"", InvalidFileError(_describe_failure(error)))


def _attach_metadata(
    arrival: Mapping[str, Any],
    members: Iterable[UnpackedFile],
    file_ids: Iterator[int],
    settings: Settings,
) -> Iterator[OpenedFile]:
    """Yield a FeedFile and the content for each of the `members` unpacked from `arrival`."""
    received_at = arrival["received_at"]
    archive_path = parse_path(arrival["path"], received_at, settings.timezone)
    archive_name = archive_path.stem.rpartition("/")[2]
    for member in members:
        if member.path == arrival["path"]:
            stem, timestamp = archive_path
            sha256 = arrival["sha256"]
        else:
            stem, timestamp = parse_path(member.path, received_at, settings.timezone)
            sha256 = _compute_sha256(member.content)
        # D12.zip/D12.csv has the stem of D12.csv, so that zipping a file does not start a new feed.
        if stem == f"{archive_path.stem}/{archive_name}":
            stem = archive_path.stem
        file = FeedFile(
            file_id=next(file_ids),
            arrival_id=arrival["arrival_id"],
            path=member.path,
            sha256=sha256,
            archive_sha256=arrival["sha256"],
            modified_at=arrival["modified_at"],
            received_at=received_at,
            stem=stem,
            archive_stem=archive_path.stem,
            filename_timestamp=timestamp,
            status=FileStatus.REFUSED if member.error else FileStatus.TAKEN,
            detail=str(member.error) if member.error else None,
        )
        yield file, member.content


def reopen_files(
    files: Iterable[FeedFile], read_archive: ArchiveReader, settings: Settings
) -> Iterator[OpenedFile]:
    """Yield previously read `files` with their content. Refuse any that cannot be unpacked now."""
    files_by_archive: dict[str, list[FeedFile]] = {}
    for file in files:
        files_by_archive.setdefault(str(file.archive_sha256), []).append(file)
    for archive_sha256, data in zip(files_by_archive, read_archive(files_by_archive), strict=True):
        members = list(_unpack_members("", data, settings.feeds.max_file_bytes))
        # With an empty outer path, only zip members have a non-empty path.
        content_by_sha256 = {
            _compute_sha256(member.content) if member.path else archive_sha256: member.content
            for member in members
            if not member.error
        }
        errors = (member.error for member in members if member.error)
        error = next(errors, InvalidFileError("the archive has no member with its digest"))
        for file in files_by_archive[archive_sha256]:
            if file.sha256 not in content_by_sha256:
                _refuse_file(file, error)
            yield file, content_by_sha256.get(str(file.sha256), b"")


def read_files(
    opened_files: Iterable[OpenedFile], provider: str, settings: Settings
) -> tuple[list[FeedFile], pl.DataFrame]:
    """Parse `opened_files` and return their metadata and their listings.

    Each FeedFile is updated in place with its row counts and dealers, or is marked as refused.
    """
    resolver = create_layout_resolver(provider, settings)
    files_by_id: dict[int, FeedFile] = {}
    frames = []
    documents: list[tuple[FeedFile, Document]] = []
    byte_count = 0
    for file, content in opened_files:
        files_by_id[file.file_id] = file
        if file.status == FileStatus.REFUSED:
            continue
        if byte_count > _BYTES_PER_GROUP:
            frames.append(_convert_tables(_drain_documents(documents, resolver), resolver))
            byte_count = 0
        try:
            documents.append((file, open_document(content, resolver.header_mapper)))
            byte_count += len(content)
        except _PARSER_FAILURES as error:
            _refuse_file(file, error)
    content = b""  # releases the last file
    frames.append(_convert_tables(_drain_documents(documents, resolver), resolver))
    rows = pl.concat(frames)
    # A summary row has no stock number, and may have a label such as "Total" in the dealer column.
    dealer_ids = pl.col("dealer_id").filter(pl.col("stock_no").is_not_null())
    file_statistics = rows.group_by("file_id").agg(
        pl.len(), pl.sum("sold"), dealer_ids.drop_nulls().unique().sort()
    )
    for file_id, row_count, sold_row_count, dealers in file_statistics.iter_rows():
        file = files_by_id[file_id]
        file.rows, file.sold_rows, file.dealers = row_count, sold_row_count, dealers
    return list(files_by_id.values()), rows


def parse_and_discard(
    data: bytes, provider_settings: ProviderSettings, max_file_bytes: int
) -> None:
    """Do the work of reading the received file `data`, to test whether the process survives it."""
    resolver = LayoutResolver(provider_settings)
    for member in _unpack_members("", data, max_file_bytes):
        with contextlib.suppress(*_PARSER_FAILURES):
            document = open_document(member.content, resolver.header_mapper)
            to_listings(_read_tables(0, document, resolver), resolver)


def _drain_documents(
    documents: list[tuple[FeedFile, Document]], resolver: LayoutResolver
) -> list[tuple[FeedFile, list[FileTable]]]:
    """Return the tables of the valid `documents`, and empty the list to release their content."""
    # After a failure, each file is split alone, so that only the cause is refused.
    with contextlib.suppress(*_PARSER_FAILURES):
        split_small_texts(each for _, each in documents if isinstance(each, DelimitedText))
    parsed_files = []
    for file, document in documents:
        try:
            file_tables = _read_tables(file.file_id, document, resolver)
            _record_table_properties(file, file_tables)
        except _PARSER_FAILURES as error:
            _refuse_file(file, error)
        else:
            parsed_files.append((file, file_tables))
    documents.clear()
    return parsed_files


def _read_tables(file_id: int, document: Document, resolver: LayoutResolver) -> list[FileTable]:
    tables = extract_tables(document, resolver.header_mapper)
    return [FileTable(file_id, table, resolver.resolve_layout(table)) for table in tables]


def _record_table_properties(file: FeedFile, tables: list[FileTable]) -> None:
    layouts = tuple(layout for _, _, layout in tables)
    file.headers, file.unmapped_headers, columns, inferred_ids = _describe_layouts(layouts)
    file.columns, file.inferred_ids = list(columns), list(inferred_ids)
    file.required_headers = _encode_headers(tuple(_iter_required_headers(tables)))
    file.is_sparse = any(layout.is_sparse for layout in layouts)
    file.rows, file.sold_rows, file.dealers = 0, 0, []
    warnings = chain.from_iterable(
        (*table.warnings, *layout.warnings) for _, table, layout in tables
    )
    file.warnings = "; ".join(dict.fromkeys(warnings)) or None
    file.unterminated_row = None
    for _, table, _ in tables:
        if table.is_unterminated and table.cells.num_rows:
            file.unterminated_row = table.cells[ROW_NUMBER_COLUMN][-1].as_py()


@lru_cache(maxsize=64)
def _describe_layouts(layouts: tuple[Layout, ...]) -> tuple[str, str, list[str], list[str]]:
    """Return the `headers`, `unmapped_headers`, `columns` and `inferred_ids` of a FeedFile."""
    return (
        json.dumps([name for layout in layouts for name in layout.header]),
        json.dumps([name for layout in layouts for name in layout.unmapped_headers]),
        list(dict.fromkeys(name for layout in layouts for name in layout.column_names)),
        sorted({name for layout in layouts for name in layout.mapping.inferred_ids}),
    )


def _convert_tables(
    parsed_files: list[tuple[FeedFile, list[FileTable]]], resolver: LayoutResolver
) -> pl.DataFrame:
    """Convert `parsed_files` in one query. If it fails, bisect to refuse only the causes."""
    tables = [table for _, file_tables in parsed_files for table in file_tables]
    try:
        return to_listings(tables, resolver)
    except _PARSER_FAILURES as error:
        if not parsed_files:
            raise
        if len(parsed_files) == 1:
            _refuse_file(parsed_files[0][0], error)
            return to_listings([], resolver)
    middle = len(parsed_files) // 2
    halves = parsed_files[:middle], parsed_files[middle:]
    return pl.concat(_convert_tables(half, resolver) for half in halves)


def _refuse_file(file: FeedFile, error: BaseException) -> None:
    file.status, file.detail = FileStatus.REFUSED, _describe_failure(error)


def _describe_failure(error: BaseException) -> str:
    if isinstance(error, InvalidFileError):
        return str(error)
    # The representation escapes the control characters and surrogates of any quoted input.
    return f"the parser failed with {repr(error)[:_MAX_DETAIL_LENGTH]}"


def _iter_required_headers(tables: Iterable[FileTable]) -> Iterator[str]:
    for _, table, layout in tables:
        for index in layout.required_indexes:
            if not layout.is_sparse or 2 * table.cells[index].null_count < table.cells.num_rows:
                yield table.header[index]


@lru_cache(maxsize=256)
def _encode_headers(headers: tuple[str, ...]) -> str:
    return json.dumps(headers)


def _compute_sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
