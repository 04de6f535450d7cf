"""The summary of a command's runs, and its exit code."""

from collections import Counter
from collections.abc import Sequence

from stock_pipeline.cli.output import ExitCode, error_console, print_line, print_table
from stock_pipeline.runner.messages import RunSummary
from stock_pipeline.schemas.datasets import PUBLISHED_DATASET
from stock_pipeline.storage.lake.lake import Lake
from stock_pipeline.storage.sources.inbox import describe_misplaced_file

# Only deltas and supplements have these counts.
_OPTIONAL_TITLES = ("deleted", "superseded", "merged", "unmatched")
# Column title -> attribute of RowCounts.
_COUNT_NAMES = {"rows in": "input_count"} | {
    title: f"{title}_count"
    for title in ("published", "rejected", "sold", "held", "carried", *_OPTIONAL_TITLES)
}


def print_summary(
    lake: Lake,
    summaries: list[RunSummary],
    warnings: Sequence[str],
    misplaced_files: Sequence[str],
    elapsed_seconds: float,
) -> ExitCode:
    summaries = sorted(summaries, key=lambda summary: summary.spec.provider or "")
    published = [summary for summary in summaries if summary.spec.provider and not summary.errors]
    if published:
        _print_row_counts(lake, published)
    misplaced_warnings = [f"warning: {describe_misplaced_file(path)}" for path in misplaced_files]
    print_problems(summaries, [*warnings, *misplaced_warnings])

    if any(summary.errors for summary in summaries):
        return ExitCode.FAILED
    if count := len(published):
        print_line(f"Published {count} provider{'s' * (count > 1)} in {elapsed_seconds:.1f} s.")
    else:
        print_line("No provider is stale.")
    checks = (check for summary in summaries for check in summary.failed_checks)
    requires_action = misplaced_files or any(check.requires_action for check in checks)
    return ExitCode.ACTION_REQUIRED if requires_action else ExitCode.SUCCESS


def print_problems(summaries: list[RunSummary], warnings: Sequence[str] = ()) -> None:
    """Print `warnings`, and the warnings, failed checks and errors in `summaries`."""
    for warning in sorted(
        {*warnings, *(text for summary in summaries for text in summary.warnings)}
    ):
        print_line(warning, "yellow")
    for summary in summaries:
        for check in summary.failed_checks:
            level, style = ("error", "red") if check.is_error else ("warning", "yellow")
            print_line(f"{level}: {summary.spec.label}: {check.message}", style)
        for error in summary.errors:
            print_line(f"failed: {summary.spec.label}: {error.message}", "red", error_console)


def _print_row_counts(lake: Lake, summaries: list[RunSummary]) -> None:
    rows: list[dict[str, int]] = []
    method_counts, reason_counts = Counter[str](), Counter[str]()
    for summary in summaries:
        metadata = lake.require_dataset(PUBLISHED_DATASET, summary.spec.provider).metadata
        counts = {title: getattr(metadata.row_counts, name) for title, name in _COUNT_NAMES.items()}
        rows.append(counts | {"calls": summary.request_count})
        method_counts.update(metadata.method_counts)
        reason_counts.update(metadata.reason_counts)
    totals = {title: sum(row[title] for row in rows) for title in rows[0]}
    titles = [title for title, total in totals.items() if total or title not in _OPTIONAL_TITLES]
    labelled_rows = [(s.spec.label, row) for s, row in zip(summaries, rows, strict=True)]
    if len(rows) > 1:
        labelled_rows.append(("total", totals))
    print_line()
    print_table(
        ["provider", *titles],
        ([label, *(row[title] for title in titles)] for label, row in labelled_rows),
    )
    print_line()
    _print_counts("Published by tier", method_counts)
    _print_counts("Rejected by reason", reason_counts)
    print_line()


def _print_counts(title: str, counts: Counter[str]) -> None:
    if counts:
        items = (f"{name} {count:,}" for name, count in counts.most_common())
        print_line(f"{title}: {', '.join(items)}")
