"""The audit: which changes in the diff are held, because a faulty file could explain them.

Every condition sets `hold_cause`. `holds.py` then keeps the published row of each such listing.
"""

from collections.abc import Collection, Iterator, Sequence

import polars as pl

from stock_pipeline.feeds.malformed_rows import explode_tokens
from stock_pipeline.publishing.audit_flags import flag_changes, is_removal
from stock_pipeline.publishing.diff import add_old_prefix, get_old
from stock_pipeline.publishing.feed_changes import FeedChanges
from stock_pipeline.publishing.queries import build_time_literal
from stock_pipeline.publishing.state import CommitInputs
from stock_pipeline.publishing.truncation import flag_truncated_rows, is_in_truncated_tail
from stock_pipeline.schemas.declarations import INTEGER, TEXT, TIME
from stock_pipeline.schemas.enums import HoldCause
from stock_pipeline.schemas.frames import build_null_column
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY
from stock_pipeline.settings.feeds import FeedSettings

# The published columns that `select_held_rows` reads.
HOLD_INPUT_COLUMNS = [*LISTING_KEY, "feed", "source_file", "source_row", "vin", "held_since"]
# A removal that this commit accepts is no longer one of the dealer's listings.
_DEALER_IN_FEED = ("old_feed", "dealer_id", "is_accepted_removal")


def audit_diff(
    diff: pl.DataFrame, published_rejected: pl.DataFrame, inputs: CommitInputs, feeds: FeedChanges
) -> pl.DataFrame:
    """Add `hold_cause`, `held_since`, `hold_file_id` and `is_operator_action` to `diff`."""
    diff = flag_changes(flag_truncated_rows(diff, inputs, feeds), inputs, feeds)
    # The first condition that a row satisfies gives its cause.
    causes = [
        pl.when(condition).then(cause)
        for cause, condition in _iter_hold_conditions(diff, published_rejected, inputs, feeds)
    ]
    diff = diff.with_columns(hold_cause=pl.coalesce(*causes, build_null_column("", TEXT)))
    if not diff["hold_cause"].count():
        return diff.with_columns(
            build_null_column("held_since", TIME), build_null_column("hold_file_id", INTEGER)
        )
    hold_cause, held_cause = pl.col("hold_cause"), pl.col("held_cause")
    is_same_hold = (hold_cause == held_cause) | (is_removal(held_cause) & is_removal(hold_cause))
    when_held, when_same_hold = pl.when(hold_cause.is_not_null()), pl.when(is_same_hold)
    now = build_time_literal(inputs.now)
    return diff.with_columns(
        held_since=when_held.then(when_same_hold.then(get_old("held_since")).otherwise(now)),
        hold_file_id=when_held.then(
            # A hold from stored format 1 has no file.
            pl.coalesce(
                when_same_hold.then(get_old("hold_file_id")),
                pl.when(feeds.is_from_new_delta()).then("file_id"),
                feeds.get_active_file_id(get_old("feed")),
            )
        ),
    )


def select_held_rows(
    stock: pl.DataFrame,
    rejected: pl.DataFrame,
    snapshot_rows: pl.DataFrame,
    new_feeds: Collection[str],
    settings: FeedSettings,
) -> pl.DataFrame:
    """Return the rows of `stock` that are held, or that new snapshots of `new_feeds` would hold.

    This anticipates the audit of the omissions from `snapshot_rows`, for the deltas of one run.
    """
    is_held = pl.col("held_since").is_not_null()
    if not new_feeds:
        return stock.filter(is_held)
    present = snapshot_rows.select(LISTING_KEY).unique().with_columns(is_present=True)
    diff = (
        add_old_prefix(stock["feed", "source_file", "source_row", "vin"])
        .hstack(stock["feed", *LISTING_KEY])
        .join(present, on=LISTING_KEY, how="left", maintain_order="left")
        .with_columns(
            pl.col("is_present").fill_null(False),
            is_omitted=pl.col("is_present").is_null(),
            is_absent=pl.col("is_present").is_null(),
            has_new_file=pl.col("feed").is_in(list(new_feeds)),
            was_published=True,
            **dict.fromkeys(("is_accepted_removal", "is_truncated", "is_truncation_point"), False),
        )
    )
    conditions = _iter_omission_conditions(diff, rejected, snapshot_rows, settings)
    starts_hold = pl.any_horizontal(False, *(condition for _, condition in conditions))
    return stock.filter(is_held | diff.with_columns(starts_hold=starts_hold)["starts_hold"])


def is_majority(flag: pl.Expr, group_columns: Sequence[str], settings: FeedSettings) -> pl.Expr:
    """Return whether `flag` is true for most rows of the group, as the settings define "most"."""
    exceeds_share = flag.sum() > (settings.hold_share * pl.len()).round(9)
    return (exceeds_share & (flag.sum() >= settings.hold_min_cars)).over(group_columns)


