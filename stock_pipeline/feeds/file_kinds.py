"""Classification of a parsed file as a snapshot, a delta or a supplement."""

from collections.abc import Sequence
from pathlib import PurePosixPath

import polars as pl

from stock_pipeline.feeds.files import FeedFile, FileKind, is_valid_file
from stock_pipeline.schemas.declarations import TEXT
from stock_pipeline.schemas.enums import RejectionReason, RowAction
from stock_pipeline.settings.feeds import ProviderSettings

SUPPLEMENT_COLUMNS = ("image_urls", "listing_url")
_STOCK_COLUMNS = {"price", "make", "supplied_key", "nvic_code", "agvi"}
_ACTION_PATTERNS = {
    RowAction.ADD: "a|i|add|added|insert|inserted|create|created",
    RowAction.UPDATE: "u|update|updated|upsert|modify|modified|change|changed|edit|edited",
    RowAction.DELETE: "d|delete|deleted|del|remove|removed",
}


def is_supplement_row() -> pl.Expr:
    return pl.col("action").eq_missing(RowAction.SUPPLEMENT)


def is_delta_row() -> pl.Expr:
    return pl.col("action").is_not_null() & ~is_supplement_row()


def classify_files(
    files: Sequence[FeedFile], rows: pl.DataFrame, provider_settings: ProviderSettings
) -> None:
    """Set the `kind` of each of `files` that its own path, columns and `rows` imply."""
    action_file_ids = [file.file_id for file in files if "action" in file.columns]
    is_mostly_actions = _check_action_shares(rows, action_file_ids) if action_file_ids else {}
    for file in files:
        has_actions = "action" in file.columns and is_mostly_actions.get(file.file_id, True)
        # On a reparse, an empty file keeps the kind that its feed gave it.
        is_empty_delta = not file.rows and file.kind == FileKind.DELTA
        if (
            has_actions
            or is_empty_delta
            or _is_delta_path(file.path, provider_settings.delta_paths)
        ):
            file.kind = FileKind.DELTA
        elif _STOCK_COLUMNS.isdisjoint(file.columns) and any(
            name in file.columns for name in SUPPLEMENT_COLUMNS
        ):
            file.kind = FileKind.SUPPLEMENT
        else:
            file.kind = FileKind.SNAPSHOT


def keep_stock_feeds(files: Sequence[FeedFile], known_files: pl.DataFrame) -> None:
    """Make a snapshot of each reparsed supplement whose stem began its feed as a snapshot."""
    if supplements := [file for file in files if file.kind == FileKind.SUPPLEMENT]:
        first_files = known_files.filter(is_valid_file()).unique("feed", keep="first")
        stems = set(first_files.filter(kind=FileKind.SNAPSHOT).select("feed", "stem").iter_rows())
        for file in supplements:
            if (file.feed, file.stem) in stems:
                file.kind = FileKind.SNAPSHOT


def assign_actions(files: Sequence[FeedFile], rows: pl.DataFrame) -> pl.DataFrame:
    """Replace the source text in the `action` of `rows` with the RowAction that it means."""

    def is_from(selected_files: list[FeedFile]) -> pl.Expr:
        return pl.col("file_id").is_in([file.file_id for file in selected_files])

    deltas = [file for file in files if file.kind == FileKind.DELTA]
    supplements = [file for file in files if file.kind == FileKind.SUPPLEMENT]
    if not (deltas or supplements):
        return rows.with_columns(action=pl.lit(None, TEXT))
    action = (
        pl.when(is_from(supplements)).then(RowAction.SUPPLEMENT.lit)
        .when(is_from([file for file in deltas if "action" in file.columns]))
        .then(_parse_action().fill_null(RowAction.UNKNOWN.lit))
        .when(is_from(deltas)).then(RowAction.UPDATE.lit)
    )  # fmt: skip
    when_unknown = pl.when(action == RowAction.UNKNOWN, pl.col("reason").is_null())
    detail = pl.format(
        "The action '{}' is not add, update or delete.", pl.col("action").fill_null("").str.head(60)
    )
    return rows.with_columns(
        action=action,
        reason=when_unknown.then(RejectionReason.ROW_MALFORMED.lit).otherwise("reason"),
        detail=when_unknown.then(detail).otherwise("detail"),
        sold=when_unknown.then(False).otherwise("sold"),
    )


def _check_action_shares(rows: pl.DataFrame, file_ids: Sequence[int]) -> dict[int, bool]:
    """Return whether most well-formed `rows` of each of `file_ids` have a known action."""
    results = (
        rows.select("file_id", "action", "raw_text")
        .filter(pl.col("raw_text").is_null(), pl.col("file_id").is_in(file_ids))
        .group_by("file_id")
        .agg(is_mostly_actions=2 * _parse_action().count() > pl.len())
    )
    return dict(results.iter_rows())


def _parse_action() -> pl.Expr:
    return pl.coalesce(
        pl.when(pl.col("action").str.contains(f"(?i)^(?:{pattern})$")).then(action.lit)
        for action, pattern in _ACTION_PATTERNS.items()
    )


def _is_delta_path(path: str, patterns: Sequence[str]) -> bool:
    """Match a glob in `patterns` with the whole `path`, or with its last segments."""
    return any(
        PurePosixPath(path).full_match(f"**/{pattern}", case_sensitive=False)
        for pattern in patterns
    )
