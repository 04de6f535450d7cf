"""Evidence that a delimited file is truncated: a partial last cell, or an omitted tail."""

import polars as pl

from stock_pipeline.feeds.files import FileStatus, is_valid_file
from stock_pipeline.publishing.diff import get_old, has_changed
from stock_pipeline.publishing.feed_changes import FeedChanges
from stock_pipeline.publishing.queries import is_among, run_query
from stock_pipeline.publishing.state import CommitInputs
from stock_pipeline.schemas.declarations import INTEGER
from stock_pipeline.schemas.enums import HoldCause, RejectionReason
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY, ROW_KEY
from stock_pipeline.schemas.last_cell import expand_last_cell
from stock_pipeline.settings.feeds import FeedSettings

_RECENT_FILE_COUNT = 4  # a truncated file may be sent again before it is fixed
_TRUNCATED_ROW_DETAIL = "The file has no final line terminator, and appears to end inside this row."


def flag_truncated_rows(
    diff: pl.DataFrame, inputs: CommitInputs, feeds: FeedChanges
) -> pl.DataFrame:
    """Add `is_truncated`, for a row whose last cell is incomplete, and `is_truncation_point`.

    The latter marks the published row that a truncated row is a prefix of. A truncated row that has
    no published row to keep is rejected.
    """
    diff = diff.with_columns(is_truncated=False, is_truncation_point=False)
    files = _select_unterminated_files(inputs.files)
    if files.is_empty():
        return diff
    diff = diff.with_row_index()
    truncated_indexes, point_indexes = _find_truncated_rows(diff, files, feeds)
    is_truncated = pl.col("index").is_in(truncated_indexes.implode())
    when_rejected = pl.when(is_truncated & ~pl.col("was_published"))
    return diff.with_columns(
        redbook_vehicle_key=when_rejected.then(None).otherwise("redbook_vehicle_key"),
        resolved_key=when_rejected.then(None).otherwise("resolved_key"),
        reason=when_rejected.then(RejectionReason.ROW_MALFORMED.lit).otherwise("reason"),
        detail=when_rejected.then(pl.lit(_TRUNCATED_ROW_DETAIL)).otherwise("detail"),
        is_truncated=is_truncated,
        is_truncation_point=pl.col("index").is_in(point_indexes.implode()),
    ).drop("index")


def is_in_truncated_tail(
    diff: pl.DataFrame,
    published_rejected: pl.DataFrame,
    listings: pl.DataFrame,
    settings: FeedSettings,
) -> pl.Expr:
    """Match the rows in a run of omitted listings at the end of the file that they came from.

    The run must be long, unless the feed's new file ends in a truncated row.
    """
    max_run_length = diff["is_absent"].sum() + published_rejected.height
    is_possible = max_run_length >= settings.truncation_min_listings or diff["is_truncated"].any()
    if not (is_possible and (diff["is_omitted"] & diff["has_new_file"]).any()):
        return pl.lit(False)
    row_number = pl.col("source_row")
    last_kept_row = pl.min_horizontal(
        row_number.filter(~pl.col("is_absent")).max().fill_null(0),
        row_number.filter("is_truncation_point").min() - 1,
    )
    is_long = (pl.col("count") >= settings.truncation_min_listings) & (
        pl.col("count") >= (settings.truncation_share * pl.col("len")).round(9)
    )
    truncated = run_query(
        _select_previous_rows(diff, published_rejected, listings)
        .group_by("feed", "source_file")
        .agg(pl.len(), last_kept_row=last_kept_row, count=(row_number > last_kept_row).sum())
        .filter(is_long | is_among(pl.col("feed"), diff["feed"].filter(diff["is_truncated"])))
        .unique("source_file")
    )
    if truncated.is_empty():
        return pl.lit(False)
    return get_old("source_row") > get_old("source_file").replace_strict(
        truncated["source_file"], truncated["last_kept_row"], default=None, return_dtype=INTEGER
    )


def _select_previous_rows(
    diff: pl.DataFrame, published_rejected: pl.DataFrame, listings: pl.DataFrame
) -> pl.LazyFrame:
    """Return the position of each row in the previous files, and whether it is now omitted."""
    position = ["feed", "source_file", "source_row"]
    # Accepted removals are in neither file, so they neither extend nor end the run.
    is_in_file = pl.col("is_omitted") | (pl.col("is_present") & pl.col("was_published"))
    published = (
        diff.lazy()
        .select(
            *(get_old(name).alias(name) for name in position),
            "is_absent",
            "is_truncation_point",
            is_in_file=is_in_file,
        )
        .filter("is_in_file")
        .drop("is_in_file")
    )
    # Rejected listings count too, because a truncation does not distinguish them.
    rejected = published_rejected[[*LISTING_KEY, *position]].drop_nulls()
    present = (
        listings[list(LISTING_KEY)]
        .lazy()
        .filter(pl.col("stock_no").is_in(rejected["stock_no"].implode()))
        .unique()
        .with_columns(is_present=True)
    )
    rejected_rows = (
        rejected.lazy()
        .join(present, on=LISTING_KEY, how="left")
        .select(*position, is_absent=pl.col("is_present").is_null(), is_truncation_point=False)
    )
    return pl.concat([published, rejected_rows])