def is_hold_continued(
    is_omitted: pl.Expr, was_held: pl.Expr, has_new_file: pl.Expr, group_columns: Sequence[str]
) -> pl.Expr:
    """Continue a removal hold until a file restores part of it. The rest is then audited again."""
    is_partly_restored = (was_held & ~is_omitted & has_new_file).any().over(group_columns)
    return is_omitted & was_held & ~is_partly_restored


def _iter_hold_conditions(
    diff: pl.DataFrame, published_rejected: pl.DataFrame, inputs: CommitInputs, feeds: FeedChanges
) -> Iterator[tuple[pl.Expr, pl.Expr]]:
    """Yield each cause with its condition, except the conditions that no row can satisfy."""
    settings, held_cause = inputs.settings.feeds, pl.col("held_cause")
    is_omitted, has_new_file = pl.col("is_omitted"), pl.col("has_new_file")
    if diff["held_cause"].count():
        was_held = is_removal(held_cause)
        yield held_cause, is_hold_continued(is_omitted, was_held, has_new_file, _DEALER_IN_FEED)
        yield held_cause, _is_truncation_continued(settings)

    yield from _iter_omission_conditions(diff, published_rejected, inputs.listings, settings)

    has_new_row = has_new_file | feeds.is_from_new_delta()
    is_newly_resolved = has_new_row | pl.col("was_waiting")
    for cause, flag_name, is_new in (
        (HoldCause.IDENTIFIER_CHANGE, "has_vehicle_change", is_newly_resolved),
        (HoldCause.PRICE_CHANGE, "has_price_change", has_new_row),
    ):
        if diff[flag_name].any():
            starts = is_new & _is_most(diff[flag_name], settings)
            yield cause.lit, pl.col(flag_name) & (starts | held_cause.eq_missing(cause))

    if diff["is_truncated"].any():
        is_truncated = pl.col("is_truncated") & pl.col("was_published")
        was_held = held_cause == HoldCause.TRUNCATED_CELL
        yield HoldCause.TRUNCATED_CELL.lit, is_truncated & (has_new_row | was_held)


def _iter_omission_conditions(
    diff: pl.DataFrame,
    published_rejected: pl.DataFrame,
    listings: pl.DataFrame,
    settings: FeedSettings,
) -> Iterator[tuple[pl.Expr, pl.Expr]]:
    """Yield each cause, with its condition, for which an omission by a new file starts a hold."""
    if diff["is_omitted"].any():
        is_new_omission = pl.col("is_omitted") & pl.col("has_new_file")
        is_in_tail = is_in_truncated_tail(diff, published_rejected, listings, settings)
        yield HoldCause.MOST_OMITTED.lit, is_new_omission & _is_most(diff["is_absent"], settings)
        yield HoldCause.MALFORMED_ROW.lit, is_new_omission & _is_in_malformed_row(listings)
        yield HoldCause.TRUNCATED_FILE.lit, is_new_omission & is_in_tail


def _is_most(flags: pl.Series, settings: FeedSettings) -> pl.Expr:
    """Match the dealers and feeds for most of whose listings the column `flags` is true."""
    if flags.sum() < settings.hold_min_cars:
        return pl.lit(False)
    return is_majority(pl.col(flags.name), _DEALER_IN_FEED, settings)


def _is_truncation_continued(settings: FeedSettings) -> pl.Expr:
    """Continue a truncation hold until a file restores most of it.

    A second truncated file in another row order restores a few listings, and the others are then
    no longer the last ones.
    """
    was_truncated = pl.col("held_cause").eq_missing(HoldCause.TRUNCATED_FILE)
    is_still_omitted = was_truncated & pl.col("is_omitted")
    restored_share = (was_truncated & ~is_still_omitted).sum() / was_truncated.sum()
    return is_still_omitted & (restored_share.over("old_feed") <= settings.hold_share)


def _is_in_malformed_row(listings: pl.DataFrame) -> pl.Expr:
    """Match the published rows whose stock number or VIN is in a malformed row of their feed."""
    if not listings["raw_text"].count():
        return pl.lit(False)
    malformed_rows = listings.filter(pl.col("raw_text").is_not_null())
    tokens = explode_tokens(malformed_rows).select(pl.concat_str("feed", "token", separator="\0"))
    return pl.any_horizontal(
        pl.concat_str(get_old("feed"), identifier.str.to_uppercase(), separator="\0").is_in(
            tokens.to_series().implode()
        )
        for identifier in (pl.col("stock_no"), get_old("vin"))
    )
