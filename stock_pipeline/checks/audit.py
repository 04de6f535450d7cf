"""Checks that report the audit's holds and warnings, and the retained keys."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

import polars as pl

from stock_pipeline.checks.results import (
    EXPIRY_RESULT_NAME,
    CheckResult,
    format_command,
    format_truncated_list,
)
from stock_pipeline.publishing.audit_flags import REMOVAL_CAUSES
from stock_pipeline.publishing.state import PublishedState
from stock_pipeline.schemas.enums import CheckName, HoldCause
from stock_pipeline.settings.models import Settings

_HOLD_EXPLANATIONS = {
    HoldCause.MOST_OMITTED: "omits most of the dealer's listings",
    HoldCause.TRUNCATED_FILE: "omits the previous file's last listings, as a truncated file does",
    HoldCause.TRUNCATED_CELL: "ends inside the listing's last cell, as a truncated file does",
    HoldCause.MALFORMED_ROW: "has them only in malformed rows",
    HoldCause.PRICE_CHANGE: "removes the price of most listings, or changes it implausibly",
    HoldCause.IDENTIFIER_CHANGE: "identifies most listings as other vehicles",
}
_REPORTED_REMOVAL_CAUSES = {*REMOVAL_CAUSES, HoldCause.TRUNCATED_CELL}
_RELEASE_JOB_HINT = "In the UI, the job release_holds takes the same provider and dealer."
_FIXES = {
    CheckName.LISTING_COUNT_DROP: "If a file is faulty, have it resent or launch rollback_file.",
    CheckName.PRICE_COVERAGE: "Map the price column in the provider's `columns` setting.",
    CheckName.PRICE_OUTLIERS: "They are published with `price_outlier` in `warnings`.",
    CheckName.INVALID_ROWS: "stock_rejected has each row.",
    CheckName.SCHEMA_CHANGE: "If a column was renamed, map it in the provider's `columns` setting.",
}
AUDIT_CHECK_NAMES = (
    CheckName.HELD_REMOVALS,
    CheckName.HELD_CHANGES,
    CheckName.RETAINED_KEYS,
    *_FIXES,
)

type _Rows = list[dict[str, Any]]


def check_published_state(
    provider: str, state: PublishedState, files: pl.DataFrame, settings: Settings
) -> list[CheckResult]:
    """Return a result for each of AUDIT_CHECK_NAMES. `files` supplies the paths by `file_id`."""
    holds = _join_paths(_count_holds(state.stock), files)
    failures = _join_paths(state.audit_failures, files)
    removals = [hold for hold in holds if hold["hold_cause"] in _REPORTED_REMOVAL_CAUSES]
    changes = [hold for hold in holds if hold["hold_cause"] not in _REPORTED_REMOVAL_CAUSES]
    return [
        _check_holds(CheckName.HELD_REMOVALS, provider, removals, settings),
        _check_holds(CheckName.HELD_CHANGES, provider, changes, settings),
        _check_retained_keys(provider, state.stock, settings),
        *(
            _check_failures(name, provider, [row for row in failures if row["check"] == name])
            for name in _FIXES
        ),
    ]


def describe_hold(cause: str, path: str | None) -> str:
    return f"{path or 'a file'} {_HOLD_EXPLANATIONS[HoldCause(cause)]}"


def _count_holds(stock: pl.DataFrame) -> pl.DataFrame:
    if not stock["hold_cause"].count():
        return pl.DataFrame()
    return (
        stock.select("dealer_id", "hold_cause", "held_since", file_id="hold_file_id")
        .drop_nulls("hold_cause")
        .group_by("dealer_id", "hold_cause", "file_id")
        .agg(pl.min("held_since"), count=pl.len())
        .sort("count", "dealer_id", descending=[True, False])
    )


def _count_retained_keys(stock: pl.DataFrame) -> pl.DataFrame:
    if not stock["retained_since"].count():
        return pl.DataFrame()
    return (
        stock.select("dealer_id", "source_file", "retention_reason", "retained_since")
        .drop_nulls()
        .group_by("dealer_id", "source_file", "retention_reason")
        .agg(pl.min("retained_since"), count=pl.len())
        .sort("count", "dealer_id", descending=[True, False])
    )


def _join_paths(rows: pl.DataFrame, files: pl.DataFrame) -> _Rows:
    """Return `rows`, each with the `path` of its `file_id` in `files`."""
    if rows.is_empty():
        return []
    paths = files[["file_id", "path"]]
    return rows.join(paths, on="file_id", how="left", maintain_order="left").to_dicts()


def _get_dealer_ids(rows: _Rows) -> list[str]:
    return list(dict.fromkeys(row["dealer_id"] for row in rows))


def _format_release(provider: str, dealer_id: str, *flags: str) -> str:
    return format_command("release", "--provider", provider, "--dealer", dealer_id, *flags)


def _describe_rollback(provider: str, path: str) -> str:
    command = format_command("rollback", "--provider", provider, "--file", path)
    return f" To withdraw the file, run {command}."


def _check_holds(name: CheckName, provider: str, holds: _Rows, settings: Settings) -> CheckResult:
    duration = timedelta(hours=settings.feeds.hold_hours)
    lines = [
        f"Dealer {hold['dealer_id']}: {hold['count']:,} listings are held until "
        f"{settings.format_time(hold['held_since'] + duration)}, because "
        f"{describe_hold(hold['hold_cause'], hold['path'])}. To accept the change, run "
        f"{_format_release(provider, hold['dealer_id'])}."
        for hold in holds
    ]
    message = (
        f"{format_truncated_list(lines, ' ')} {_RELEASE_JOB_HINT} A correct file also ends a hold."
    )
    held_count = sum(hold["count"] for hold in holds)
    return CheckResult.from_count(name, "held_count", held_count, message, _get_dealer_ids(holds))


def _check_retained_keys(provider: str, stock: pl.DataFrame, settings: Settings) -> CheckResult:
    retained = _count_retained_keys(stock).rows()
    duration = timedelta(days=settings.resolve.retain_key_days)
    lines = [
        f"Dealer {dealer_id}: {count:,} listings in {path} keep their previous key until "
        f"{settings.format_time(since + duration)}, and would otherwise be {reason}. Fix the cause "
        f"or, to delist them now, run {_format_release(provider, dealer_id, '--retained-keys')}."
        for dealer_id, path, reason, since, count in retained
    ]
    message = f"{format_truncated_list(lines, ' ')} {_RELEASE_JOB_HINT} Set its retained_keys."
    return CheckResult.from_count(
        CheckName.RETAINED_KEYS,
        "retained_count",
        sum(count for *_, count in retained),
        message,
        dict.fromkeys(dealer_id for dealer_id, *_ in retained),
    )


def _check_failures(name: CheckName, provider: str, failures: _Rows) -> CheckResult:
    # The message is truncated, so start with the failures that have not been notified yet.
    failures = sorted(failures, key=lambda row: row["failed_at"], reverse=True)
    warning = _summarize_failures(name, provider, [row for row in failures if not row["is_error"]])
    if name is not CheckName.LISTING_COUNT_DROP:
        return warning
    # An expiry is an alert of its own, so that a later warning is not sent as an error.
    errors = [row for row in failures if row["is_error"]]
    expiry = _summarize_failures(name, provider, errors, is_expiry=True)
    failed = [result for result in (expiry, warning) if not result.passed]
    result = CheckResult.from_count(
        name,
        "dealer_count",
        len(_get_dealer_ids(failures)),
        " ".join(result.message for result in failed),
        [*expiry.affected_ids, *warning.affected_ids],
        is_error=not expiry.passed,
    )
    return replace(
        result, parts=[replace(warning, name=name.value), replace(expiry, name=EXPIRY_RESULT_NAME)]
    )


def _summarize_failures(
    name: CheckName, provider: str, rows: _Rows, *, is_expiry: bool = False
) -> CheckResult:
    can_roll_back = name is CheckName.LISTING_COUNT_DROP and not is_expiry
    lines = [
        f"Dealer {row['dealer_id']}, {row['path'] or f'feed {row["feed"]}'}: {row['cause']}. "
        f"A later file clears this, as does {_format_release(provider, row['dealer_id'])}."
        + (_describe_rollback(provider, row["path"]) if can_roll_back and row["path"] else "")
        for row in rows
    ]
    fix = "Contact the provider." if is_expiry else _FIXES[name]
    # Each expiry has an id of its own, so that it is notified even if its dealer already was.
    affected_ids = dict.fromkeys(
        f"{row['dealer_id']} (expired feed {row['feed']}, {row['failed_at']:%Y-%m-%d})"
        if is_expiry
        else row["dealer_id"]
        for row in rows
    )
    return CheckResult.from_count(
        name,
        "dealer_count",
        len(_get_dealer_ids(rows)),
        f"{format_truncated_list(lines, ' ')} {_RELEASE_JOB_HINT} {fix}",
        affected_ids,
        is_error=is_expiry,
    )
