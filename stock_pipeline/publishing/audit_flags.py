"""The audit's input: how each listing changed, and whether its previous hold still applies."""

from datetime import datetime, timedelta

import polars as pl

from stock_pipeline.feeds.files import FileStatus
from stock_pipeline.publishing.diff import IDENTIFIER_COLUMNS, get_old, has_changed
from stock_pipeline.publishing.feed_changes import FeedChanges
from stock_pipeline.publishing.key_retention import WAITING_REASONS
from stock_pipeline.publishing.queries import build_time_literal, flag_rows, is_among
from stock_pipeline.publishing.state import CommitInputs, ReleaseTimes, is_released
from stock_pipeline.resolution.retired_keys import is_key_replacement
from stock_pipeline.schemas.declarations import TEXT
from stock_pipeline.schemas.enums import HoldCause, RejectionReason, ResolutionMethod
from stock_pipeline.schemas.frames import build_null_column
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY
from stock_pipeline.settings.feeds import FeedSettings

REMOVAL_CAUSES = [
    cause.value
    for cause in (HoldCause.MOST_OMITTED, HoldCause.TRUNCATED_FILE, HoldCause.MALFORMED_ROW)
]
# The columns whose change the audit attributes to a file.
AUDITED_COLUMNS = ("price", "make", *IDENTIFIER_COLUMNS)


def flag_changes(diff: pl.DataFrame, inputs: CommitInputs, feeds: FeedChanges) -> pl.DataFrame:
    """Add to `diff` the flags from which the audit decides its holds."""
    diff = _join_baseline(diff, inputs.reparsed_listings)
    diff = _flag_previous_holds(diff, inputs, feeds)
    return _flag_new_changes(diff, inputs, feeds)


def is_hold_over(
    held_since: pl.Expr, now: datetime, release_times: ReleaseTimes, settings: FeedSettings
) -> pl.Expr:
    cutoff = build_time_literal(now - timedelta(hours=settings.hold_hours))
    has_timed_out = (held_since <= cutoff).fill_null(False)
    return has_timed_out | is_released(held_since, release_times)


def is_removal(hold_cause: pl.Expr) -> pl.Expr:
    return is_among(hold_cause, REMOVAL_CAUSES)


def _join_baseline(diff: pl.DataFrame, reparsed_listings: pl.DataFrame | None) -> pl.DataFrame:
    """Add the `base_*` columns: each listing as its previous file gives it with today's settings.

    A change that the settings explain is then not attributed to a file.
    """
    if reparsed_listings is None:
        columns = [diff[f"old_{name}"].alias(f"base_{name}") for name in AUDITED_COLUMNS]
        return diff.hstack([*columns, diff["was_published"].alias("is_in_baseline")])
    reparsed = reparsed_listings.unique(LISTING_KEY, keep="last").select(
        *LISTING_KEY, pl.col(AUDITED_COLUMNS).name.prefix("base_"), is_in_baseline=True
    )
    # A held row comes from an earlier file than the reparsed one, so it is its own baseline.
    was_held = get_old("held_since").is_not_null()
    return diff.join(reparsed, on=LISTING_KEY, how="left", maintain_order="left").with_columns(
        *(
            pl.when(was_held).then(get_old(name)).otherwise(f"base_{name}").alias(f"base_{name}")
            for name in AUDITED_COLUMNS
        ),
        is_in_baseline=pl.col("was_published")
        & (was_held | pl.col("is_in_baseline").is_not_null()),
    )


def _flag_previous_holds(
    diff: pl.DataFrame, inputs: CommitInputs, feeds: FeedChanges
) -> pl.DataFrame:
    """Add `held_cause` for each hold that can continue, and flags for the accepted changes."""
    if not (diff["old_held_since"].count() or diff["old_hold_cause"].count()):
        return diff.with_columns(
            build_null_column("held_cause", TEXT),
            is_accepted_removal=False,
            is_accepted_vehicle=False,
            is_accepted_price=False,
        )
    settings, feed, old_cause = inputs.settings.feeds, get_old("feed"), get_old("hold_cause")
    is_accepted = is_hold_over(get_old("held_since"), inputs.now, inputs.hold_releases, settings)
    rolled_back_ids = inputs.files.filter(status=FileStatus.ROLLED_BACK)["file_id"]
    # While a later file stays active, rolling back the file that started a hold does not end it.
    is_void = is_among(get_old("hold_file_id"), rolled_back_ids) & feeds.is_rolled_back(feed)
    is_void |= feeds.get_active_file_id(feed).is_null()
    # Acceptance covers only the change that was held, as the same commit may have a new file.
    return diff.with_columns(
        held_cause=pl.when(~is_accepted, ~is_void, ~feeds.is_from_new_delta()).then(old_cause),
        is_accepted_removal=is_accepted & is_removal(old_cause) & ~pl.col("is_present"),
        is_accepted_vehicle=is_accepted & old_cause.eq_missing(HoldCause.IDENTIFIER_CHANGE),
        # Another vehicle also has another price.
        is_accepted_price=is_accepted & ~is_removal(old_cause),
    )