def _select_unterminated_files(files: pl.DataFrame) -> pl.DataFrame:
    """Return the ROW_KEY of each active file's last row that has no line terminator.

    `has_lost_terminator` says that a recent file of the feed, with the same header, had one.
    """
    if not files["unterminated_row"].count():
        return files.clear()
    is_unterminated = pl.col("unterminated_row").is_not_null()
    active_files = files.filter(is_unterminated, status=FileStatus.TAKEN)
    layout = ("feed", "headers")
    recent_files = (
        files.filter(is_valid_file(), pl.col("rows") > 0)
        .group_by(layout)
        .agg(has_lost_terminator=(~is_unterminated).tail(_RECENT_FILE_COUNT).any())
    )
    return active_files.join(recent_files, on=layout).select(
        "file_id", "has_lost_terminator", source_row="unterminated_row"
    )


def _find_truncated_rows(
    diff: pl.DataFrame, files: pl.DataFrame, feeds: FeedChanges
) -> tuple[pl.Series, pl.Series]:
    """Return the `index` of each truncated last row of `files`, and of each truncation point."""
    diff = diff.with_columns(expand_last_cell(), expand_last_cell("old_"))
    last_rows = diff.join(files, on=ROW_KEY).filter(~pl.col("sold"))
    # A hold that was accepted must not start again until another file arrives.
    is_comparable = feeds.has_comparable_file(pl.col("feed"))
    is_comparable |= get_old("hold_cause") == HoldCause.TRUNCATED_CELL
    # A delta's last column need not be that of the published row, but is often the price.
    is_truncated_delta_row = (
        feeds.is_from_new_delta() | (get_old("hold_cause") == HoldCause.TRUNCATED_CELL)
    ) & (
        (pl.col("last_cell") == pl.col("price").cast(INTEGER).cast(pl.String))
        & _is_prefix_of(get_old("price").cast(INTEGER).cast(pl.String))
    )
    own_prefixes = last_rows.filter(
        (is_comparable & _is_prefix_of(get_old("last_cell"))) | is_truncated_delta_row
    )
    renamed = _match_truncated_identifiers(last_rows, diff)
    short_rows = _select_short_rows(
        last_rows.filter("has_lost_terminator", is_comparable | ~pl.col("was_published")), diff
    )
    truncated_indexes = pl.concat([own_prefixes["index"], renamed["index"], short_rows["index"]])
    point_indexes = pl.concat([own_prefixes["index"], renamed["index_omitted"]])
    return truncated_indexes, point_indexes


def _is_prefix_of(previous_cell: pl.Expr) -> pl.Expr:
    cell = pl.col("last_cell").fill_null("")
    return previous_cell.str.starts_with(cell) & (previous_cell != cell)


def _match_truncated_identifiers(last_rows: pl.DataFrame, diff: pl.DataFrame) -> pl.DataFrame:
    """Pair `last_rows` with the omitted rows whose truncated identifier they have."""
    omitted = (
        diff.lazy()
        .filter("was_published", ~pl.col("is_present"))
        .select(
            "index",
            "stock_no",
            *(get_old(name).alias(name) for name in ("feed", "vin", "last_cell")),
        )
        .collect()
    )
    is_same_listing = (
        has_changed("price", "vin", "supplied_key", "odometer_km")
        & (pl.col("stock_no") == pl.col("last_cell"))
        & (pl.col("stock_no_omitted") == pl.col("last_cell_omitted"))
    )
    is_same_listing |= pl.col("stock_no") == pl.col("stock_no_omitted")
    is_same_listing |= pl.col("vin") == pl.col("vin_omitted")
    return last_rows.join(omitted, on="feed", suffix="_omitted").filter(
        _is_prefix_of(pl.col("last_cell_omitted")), is_same_listing
    )


def _select_short_rows(last_rows: pl.DataFrame, diff: pl.DataFrame) -> pl.DataFrame:
    """Return `last_rows` whose last cell is shorter than before or, if new, than all others."""

    def get_length(cell: pl.Expr) -> pl.Expr:
        return cell.str.len_chars().fill_null(0)

    length = get_length(pl.col("last_cell"))
    when_present = pl.when("is_present")
    other_lengths = (
        diff.select(
            "index", *(when_present.then(n).otherwise(get_old(n)) for n in ("feed", "last_cell"))
        )
        .join(last_rows, on="feed", how="semi")
        .join(last_rows, on="index", how="anti")
        .group_by("feed")
        .agg(min_length=length.min())
    )
    expected_length = (
        pl.when("was_published").then(get_length(get_old("last_cell"))).otherwise("min_length")
    )
    return last_rows.join(other_lengths, on="feed", how="left").filter(length < expected_length)
