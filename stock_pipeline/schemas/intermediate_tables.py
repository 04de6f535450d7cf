"""Declare the tables of the assets between the inbox and publishing."""

from stock_pipeline.schemas.declarations import (
    DAY,
    FLAG,
    INTEGER,
    TEXT,
    TIME,
    Column,
    Table,
    get_field_dtype,
)
from stock_pipeline.schemas.fields import FIELDS

RAW_FEED_FILES = Table(
    "raw_feed_files",
    "One row per file received from the provider. The raw archive stores each file unmodified.",
    (
        Column("arrival_id", INTEGER, "An ID that increases in order of arrival."),
        Column("path", TEXT, "The file's path, relative to the provider's inbox directory."),
        Column("sha256", TEXT, "The SHA-256 digest of the file's content."),
        Column("size", INTEGER, "The file size in bytes."),
        Column("modified_at", TIME, "The file's modification time in the inbox."),
        Column("received_at", TIME, "The time at which the pipeline first detected the file."),
        Column("read_error", TEXT, "Why the file could not be read, or null if it was."),
        Column("archive_key", TEXT, "The lake object that has the file, under its `sha256`."),
        Column("in_inbox", FLAG, "Whether the path still exists in the inbox."),
    ),
)

LISTING_COLUMNS = tuple(
    Column(field.name, get_field_dtype(field), field.description)
    for field in FIELDS
    if field.is_published
)
LINEAGE_COLUMNS = (
    Column("feed", TEXT, "The feed (a series of files) that the row belongs to."),
    Column("source_file", TEXT, "The file's path, relative to the provider's inbox directory."),
    Column(
        "source_row",
        INTEGER,
        "The row number in the source file as a spreadsheet shows it, "
        "or the record number in JSON and XML.",
    ),
)

ROW_KEY = ("file_id", "source_row")  # identifies a row within a provider, in every asset
LISTING_KEY = ("dealer_id", "stock_no")  # identifies a listing within a provider

STOCK_LISTINGS = Table(
    "stock_listings",
    "One row per source row of the provider's active files.",
    (
        Column("file_id", INTEGER, "The ID of the source file or zip member."),
        *LISTING_COLUMNS,
        *LINEAGE_COLUMNS,
        Column(
            "warnings",
            TEXT,
            "Data quality warnings, separated by `; `: "
            "unparseable values, `make_mismatch`, `year_mismatch` and `price_outlier`.",
        ),
        Column(
            "extra",
            TEXT,
            "The row's unmapped and attribute columns as a JSON object, without confidential ones.",
        ),
        Column("sold", FLAG, "Whether the file marks the listing as sold, or a delta deletes it."),
        Column("action", TEXT, "What the last delta row did: `add`, `update` or `delete`."),
        Column(
            "reason", TEXT, "The rejection reason: a code for why the row is not in `stock_int`."
        ),
        Column("detail", TEXT, "A human-readable explanation of the rejection."),
        Column("raw_text", TEXT, "The first 20,000 characters of a malformed row, unparsed."),
        Column(
            "last_cell",
            TEXT,
            "The unparsed text of the row's last column, which a truncation would shorten. "
            "A confidential value is masked, and a marker replaces a copy of `description`.",
        ),
    ),
)
ENRICHED = Table(
    "enriched_with_vin",
    "One row per live listing, with its supplied key "
    "or the key that Autograb returned for its agvi or VIN.",
    (
        *STOCK_LISTINGS.select_columns(
            "file_id", "source_row", "dealer_id", "stock_no", "vin", "nvic_code"
        ),
        Column(
            "override",
            TEXT,
            "The note of the matching override, which may be empty; null if no override matches.",
        ),
        Column("override_key", TEXT, "The vehicle key that the override assigns."),
        Column("key", TEXT, "The cleaned key: standard, legacy or encrypted."),
        Column(
            "key_source",
            TEXT,
            "The origin of the key: `STOCK_FEED`, `AGVI_MAPPING`, `VIN_LOOKUP` or null.",
        ),
        Column("lookup_failure", TEXT, "The reason that `key` is null, if it is."),
    ),
)
DECRYPTED = Table(
    "decrypted_keys",
    "One row per live listing, with the plaintext of its key if the key is encrypted.",
    (
        *ENRICHED.columns,
        Column("decrypted_key", TEXT, "The plaintext of the key, if exactly one is plausible."),
        Column(
            "cipher_key_date",
            DAY,
            "The effective date of the cipher key that decrypted the key, or only its last block.",
        ),
        Column(
            "decryptions_disagree", FLAG, "Whether two cipher keys produced different plaintexts."
        ),
    ),
)
RESOLVED = Table(
    "resolved_keys",
    "One row per live listing, with its resolution tier and the resulting vehicle key.",
    (
        *DECRYPTED.columns,
        Column(
            "resolution_method",
            TEXT,
            "The resolution tier that applied: "
            "`override`, `decrypt_legacy`, `decrypt`, `legacy`, `standard`, `nvic` or `none`.",
        ),
        Column("resolved_key", TEXT, "The vehicle key that the tier produced."),
        Column("conflict", TEXT, "The conflicting vehicle keys, if the mapping is ambiguous."),
        Column(
            "recovered_by",
            TEXT,
            "The identifier that fallback resolution used, if it found the key: `nvic` or `vin`. "
            "In `stock_int`, `previous_key` marks a retained key.",
        ),
        Column(
            "replaced_key",
            TEXT,
            "The retired key that the tier produced, if `resolved_key` is its successor.",
        ),
    ),
)
