"""What can be recovered from the text of a malformed row."""

import polars as pl

from stock_pipeline.schemas.enums import RejectionReason
from stock_pipeline.schemas.intermediate_tables import ROW_KEY

# The text between the delimiters of CSV and the punctuation of JSON.
_CELL = r"""[^,;|\t\n"{}\[\]:]+"""


def has_parse_error() -> pl.Expr:
    reasons = [RejectionReason.ROW_MALFORMED.value, RejectionReason.NO_IDENTIFIER.value]
    return pl.col("reason").is_in(reasons).fill_null(False)


def explode_tokens(malformed_rows: pl.DataFrame) -> pl.DataFrame:
    """Return one row per upper-case `token` of each `raw_text`: its cells, and then its words."""
    text = pl.col("raw_text").str.to_uppercase()
    tokens = pl.concat_list(text.str.extract_all(_CELL), text.str.extract_all(r"\w+"))
    return (
        malformed_rows.select(*ROW_KEY, "feed", token=tokens)
        .explode("token", empty_as_null=True)
        .with_columns(pl.col("token").str.strip_chars())
    )


def attribute_malformed_rows(rows: pl.DataFrame, files: pl.DataFrame) -> pl.DataFrame:
    """Set the `dealer_id` of each malformed row in `rows`, which otherwise is the file's default.

    It becomes the first dealer of the feed that the row names, or else the file's only dealer.
    """
    malformed_rows = rows.filter(pl.col("raw_text").is_not_null())
    if malformed_rows.is_empty():
        return rows
    dealers = (
        files.join(malformed_rows, on="feed", how="semi")
        .select("feed", dealer_id="dealers")
        .explode("dealer_id", empty_as_null=True)
        .drop_nulls()
        .unique()
        .with_columns(token=pl.col("dealer_id").str.to_uppercase())
    )
    named_dealers = (
        explode_tokens(malformed_rows)
        .join(dealers, on=["feed", "token"], maintain_order="left")
        .unique(ROW_KEY, keep="first")
        .select(*ROW_KEY, "dealer_id")
    )
    single_dealer_files = files.filter(pl.col("dealers").list.len() == 1).select(
        "file_id", dealer_id=pl.col("dealers").list.first()
    )
    only_dealers = malformed_rows.select(ROW_KEY).join(single_dealer_files, on="file_id")
    return rows.update(only_dealers, on=ROW_KEY).update(named_dealers, on=ROW_KEY)
