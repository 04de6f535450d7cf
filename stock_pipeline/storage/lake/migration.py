"""Migration of a dataset from format version 1 to the current version.

The lake applies it in memory when it reads a version 1 manifest, and the dataset's next commit
stores the result. Reading writes nothing and a commit is atomic, so the migration needs no lock
and a killed process cannot leave it partly applied.
"""

from collections.abc import Mapping
from typing import Any

import polars as pl

from stock_pipeline.feeds.delisted import DELISTED_SCHEMA
from stock_pipeline.schemas.intermediate_tables import STOCK_LISTINGS
from stock_pipeline.storage.lake.dataset import Part, scan_part
from stock_pipeline.storage.lake.log_migration import derive_commit_id
from stock_pipeline.storage.lake.manifest import Manifest

_INPUT_NAMES = {"events": "invalidations", "release": "hold_releases"}
_FILE_COLUMNS = {
    "archived_as": "archive_sha256",
    "outer_stem": "archive_stem",
    "stamp": "filename_timestamp",
}


def migrate_manifest(dataset_name: str, document: Mapping[str, Any]) -> Manifest:
    """Convert a version 1 `document`. Its `format` stays 1, since its files are not converted."""
    return Manifest(
        format=document["format"],
        provider=document["provider"],
        files=document["files"],
        input_versions={
            _INPUT_NAMES.get(name, name): version for name, version in document["basis"].items()
        },
        metadata=_migrate_metadata(dataset_name, document["notes"], document["files"]),
        unreferenced_since=document["retired"],
    )


def migrate_parts(dataset_name: str, parts: Mapping[str, Part]) -> Mapping[str, Part]:
    """Return the version 1 `parts` of the dataset `dataset_name` with the current columns."""
    match dataset_name:
        case "raw_feed_files":
            rows = scan_part(parts["rows"]).rename({"problem": "read_error"})
            key = pl.format("raw/{}/{}", pl.col("sha256").str.head(2), "sha256")
            return {"rows": rows.with_columns(archive_key=key)}
        case "overrides":
            return {
                "rows": scan_part(parts["rows"]).with_columns(replaces_key=pl.lit(None, pl.String))
            }
        case "resolved_keys":
            return {
                "rows": scan_part(parts["rows"]).with_columns(replaced_key=pl.lit(None, pl.String))
            }
        case "stock_listings":
            migrated = dict(_migrate_listings_part(*item) for item in parts.items())
            return migrated | _move_held_rows(scan_part(migrated["rows"]))
    return parts


def _move_held_rows(rows: pl.LazyFrame) -> dict[str, Part]:
    """Move the held `rows` to the delisted ones: holds now belong to the published dataset."""
    is_held = pl.col("held_since").is_not_null()
    return {
        "rows": rows.filter(~is_held).drop("held_since"),
        "delisted.held": rows.filter(is_held).select(*DELISTED_SCHEMA, delisted_at="held_since"),
    }


def _migrate_listings_part(name: str, part: Part) -> tuple[str, Part]:
    # Version 1 stored `raw_text` and `is_expired` only inside the `detail` message.
    frame, detail = scan_part(part), pl.col("detail")
    if name == "rows":
        is_malformed = pl.col("reason") == "row_malformed"
        raw_text = pl.when(is_malformed).then(detail.str.extract(r"(?s): (.*)"))
        frames = [STOCK_LISTINGS.create_empty_frame().lazy(), frame.with_columns(raw_text=raw_text)]
        return name, pl.concat(frames, how="diagonal")
    if name in {"files", "refused"}:
        is_expired = detail.str.starts_with("Expired").fill_null(False)
        return name, frame.rename(_FILE_COLUMNS).with_columns(
            is_expired=is_expired,
            headers=pl.lit(None, pl.String),
            required_headers=pl.lit(None, pl.String),
            unmapped_headers=pl.lit(None, pl.String),
            dated_at="received_at",  # as version 1 counted it, so that the upgrade expires nothing
            unterminated_row=pl.lit(None, pl.Int64),
            warnings=pl.lit(None, pl.String),
            kind=pl.lit("snapshot"),
            columns=pl.lit([], pl.List(pl.String)),
            inferred_ids=pl.lit([], pl.List(pl.String)),
            is_sparse=False,
        )
    delisted = frame.with_columns(registration=pl.lit(None, pl.String))
    return name.replace("gone", "delisted"), delisted.select(
        *DELISTED_SCHEMA, delisted_at="gone_at"
    )


def _migrate_metadata(
    dataset_name: str, notes: Mapping[str, Any], files: Mapping[str, str]
) -> dict[str, Any]:
    counts = dict(notes.get("counts", {}))
    match dataset_name:
        case "raw_feed_files":
            return {"new_file_count": counts["new files"]}
        case "stock_listings":
            return {
                "parser_version": notes["reader"],
                "next_deadline": notes["deadline"],
                "live_count": counts["live"],
                "sold_count": counts["sold"],
                "parsed_file_count": counts["files read"],
            }
        case "enriched_with_vin" | "resolved_keys":
            return {
                "pending_count": counts.pop("pending"),
                "request_count": counts.pop("calls", 0),
                "pending_message": notes["cause"],
                "listing_counts": counts,
            }
        case "decrypted_keys":
            return {"encrypted_count": counts["encrypted"], "failed_count": counts["failed"]}
        case "published":
            return {
                "day": notes["day"],
                "commit_id": derive_commit_id(files),
                "last_event_number": counts["published"],
                "first_logged_day": notes["day"],
                "parser_version": None,
                "row_counts": {
                    "input_count": counts["rows in"],
                    "published_count": counts["published"],
                    "rejected_count": counts["rejected"],
                    "sold_count": counts["sold"],
                },
                "method_counts": notes["methods"],
                "reason_counts": notes["reasons"],
                "next_deadline": notes["deadline"],
                "refused_paths": notes["refused"],
                "retry_count": notes["tries"],
                "retry_at": notes["retry_at"],
            }
        case "history":
            return {"commit_id": derive_commit_id(files)}
        case _:  # a reference table
            return {
                "source_version": notes["seen"],
                "error": notes["problem"],
                "secret_key": notes.get("seal"),
            }
