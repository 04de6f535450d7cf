"""Column inference must not change the dealer id or stock number of an existing feed's listings."""

from collections import defaultdict
from functools import cached_property

import polars as pl

from stock_pipeline.feeds.files import FeedFile, FileStatus, is_valid_file
from stock_pipeline.schemas.enums import RejectionReason
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY


class FeedIdentifiers:
    """Tracks which feeds have done without a `dealer_id` or `stock_no` column."""

    def __init__(self, files: pl.DataFrame, rows: pl.DataFrame) -> None:
        """`files` are the known files, and `rows` those of the active ones."""
        self._files, self._rows = files, rows
        self._file_ids_by_cleared_field = defaultdict[str, list[int]](list)

    def add_file(self, file: FeedFile) -> None:
        """Withdraw each of the `inferred_ids` of `file` that its feed has not had."""
        if not (file.inferred_ids and file.rows):
            return
        fields = self._fields_by_feed.setdefault(file.feed, set(file.columns))
        for field in set(file.inferred_ids) - fields:
            self._file_ids_by_cleared_field[field].append(file.file_id)
            file.columns = [name for name in file.columns if name != field]
            if field == "dealer_id":
                file.dealers = []

    def clear_new_identifiers(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return `rows` as if their files lacked the columns that `add_file` withdrew."""
        if not self._file_ids_by_cleared_field:
            return rows
        lacks_dealer, lacks_stock_no = (
            pl.col("file_id").is_in(self._file_ids_by_cleared_field[field]) for field in LISTING_KEY
        )
        when_unidentified = pl.when(
            lacks_stock_no, pl.col("vin").is_null(), pl.col("reason").is_null()
        )
        return rows.with_columns(
            pl.when(~lacks_dealer).then(pl.col("dealer_id")),
            stock_no=pl.when(lacks_stock_no).then("vin").otherwise("stock_no"),
            reason=when_unidentified.then(RejectionReason.NO_IDENTIFIER.lit).otherwise("reason"),
            detail=when_unidentified.then(pl.lit("The row has no VIN.")).otherwise("detail"),
        )

    @cached_property
    def _fields_by_feed(self) -> dict[str | None, set[str]]:
        """Return the identifier fields of each feed's last file that had rows."""
        # Stored format 1 has no `columns`, so the rows show whether there were stock numbers.
        numbered_ids = self._rows.filter(pl.col("stock_no").ne_missing(pl.col("vin")))["file_id"]
        has_stock_no = pl.col("columns").list.contains("stock_no") | pl.col("file_id").is_in(
            numbered_ids.unique().implode()
        )
        last_files = (
            self._files.filter(is_valid_file(), pl.col("rows") > 0)
            .sort(pl.col("status") == FileStatus.TAKEN, "file_id")
            .unique("feed", keep="last")
            .select("feed", dealer_id=pl.col("dealers").list.len() > 0, stock_no=has_stock_no)
        )
        return {
            row["feed"]: {field for field in LISTING_KEY if row[field]}
            for row in last_files.to_dicts()
        }
