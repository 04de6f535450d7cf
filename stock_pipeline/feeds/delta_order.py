"""Which delta rows still apply, and in what order.

The result depends only on the files and their timestamps, and not on how they were batched.
"""

from datetime import timedelta

import polars as pl

from stock_pipeline.feeds.file_kinds import is_delta_row
from stock_pipeline.feeds.files import (
    FileKind,
    FileStatus,
    from_frame,
    is_delta_file,
    is_valid_file,
    sort_oldest_first,
)
from stock_pipeline.feeds.malformed_rows import has_parse_error
from stock_pipeline.schemas.enums import RowAction
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY, ROW_KEY
from stock_pipeline.settings.feeds import FeedSettings

_SUPERSEDED_DETAIL = "Later files replace all of its rows."


def order_deltas(
    rows: pl.DataFrame, files: pl.DataFrame, held_rows: pl.DataFrame, settings: FeedSettings
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return `rows` and `files` without what later files supersede.

    The remaining delta rows come last, oldest first, each in the feed of its dealer's snapshot.
    """
    is_active_delta = is_delta_file() & (pl.col("status") == FileStatus.TAKEN)
    delta_files = files.filter(is_active_delta)
    if delta_files.is_empty():
        return rows, files
    snapshot_rows = rows.select(*LISTING_KEY, "vin", "file_id", "feed", "action").filter(
        pl.col("action").is_null()
    )
    file_columns = delta_files.select(
        "file_id",
        "feed",
        "is_sparse",
        "dated_at",
        # A join copies these to every row, so reduce each to a scalar first.
        layout_id=pl.col("headers").rank("dense"),
        has_no_dealer=pl.col("dealers").list.len() == 0,
    )
    # Join and sort only the columns that the rules read, and gather the others by `row_index`.
    deltas = (
        rows.select(*LISTING_KEY, *ROW_KEY, "vin", "action", "reason")
        .with_row_index("row_index")
        .filter(is_delta_row())
        .join(file_columns, on="file_id")
    )
    known_rows = pl.concat([snapshot_rows, held_rows.select(snapshot_rows.columns)])
    deltas = _identify_listings(deltas, known_rows)
    covers = _find_covering_files(deltas["dealer_id"], snapshot_rows, files)
    ranks = _rank_files(files, pl.concat([deltas["file_id"], covers["file_id"]]).unique())
    deltas = deltas.join(ranks, on="file_id").sort("rank", "source_row")
    deltas = _drop_rows_before_snapshot(deltas, snapshot_rows, covers, ranks)
    deltas = _drop_overwritten_rows(deltas, rows, delta_files, settings)
    delta_rows = rows[deltas["row_index"]].with_columns(deltas.select(*LISTING_KEY, "feed"))

    # An empty delta stays active while it is the newest, because its feed's age counts from it.
    newest_files = delta_files.sort("dated_at", "file_id").unique("feed", keep="last")
    kept_ids = pl.concat([deltas["file_id"], newest_files.filter(rows=0)["file_id"]]).implode()
    when_superseded = pl.when(is_active_delta & ~pl.col("file_id").is_in(kept_ids))
    return (
        pl.concat([rows.filter(~is_delta_row()), delta_rows]),
        files.with_columns(
            status=when_superseded.then(FileStatus.SUPERSEDED.lit).otherwise("status"),
            detail=when_superseded.then(pl.lit(_SUPERSEDED_DETAIL)).otherwise("detail"),
        ),
    )


def _identify_listings(deltas: pl.DataFrame, known_rows: pl.DataFrame) -> pl.DataFrame:
    """Find the dealer of a row that names none, and the stock number of one with only a VIN."""

    def select_unique(frame: pl.DataFrame, keys: list[str], name: str) -> pl.DataFrame:
        """Return the value of `name` for each of `keys` that has only one."""
        pairs = frame.select(*keys, name).drop_nulls().unique()
        return pairs.unique(keys, keep="none").rename({name: f"{name} by {keys[-1]}"})

    has_no_dealer = pl.col("has_no_dealer")
    if deltas.select(has_no_dealer.any()).item():
        lookups = (["feed", "vin"], ["feed", "stock_no"], ["feed"])
        for keys in lookups:
            dealers = select_unique(known_rows.drop_nulls("stock_no"), keys, "dealer_id")
            deltas = deltas.join(dealers, on=keys, how="left")
        dealer_id = pl.coalesce(*(f"dealer_id by {keys[-1]}" for keys in lookups), "dealer_id")
        deltas = deltas.with_columns(
            dealer_id=pl.when(has_no_dealer).then(dealer_id).otherwise("dealer_id")
        )
    has_only_vin = pl.col("stock_no") == pl.col("vin")
    if deltas.select(has_only_vin.any()).item():
        keys = ["dealer_id", "vin"]
        numbered = pl.concat(
            frame.select(*keys, "stock_no").filter(~has_only_vin) for frame in (known_rows, deltas)
        )
        deltas = deltas.join(select_unique(numbered, keys, "stock_no"), on=keys, how="left")
        stock_no = pl.when(has_only_vin).then(pl.col("stock_no by vin"))
        deltas = deltas.with_columns(stock_no=pl.coalesce(stock_no, "stock_no"))
    return deltas


def _find_covering_files(
    dealer_ids: pl.Series, snapshot_rows: pl.DataFrame, files: pl.DataFrame
) -> pl.DataFrame:
    """Return the `dealer_id`, `file_id` and `feed` of the snapshots that state a dealer's stock.

    These are the active ones that list the dealer, and the first of a feed that ceased to.
    """
    is_selected = pl.col("dealer_id").is_in(dealer_ids.unique().implode())
    successors = (
        files.filter(is_valid_file(), kind=FileKind.SNAPSHOT)
        .sort(pl.coalesce("filename_timestamp", "modified_at"), "file_id")
        .select("feed", pl.col("file_id").shift(-1).over("feed"), dealer_id="dealers")
        .explode("dealer_id", empty_as_null=True)
        .with_columns(pl.col("dealer_id").fill_null(pl.col("feed")))
        .filter(is_selected)
        .unique(["feed", "dealer_id"], keep="last")
        .drop_nulls()
    )
    listing_files = snapshot_rows.select(successors.columns).filter(is_selected).unique()
    return pl.concat(
        [listing_files, successors.join(listing_files, on=["feed", "dealer_id"], how="anti")]
    )


def _rank_files(files: pl.DataFrame, file_ids: pl.Series) -> pl.DataFrame:
    ordered = sort_oldest_first(
        from_frame(files.filter(pl.col("file_id").is_in(file_ids.implode())))
    )
    return pl.DataFrame({"file_id": [file.file_id for file in ordered]}).with_row_index("rank")


def _drop_rows_before_snapshot(
    deltas: pl.DataFrame, snapshot_rows: pl.DataFrame, covers: pl.DataFrame, ranks: pl.DataFrame
) -> pl.DataFrame:
    """Drop each row that is older than its listing's snapshot or, without one, its dealer's."""
    listed = snapshot_rows.join(deltas, on=LISTING_KEY, how="semi")
    for name, snapshots, keys in (("own", listed, LISTING_KEY), ("dealer", covers, ["dealer_id"])):
        newest = (
            snapshots.join(ranks, on="file_id")
            .sort("rank")
            .unique(keys, keep="last")
            .select(*keys, pl.col("rank", "feed").name.prefix(f"{name}_"))
        )
        deltas = deltas.join(newest, on=keys, how="left", maintain_order="left")
    is_older = pl.col("rank") < pl.coalesce("own_rank", "dealer_rank")
    return deltas.filter(~is_older.fill_null(False)).with_columns(
        feed=pl.coalesce("own_feed", "dealer_feed", "feed")
    )


def _drop_overwritten_rows(
    deltas: pl.DataFrame, rows: pl.DataFrame, delta_files: pl.DataFrame, settings: FeedSettings
) -> pl.DataFrame:
    """Drop the rows that no longer affect the result, so that their number does not grow with age.

    An invalid row stays for `late_hours`. A deletion stays for as long as a snapshot lists the
    vehicle, and otherwise for `expire_days`, in case an older delta arrives late.
    """
    age = pl.lit(delta_files["dated_at"].max()) - pl.col("dated_at")
    is_valid = ~has_parse_error()
    is_delete = pl.col("action") == RowAction.DELETE
    is_old_deletion = (
        is_delete & pl.col("own_rank").is_null() & (age > timedelta(days=settings.expire_days))
    )
    is_kept = (
        pl.when(is_valid)
        .then(~_flag_overwritten_rows(deltas, rows) & ~is_old_deletion)
        .otherwise(age <= timedelta(hours=settings.late_hours))
    )
    return deltas.filter(is_kept)


def _flag_overwritten_rows(deltas: pl.DataFrame, rows: pl.DataFrame) -> pl.Series:
    """Flag each valid row of `deltas` that precedes a deletion, or that its next row repeats."""
    # Most listings have one row, so compare only the others.
    valid_rows = (
        deltas.select(*LISTING_KEY, is_valid=~has_parse_error()).with_row_index().filter("is_valid")
    )
    # The sort is stable, so each listing's rows become adjacent and stay in order.
    indexes = valid_rows.filter(pl.len().over(LISTING_KEY) > 1).sort(
        LISTING_KEY, maintain_order=True
    )["index"]
    repeated = deltas[indexes]
    chains = rows[repeated["row_index"]].with_columns(
        repeated.select("layout_id", "is_sparse", listing=pl.struct(LISTING_KEY).rle_id())
    )
    is_delete = pl.col("action") == RowAction.DELETE
    next_deleted = pl.when(is_delete).then("listing").backward_fill().shift(-1)
    # The next row describes the same vehicle, and has a value wherever this one does.
    compared = [pl.col(name) for name in ("listing", "layout_id", "vin", "make", "model")]
    has_same_values = pl.all_horizontal(
        pl.col(name).is_null() == pl.col(name).is_null().shift(-1) for name in rows.columns
    )
    is_repeated = pl.all_horizontal(
        *(column.eq_missing(column.shift(-1)) for column in (*compared, pl.col("is_sparse"))),
        ~pl.col("is_sparse") | has_same_values,
        ~is_delete,
    )
    is_overwritten = ((next_deleted == pl.col("listing")) | is_repeated).fill_null(False)
    flags = pl.repeat(False, deltas.height, eager=True)
    return flags.scatter(indexes, chains.select(is_overwritten).to_series())
