import re
from types import SimpleNamespace

import pytest

from stock_pipeline.checks.results import CheckResult
from stock_pipeline.cli.summary import print_summary
from stock_pipeline.runner.messages import RunError, RunSummary
from stock_pipeline.scheduling.run_spec import RunSpec
from stock_pipeline.schemas.datasets import PublishedMetadata, RowCounts
from stock_pipeline.schemas.enums import CheckName

ROW_COUNTS = {
    "one": RowCounts(
        input_count=11,
        published_count=5,
        rejected_count=3,
        sold_count=2,
        held_count=1,
        carried_count=4,
    ),
    "two": RowCounts(input_count=100, published_count=50, rejected_count=30, sold_count=20),
    "delta": RowCounts(
        input_count=9, published_count=6, rejected_count=0, sold_count=0, deleted_count=3
    ),
}


class StubLake:
    def require_dataset(self, _, provider):
        metadata = PublishedMetadata.model_construct(
            row_counts=ROW_COUNTS[provider], method_counts={}, reason_counts={}
        )
        return SimpleNamespace(metadata=metadata)


def make_summary(provider="one", **fields):
    return RunSummary(RunSpec.from_provider(provider), **fields)


def test_print_summary_two_providers_prints_each_count_in_its_own_column(capsys):
    summaries = [make_summary("two", request_count=70), make_summary("one", request_count=7)]
    print_summary(StubLake(), summaries, [], [], 1.0)
    lines = capsys.readouterr().out.strip().splitlines()
    header, _, *rows = (re.split(r"\s{2,}", line.strip()) for line in lines[:5])
    assert dict(zip(header, zip(*rows, strict=True), strict=True)) == {
        "provider": ("one", "two", "total"),
        "rows in": ("11", "100", "111"),
        "published": ("5", "50", "55"),
        "rejected": ("3", "30", "33"),
        "sold": ("2", "20", "22"),
        "held": ("1", "0", "1"),
        "carried": ("4", "0", "4"),
        "calls": ("7", "70", "77"),
    }


def test_print_summary_delta_provider_adds_only_its_nonzero_columns(capsys):
    print_summary(StubLake(), [make_summary("delta")], [], [], 1.0)
    header, _, row = (line.split() for line in capsys.readouterr().out.strip().splitlines()[:3])
    assert (header[-3:], row[-3:]) == (["carried", "deleted", "calls"], ["0", "3", "0"])


@pytest.mark.parametrize(
    ("check_name", "is_error", "exit_code"),
    [
        (CheckName.LATE_FEEDS, False, 0),
        (CheckName.HELD_REMOVALS, False, 3),
        (CheckName.HELD_CHANGES, False, 3),
        (CheckName.PENDING_LOOKUPS, False, 3),
        (CheckName.REFUSED_FILES, True, 3),
    ],
)
def test_print_summary_failed_check_returns_3_only_if_it_requires_action(
    check_name, is_error, exit_code
):
    summary = make_summary(failed_checks=[CheckResult(check_name, False, "", is_error)])
    assert print_summary(StubLake(), [summary], [], [], 1.0) == exit_code


def test_print_summary_misplaced_file_is_printed_and_returns_3(capsys):
    assert print_summary(StubLake(), [], [], ["misplaced.csv"], 1.0) == 3
    assert "misplaced.csv" in capsys.readouterr().out


def test_print_summary_run_error_takes_precedence_and_returns_1():
    summaries = [make_summary("one"), make_summary("two", errors=[RunError("message")])]
    assert print_summary(StubLake(), summaries, [], ["misplaced.csv"], 1.0) == 1


def test_print_summary_failed_reference_check_is_printed_and_returns_3(capsys):
    check = CheckResult(CheckName.REFERENCE_INTEGRITY, False, "overrides.csv", is_error=True)
    summary = RunSummary(RunSpec.from_reference_config(), failed_checks=[check])
    assert print_summary(StubLake(), [summary], [], [], 1.0) == 3
    assert "overrides.csv" in capsys.readouterr().out
