"""Reading the report's data from the lake."""

from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta

import polars as pl
import polars.selectors as cs

from stock_pipeline.checks.audit import describe_hold
from stock_pipeline.checks.results import format_truncated_list
from stock_pipeline.diagnostics.late_feeds import find_late_feeds
from stock_pipeline.diagnostics.published import read_publications
from stock_pipeline.diagnostics.remediation import REMEDIATIONS
from stock_pipeline.diagnostics.suggestions import read_suggestions
from stock_pipeline.errors import UsageError
from stock_pipeline.ids import is_dealer
from stock_pipeline.publishing.monitoring import is_monitored
from stock_pipeline.reporting.data import LISTINGS_SCHEMA, ListingStatus, ReportData
from stock_pipeline.resolution.tiers import get_tier_code
from stock_pipeline.schemas.datasets import (
    HISTORY_DATASET,
    LISTINGS_DATASET,
    RESOLVED_DATASET,
    PublishedMetadata,
)
from stock_pipeline.schemas.declarations import TEXT
from stock_pipeline.schemas.enums import HoldCause, RejectionReason
from stock_pipeline.schemas.published_tables import (
    AUTOGRAB_USAGE,
    STOCK_DEALERS,
    STOCK_INT,
    STOCK_REJECTED,
)
from stock_pipeline.settings.models import Settings
from stock_pipeline.steps.input_versions import InputName
from stock_pipeline.steps.read_monitoring import read_monitoring_rows
from stock_pipeline.storage.lake.dataset import Dataset, scan_part
from stock_pipeline.storage.lake.lake import Lake

_CHART_DAYS = 90
_HOLD_COLUMNS = ("hold_cause", "hold_file_id", "held_since")
_HOLD_REMEDIATION = "Have a correct file sent, or accept the change with the job release_holds."
_RETENTION_DETAIL = "The listing is unresolved, and keeps its previous key for a limited time."

type _Publications = Mapping[str, Dataset[PublishedMetadata]]


def read_report_data(
    settings: Settings, lake: Lake, provider_filter: str | None, dealer_filter: str | None
) -> ReportData:
    """Return the report of the market, of a provider or of one dealer, or raise UsageError."""
    publications = read_publications(lake, provider_filter)
    scope = "all providers" if provider_filter is None else ", ".join(publications)
    if dealer_filter is not None:
        provider, scope = _find_dealer(publications, dealer_filter)
        publications = {provider: publications[provider]}
    last_days = {provider: dataset.metadata.day for provider, dataset in publications.items()}
    days = [max(last_days.values()) - timedelta(days=age) for age in range(_CHART_DAYS)]
    histories = [lake.read_dataset(HISTORY_DATASET, provider) for provider in publications]
    monitoring = read_monitoring_rows(
        [*publications.values(), *histories], [*days, *last_days.values()]
    ).filter(is_dealer(dealer_filter))
    last_day = pl.col("provider").replace_strict(last_days, return_dtype=pl.Date)
    now = datetime.now(UTC).astimezone(settings.timezone)
    refused_files, late_feeds = _read_feed_problems(settings, lake, publications, dealer_filter)
    return ReportData(
        scope,
        days[0],
        now,
        dealer_filter is not None,
        monitoring.filter(pl.col("day") >= days[-1]),
        monitoring.filter(pl.col("day") == last_day),
        _read_listings(settings, lake, publications, dealer_filter),
        refused_files,
        late_feeds,
        _read_usage(publications, now.date()),
    )


def _find_dealer(publications: _Publications, dealer_filter: str) -> tuple[str, str]:
    """Return the provider and the id of the only dealer that `dealer_filter` matches."""
    dealers = (
        pl.concat(
            published.scan_part(table.name).select("provider", "dealer_id")
            for published in publications.values()
            # After an upgrade, stock_dealers is empty until the provider's next run.
            for table in (STOCK_DEALERS, STOCK_INT, STOCK_REJECTED)
        )
        .filter(is_dealer(dealer_filter))
        .unique("provider", maintain_order=True)
        .collect()
    )
    if dealers.is_empty():
        raise UsageError(
            f"--dealer {dealer_filter!r} has no listings. See dealer_id in stock_dealers."
        )
    if dealers.height > 1:
        raise UsageError(
            f"--dealer {dealer_filter!r} exists under several providers: "
            f"{format_truncated_list(dealers['provider'].to_list())}. Pass --provider too."
        )
    return dealers.item(0, "provider"), dealers.item(0, "dealer_id")


