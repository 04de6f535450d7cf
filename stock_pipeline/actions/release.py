"""Releasing held listings or retained keys."""

from stock_pipeline.actions.result import ActionResult
from stock_pipeline.checks.results import format_truncated_list
from stock_pipeline.errors import UsageError
from stock_pipeline.ids import is_dealer
from stock_pipeline.scheduling.planner import RunPlanner
from stock_pipeline.schemas.datasets import PUBLISHED_DATASET
from stock_pipeline.schemas.published_tables import STOCK_DEALERS
from stock_pipeline.steps.operator_actions import ReleaseCounts, request_release
from stock_pipeline.storage.lake.lake import Lake
from stock_pipeline.storage.lake.published_parts import AUDIT_FAILURES_PART
from stock_pipeline.storage.state.releases import ReleaseKind


def release_listings(
    planner: RunPlanner, provider_filter: str | None, dealer_id: str | None, *, retained_keys: bool
) -> ActionResult:
    """Release the holds, or the `retained_keys`, of `provider_filter` and `dealer_id`.

    None selects every provider or every dealer. `dealer_id` must identify one dealer.
    """
    kind = ReleaseKind.RETAINED_KEYS if retained_keys else ReleaseKind.HOLDS
    subject = "retained keys" if retained_keys else "held listings"
    providers = _select_providers(planner, provider_filter, dealer_id)
    released = {
        provider: counts
        for provider in providers
        if any(counts := request_release(provider, dealer_id, kind, planner.lake, planner.state))
    }
    lines = [_describe_release(provider, counts, subject) for provider, counts in released.items()]
    return ActionResult(
        "\n".join(lines)
        or f"There are no {subject}" + (f" for dealer {dealer_id}." if dealer_id else "."),
        {
            "released_listing_count": sum(counts.listing_count for counts in released.values()),
            "cleared_warning_count": sum(counts.warning_count for counts in released.values()),
        },
        list(released),
    )


def _select_providers(
    planner: RunPlanner, provider_filter: str | None, dealer_id: str | None
) -> list[str]:
    providers = planner.list_providers(provider_filter)
    if dealer_id is None:
        return providers
    providers = [name for name in providers if _has_dealer(planner.lake, name, dealer_id)]
    if not providers:
        scope = f"provider {provider_filter!r}" if provider_filter else "any provider"
        raise UsageError(
            f"Dealer {dealer_id!r} does not exist under {scope}. "
            "Pass a `dealer_id` from stock_dealers."
        )
    if len(providers) > 1 and provider_filter is None:
        raise UsageError(
            f"Dealer {dealer_id!r} exists under {format_truncated_list(providers)}. "
            "Select one with --provider, or with `provider` in the job's config."
        )
    return providers


def _describe_release(provider: str, counts: ReleaseCounts, subject: str) -> str:
    text = f"{provider}: released {counts.listing_count:,} {subject}"
    if counts.warning_count:
        text += f", and cleared {counts.warning_count:,} audit warnings"
    return f"{text}."


def _has_dealer(lake: Lake, provider: str, dealer_id: str) -> bool:
    published = lake.read_dataset(PUBLISHED_DATASET, provider)
    # A dealer that only malformed rows name can have an audit failure and no other row.
    return published is not None and any(
        published.read_part(name, ["dealer_id"]).filter(is_dealer(dealer_id)).height
        for name in (STOCK_DEALERS.name, AUDIT_FAILURES_PART)
    )
