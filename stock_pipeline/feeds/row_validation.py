"""Row validation and deduplication, which determine the live listings of a snapshot."""

import polars as pl

from stock_pipeline.feeds.delta_merge import merge_deltas
from stock_pipeline.feeds.file_kinds import is_supplement_row
from stock_pipeline.feeds.files import from_frame, sort_oldest_first
from stock_pipeline.feeds.held_rows import prepend_held_rows
from stock_pipeline.feeds.malformed_rows import attribute_malformed_rows, has_parse_error
from stock_pipeline.feeds.snapshot import Snapshot
from stock_pipeline.ids import normalize_id, normalize_id_column
from stock_pipeline.schemas.enums import RejectionReason
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY, ROW_KEY
from stock_pipeline.settings.feeds import ProviderSettings

_EXCLUDED_DETAIL = "Excluded by the provider's `exclude` or `exclude_dealers` setting."


def is_live() -> pl.Expr:
    """Return whether a validated row is neither sold nor rejected."""
    return ~pl.col("sold") & pl.col("reason").is_null()


def is_invalid() -> pl.Expr:
    """Return whether a validated row is malformed, duplicated or without an identifier."""
    reasons = (
        RejectionReason.ROW_MALFORMED,
        RejectionReason.NO_IDENTIFIER,
        RejectionReason.DUPLICATE_STOCK_NO,
    )
    return pl.col("reason").is_in([reason.value for reason in reasons]).fill_null(False)


def is_excluded(provider_settings: ProviderSettings) -> pl.Expr:
    """Return whether `provider_settings` exclude a row's dealer or the whole provider."""
    if not provider_settings.exclude_dealers:
        return pl.lit(provider_settings.exclude)
    dealers = pl.lit(list(map(normalize_id, provider_settings.exclude_dealers)), pl.List(pl.String))
    return normalize_id_column(pl.col("dealer_id")).is_in(dealers) | provider_settings.exclude


def validate_rows(snapshot: Snapshot) -> pl.DataFrame:
    """Return the listings of `snapshot`, with deltas merged and `reason` and `detail` recomputed.

    Only parse errors are retained. Exclusions and duplicates depend on the settings and on other
    rows, which may have changed.
    """
    settings = snapshot.settings
    rows = attribute_malformed_rows(snapshot.rows.filter(~is_supplement_row()), snapshot.files)
    rows = rows.with_columns(pl.when(has_parse_error()).then(pl.col("reason", "detail")))
    rows = _reject_duplicates(rows, snapshot.files)
    rows = prepend_held_rows(rows, snapshot.held_rows, snapshot.files, settings)
    rows = merge_deltas(rows, snapshot.files, settings.autograb.placeholder_vin_prefixes)
    provider_settings = settings.get_provider(snapshot.provider)
    if not (provider_settings.exclude or provider_settings.exclude_dealers):
        return rows
    when_excluded = pl.when(is_excluded(provider_settings), ~has_parse_error())
    return rows.with_columns(
        reason=when_excluded.then(RejectionReason.EXCLUDED.lit).otherwise("reason"),
        detail=when_excluded.then(pl.lit(_EXCLUDED_DETAIL)).otherwise("detail"),
    )


def select_merged_sources(snapshot: Snapshot, listings: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `snapshot` that its validated `listings` do not contain unchanged."""
    if snapshot.rows["action"].null_count() == snapshot.rows.height:
        return snapshot.rows.clear()
    unchanged = listings.select(*ROW_KEY, "action").filter(pl.col("action").is_null())
    return snapshot.rows.join(unchanged, on=ROW_KEY, how="anti", maintain_order="left")


def _reject_duplicates(rows: pl.DataFrame, files: pl.DataFrame) -> pl.DataFrame:
    """Give a `reason` to the snapshot `rows` that repeat a listing and do not have one."""
    is_snapshot_row = pl.col("action").is_null() & pl.col("stock_no").is_not_null()
    repeated_rows = (
        rows[*LISTING_KEY, *ROW_KEY, "source_file", "action"]
        .filter(is_snapshot_row)
        .filter(pl.len().over(LISTING_KEY) > 1)
    )
    if repeated_rows.is_empty():
        return rows
    # Join only the key, because a join copies every column.
    details = rows.select(ROW_KEY).join(
        _describe_duplicates(repeated_rows, files), on=ROW_KEY, how="left", maintain_order="left"
    )["duplicate_detail"]
    when_duplicate = pl.when(pl.col("reason").is_null(), details.is_not_null())
    return rows.with_columns(
        reason=when_duplicate.then(RejectionReason.DUPLICATE_STOCK_NO.lit).otherwise("reason"),
        detail=when_duplicate.then(details).otherwise("detail"),
    )


def _describe_duplicates(repeated_rows: pl.DataFrame, files: pl.DataFrame) -> pl.DataFrame:
    """Return the `repeated_rows` that are not retained. `duplicate_detail` names the one that is.

    The last row of the latest file is retained, sold or not.
    """
    source_files = from_frame(files.join(repeated_rows, on="file_id", how="semi"))
    rank_by_file_id = {
        file.file_id: rank for rank, file in enumerate(sort_oldest_first(source_files))
    }
    detail = pl.format("Row {} of {} has the same stock number.", "source_row", "source_file")
    return (
        repeated_rows.sort(
            pl.col("file_id").replace_strict(rank_by_file_id, default=None, return_dtype=pl.Int64),
            "source_row",
        )
        .with_columns(duplicate_detail=detail)
        .with_columns(pl.col("duplicate_detail").last().over(LISTING_KEY))
        .filter(~pl.struct(LISTING_KEY).is_last_distinct())
        .select(*ROW_KEY, "duplicate_detail")
    )