def _read_listings(
    settings: Settings, lake: Lake, publications: _Publications, dealer_filter: str | None
) -> pl.DataFrame:
    frames = [
        LISTINGS_SCHEMA.to_frame().lazy(),
        *(_scan_at_risk(settings, lake, *item) for item in publications.items()),
        *(_scan_rejected(lake, *item) for item in publications.items()),
    ]
    is_held = pl.col("status") == ListingStatus.HELD
    remediations = {reason.value: text for reason, text in REMEDIATIONS.items()}
    remediations |= {cause.value: _HOLD_REMEDIATION for cause in HoldCause}
    listings = (
        pl.concat(
            (frame.select(cs.by_name(*LISTINGS_SCHEMA, require_all=False)) for frame in frames),
            how="diagonal",
        )
        .filter(is_dealer(dealer_filter), pl.col("reason") != RejectionReason.EXCLUDED)
        .with_columns(remediation=pl.col("reason").replace_strict(remediations, return_dtype=TEXT))
        .sort("provider", "dealer_id", "reason", "stock_no", "source_row")
        .collect()
    )
    if dealer_filter is not None:  # a suggestion can come from another dealer's stock
        return listings
    line = pl.concat_str(pl.element().struct.field("key", "description"), separator=" ")
    lines = read_suggestions(lake, listings).list.eval(line).list.join("\n").replace("", None)
    return listings.with_columns(suggestions=pl.when(is_monitored() & ~is_held).then(lines))


def _read_feed_problems(
    settings: Settings, lake: Lake, publications: _Publications, dealer_filter: str | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the outstanding refused files, and the late feeds."""
    refused_frames, late_frames = [], []
    for provider, published in publications.items():
        listings = lake.require_dataset(LISTINGS_DATASET, provider)
        refused = listings.scan_part("refused").with_columns(provider=pl.lit(provider))
        if dealer_filter is not None:
            dealers = published.scan_part(STOCK_DEALERS.name).filter(is_dealer(dealer_filter))
            refused = refused.join(dealers, on="feed", how="semi")
        refused_frames.append(refused.select("provider", "path", "received_at", "detail"))
        late_frames.append(find_late_feeds(provider, listings, settings))
    return (
        pl.concat(refused_frames).sort("received_at", "path", descending=[True, False]).collect(),
        pl.concat(late_frames).filter(is_dealer(dealer_filter)),
    )


def _read_usage(publications: _Publications, today: date) -> pl.DataFrame:
    first_day = (today.replace(day=1) - timedelta(days=1)).replace(day=1)
    frames = (
        scan_part(part)
        for published in publications.values()
        for part in published.select_parts(AUTOGRAB_USAGE.name).values()
    )
    usage = pl.concat([AUTOGRAB_USAGE.create_empty_frame().lazy(), *frames], how="diagonal")
    return usage.filter(pl.col("day") >= first_day).collect()


def _scan_at_risk(
    settings: Settings, lake: Lake, provider: str, published: Dataset[PublishedMetadata]
) -> pl.LazyFrame:
    """Return the listings that are published only because of a hold or of key retention."""
    rows = (
        published.scan_part(STOCK_INT.name)
        .with_columns(reason=pl.coalesce("hold_cause", "retention_reason"))
        .drop_nulls("reason")
        .collect()
    )
    holds = rows.select(_HOLD_COLUMNS).drop_nulls("hold_cause").unique()
    files = lake.require_dataset(LISTINGS_DATASET, provider).read_part("files", ["file_id", "path"])
    paths, duration = dict(files.iter_rows()), timedelta(hours=settings.feeds.hold_hours)
    details = [
        f"Held until {settings.format_time(held_since + duration)}, "
        f"because {describe_hold(cause, paths.get(file_id))}."
        for cause, file_id, held_since in holds.iter_rows()
    ]
    holds = holds.with_columns(detail=pl.Series(details, dtype=TEXT), status=ListingStatus.HELD.lit)
    return (
        rows.lazy()
        .join(holds.lazy(), on=_HOLD_COLUMNS, how="left", nulls_equal=True)
        .with_columns(
            pl.col("status").fill_null(ListingStatus.RETAINED.lit),
            pl.col("detail").fill_null(_RETENTION_DETAIL),
        )
    )


def _scan_rejected(
    lake: Lake, provider: str, published: Dataset[PublishedMetadata]
) -> pl.LazyFrame:
    """Return `stock_rejected` with the `code` that a Redbook table lacks, where it is known."""
    rejected = published.scan_part(STOCK_REJECTED.name).with_columns(
        status=ListingStatus.REJECTED.lit
    )
    resolved = lake.read_dataset(RESOLVED_DATASET, provider)
    version = published.input_versions[InputName.LISTINGS]
    if not resolved or resolved.input_versions[InputName.LISTINGS] != version:  # a run is active
        return rejected.with_columns(code=pl.lit(None, TEXT))
    codes = resolved.scan_part("rows").select(
        "dealer_id", "stock_no", code=pl.coalesce("resolved_key", get_tier_code())
    )
    return rejected.join(codes, on=["dealer_id", "stock_no"], how="left", maintain_order="left")
