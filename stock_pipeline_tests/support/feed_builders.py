"""Builders that parse feed files and apply them to a snapshot in memory, without a pipeline run."""

import hashlib
import io
import struct
import zipfile
from datetime import UTC, datetime, timedelta

import polars as pl
import xlsxwriter
import xlwt

from stock_pipeline.feeds.formats.archives import unpack_file
from stock_pipeline.feeds.formats.detection import read_raw_tables
from stock_pipeline.feeds.headers import HeaderMapper
from stock_pipeline.feeds.layouts import LayoutResolver
from stock_pipeline.feeds.listings import FileTable, to_listings
from stock_pipeline.feeds.row_validation import is_live, validate_rows
from stock_pipeline.feeds.snapshot import Snapshot
from stock_pipeline.schemas.intermediate_tables import RAW_FEED_FILES
from stock_pipeline.settings.feeds import FeedSettings, ProviderSettings
from stock_pipeline.settings.models import Settings
from stock_pipeline_tests.support.exports import build_zip

PROVIDER = "dms"
MAX_FILE_BYTES = FeedSettings().max_file_bytes


def to_bytes(content):
    """Return `content`, encoded as UTF-8 if it is text."""
    return content.encode() if isinstance(content, str) else content


def parse_feed(content, *columns, **provider_options):
    """Parse the file `content` and return a tuple of `columns` for each listing, in row order."""
    resolver = LayoutResolver(ProviderSettings(**provider_options))
    (member,) = unpack_file("feed", to_bytes(content), MAX_FILE_BYTES)
    if member.error:
        raise member.error
    tables = read_raw_tables(member.content, resolver.header_mapper)
    file_tables = [FileTable(1, table, resolver.resolve_layout(table)) for table in tables]
    listings = to_listings(file_tables, resolver)
    return listings.sort("source_row").select(columns).rows()


def make_stock_csv(stock_numbers, dealer="D1"):
    """Return a CSV feed with one listing of `dealer` for each of `stock_numbers`."""
    return "dealer_id,stock_no\n" + "".join(f"{dealer},{number}\n" for number in stock_numbers)


def build_zip_with_declared_size(content, declared_size):
    """Return a zip whose directory lists its only member, `content`, as `declared_size` bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("stock.csv", content)
        archive.filelist[0].file_size = declared_size
    return buffer.getvalue()


def build_sparse_workbook(row_index, column_index):
    """Return a workbook with a header in A1 and one value at `row_index`, `column_index`."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write(0, 0, "vin")
        sheet.write(row_index, column_index, "value")
    return buffer.getvalue()


def read_warnings(content):
    """Return the warnings of the tables in the file `content`."""
    tables = read_raw_tables(to_bytes(content), HeaderMapper(ProviderSettings()))
    return [warning for table in tables for warning in table.warnings]