def _flag_new_changes(diff: pl.DataFrame, inputs: CommitInputs, feeds: FeedChanges) -> pl.DataFrame:
    """Add a flag for each kind of change that can be held, unless it has been accepted."""
    feed, is_in_baseline = get_old("feed"), pl.col("is_in_baseline")
    is_live = pl.col("is_present") & ~pl.col("sold")
    is_live &= pl.col("reason").ne_missing(RejectionReason.EXCLUDED)
    # Identifiers that waited for a lookup or a cipher key are audited once they resolve.
    was_waiting = is_among(get_old("retention_reason"), WAITING_REASONS)
    diff = diff.with_columns(
        is_audited=is_in_baseline & is_live,
        is_omitted=is_in_baseline & ~pl.col("is_present") & ~pl.col("is_accepted_removal"),
        has_new_file=feeds.has_new_file(feed),
        was_waiting=was_waiting & ~feeds.is_rolled_back(feed),
    )
    is_audited = pl.col("is_audited")
    was_override = get_old("resolution_method").eq_missing(ResolutionMethod.OVERRIDE)
    return diff.with_columns(
        # `is_absent` measures a snapshot's omissions, which a new delta must not conceal.
        is_absent=pl.col("is_omitted") | _is_only_in_new_delta(inputs.merged_sources, feeds),
        has_price_change=(is_audited & _has_suspect_price(inputs.settings.feeds)).fill_null(False),
        has_vehicle_change=flag_rows(
            diff,
            is_audited & (_has_other_key() | _has_suspect_key()),
            lambda: _has_other_vehicle(inputs.overrides) & ~pl.col("is_accepted_vehicle"),
        ),
        is_operator_action=(
            is_released(get_old("held_since"), inputs.hold_releases)
            | is_released(get_old("retained_since"), inputs.key_releases)
            | feeds.is_rolled_back(feed)
            | _is_override()
            | (was_override & pl.col("reason").is_not_null() & ~pl.col("has_new_file"))
            | ~is_in_baseline
        ),
    )


def _is_only_in_new_delta(merged_sources: pl.DataFrame, feeds: FeedChanges) -> pl.Expr:
    """Match the published listings that a new delta updates, and that no snapshot has."""
    if not (feeds.new_delta_ids and feeds.new_file_feeds):
        return pl.lit(False)
    key = pl.concat_str(LISTING_KEY, separator="\0")
    snapshot_keys = merged_sources.select(key.filter(pl.col("action").is_null())).to_series()
    return pl.col("is_audited") & feeds.is_from_new_delta() & ~key.is_in(snapshot_keys.implode())


def _has_suspect_price(settings: FeedSettings) -> pl.Expr:
    price, base_price = pl.col("price").cast(pl.Float64), pl.col("base_price").cast(pl.Float64)
    factor = settings.hold_price_factor
    is_implausible = (price * factor < base_price) | (price > base_price * factor)
    is_comparable = pl.col("base_price").is_not_null() & ~pl.col("is_accepted_price")
    return is_comparable & (pl.col("price").is_null() | is_implausible)


def _has_other_vehicle(overrides: pl.DataFrame) -> pl.Expr:
    """Match the rows whose new identifiers give another key, or a suspect one."""
    has_other_key = _has_other_key() & ~is_key_replacement(overrides, _has_other_key())
    has_new_identifiers = pl.col("was_waiting") | has_changed(*IDENTIFIER_COLUMNS, prefix="base_")
    return (has_new_identifiers & has_other_key & ~_is_override()) | (
        (has_new_identifiers | has_changed("make", prefix="base_")) & _has_suspect_key()
    )


def _has_other_key() -> pl.Expr:
    return pl.col("redbook_vehicle_key") != get_old("redbook_vehicle_key")


def _has_suspect_key() -> pl.Expr:
    # An override hides the key that the file gives, so it neither starts nor ends a hold.
    was_identifier_change = get_old("hold_cause").eq_missing(HoldCause.IDENTIFIER_CHANGE)
    is_mismatch = pl.col("reason") == RejectionReason.MAKE_MISMATCH
    return is_mismatch | (_is_override() & was_identifier_change)


def _is_override() -> pl.Expr:
    return pl.col("resolution_method").eq_missing(ResolutionMethod.OVERRIDE)