def read_zip(content):
    """Return the members of the zip `content` by name."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    return {name: archive.read(name) for name in archive.namelist()}


def build_xls(rows):
    """Return an xls workbook with one sheet of `rows`."""
    workbook, buffer = xlwt.Workbook(), io.BytesIO()
    sheet = workbook.add_sheet("Stock")
    for row_index, row in enumerate(rows):
        for column_index, cell in enumerate(row):
            sheet.write(row_index, column_index, cell)
    workbook.save(buffer)
    return buffer.getvalue()


def build_ods(rows):
    """Return an ods workbook with one sheet of `rows`, which need no XML escaping."""

    def format_cell(cell):
        if isinstance(cell, str):
            attributes = 'office:value-type="string"'
        else:
            attributes = f'office:value-type="float" office:value="{cell}"'
        return f"<table:table-cell {attributes}><text:p>{cell}</text:p></table:table-cell>"

    body = "".join(
        f"<table:table-row>{''.join(map(format_cell, row))}</table:table-row>" for row in rows
    )
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    content = (
        f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
        f'<table:table table:name="Stock">{body}</table:table>'
        "</office:spreadsheet></office:body></office:document-content>"
    )
    return build_zip(
        {
            "mimetype": b"application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": b"<manifest/>",
            "content.xml": content.encode(),
        }
    )


def build_xlsb(rows):
    """Return an xlsb workbook with one sheet of `rows`, from the records of [MS-XLSB]."""

    def pack_record(record_type, payload=b""):
        type_bytes = [record_type] if record_type < 128 else [record_type | 128, record_type >> 7]
        return bytes([*(byte & 255 for byte in type_bytes), len(payload)]) + payload

    def pack_text(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    def pack_relationship(kind, target):
        return (
            '<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">'
            f'<Relationship Id="rId1" Target="{target}" Type="http://schemas.openxmlformats.org/'
            f'officeDocument/2006/relationships/{kind}"/></Relationships>'
        ).encode()

    dimensions = struct.pack("<4I", 0, len(rows) - 1, 0, len(rows[0]) - 1)
    sheet = pack_record(129) + pack_record(148, dimensions) + pack_record(145)
    for row_index, row in enumerate(rows):
        sheet += pack_record(0, struct.pack("<I", row_index) + bytes(13))
        for column_index, cell in enumerate(row):
            position = struct.pack("<2I", column_index, 0)
            if isinstance(cell, str):
                sheet += pack_record(6, position + pack_text(cell))
            else:
                sheet += pack_record(5, position + struct.pack("<d", cell))
    sheet_entry = struct.pack("<2I", 0, 1) + pack_text("rId1") + pack_text("Stock")
    workbook = pack_record(156, sheet_entry) + pack_record(144) + pack_record(132)
    return build_zip(
        {
            "_rels/.rels": pack_relationship("officeDocument", "xl/workbook.bin"),
            "xl/workbook.bin": workbook,
            "xl/_rels/workbook.bin.rels": pack_relationship("worksheet", "worksheets/sheet1.bin"),
            "xl/worksheets/sheet1.bin": sheet + pack_record(146) + pack_record(130),
        }
    )


class SnapshotBuilder:
    """Applies files to one provider's `snapshot`, with an in-memory archive and a manual clock."""

    def __init__(self, **provider_options):
        self.now = datetime(2027, 2, 1, tzinfo=UTC)
        self.snapshot = Snapshot(PROVIDER, make_settings(**provider_options))
        self.raw_files = RAW_FEED_FILES.create_empty_frame()
        self._content_by_sha256 = {}

    def read_archive(self, digests):
        return (self._content_by_sha256[digest] for digest in digests)

    def apply_file(self, content, path="stock.csv", modified_at=None):
        self.apply_batch({path: content}, modified_at)

    def apply_batch(self, content_by_path, modified_at=None):
        """Apply the files in `content_by_path`, received a minute apart, as one batch."""
        arrivals = []
        for path, content in content_by_path.items():
            sha256 = hashlib.sha256(to_bytes(content)).hexdigest()
            self._content_by_sha256[sha256] = to_bytes(content)
            self.now += timedelta(minutes=1)
            arrivals.append(
                {
                    "arrival_id": self.raw_files.height + len(arrivals) + 1,
                    "path": path,
                    "sha256": sha256,
                    "modified_at": modified_at or self.now,
                    "received_at": self.now,
                    "in_inbox": True,
                }
            )
        batch = pl.DataFrame(arrivals, RAW_FEED_FILES.schema)
        self.raw_files = pl.concat([self.raw_files, batch])
        self.snapshot = self.snapshot.apply_files(batch, self.read_archive)

    def advance_clock(self, **duration):
        """Advance the clock by `timedelta(**duration)` and expire feeds."""
        self.now += timedelta(**duration)
        self.snapshot = self.snapshot.expire_feeds(self.now)

    def get_live_rows(self, *columns):
        """Return the sorted tuples of `columns` for the live listings."""
        return sorted(validate_rows(self.snapshot).filter(is_live()).select(columns).rows())

    def get_live_stock_numbers(self):
        return [stock_no for (stock_no,) in self.get_live_rows("stock_no")]

    def get_file_rows(self, *columns):
        """Return a tuple of `columns` for each file, in order of arrival."""
        return self.snapshot.files.select(columns).rows()

    def get_outstanding_refusals(self):
        """Return the paths of the refused files that have not been replaced."""
        return self.snapshot.select_outstanding_refusals(self.raw_files)["path"].to_list()


def make_settings(**provider_options):
    """Return default settings in which PROVIDER has `provider_options`."""
    return Settings(providers={PROVIDER: ProviderSettings(**provider_options)})
