import re

import pytest

from stock_pipeline.checks.results import (
    CHECK_DESCRIPTIONS,
    CheckName,
    CheckResult,
    format_truncated_list,
)


def test_check_descriptions_cover_every_check_name():
    assert CHECK_DESCRIPTIONS.keys() == set(CheckName)


def test_requires_action_among_warnings_is_true_for_holds_and_pending_lookups():
    names = {name for name in CheckName if CheckResult(name, False, "").requires_action}
    assert names == {CheckName.HELD_REMOVALS, CheckName.HELD_CHANGES, CheckName.PENDING_LOOKUPS}


@pytest.mark.parametrize("passed", [False, True])
def test_requires_action_error_severity_is_true_only_on_failure(passed):
    assert CheckResult("custom", passed, "", is_error=True).requires_action is not passed


def test_format_truncated_list_five_items_lists_all():
    assert format_truncated_list("ABCDE") == "A, B, C, D, E"


def test_format_truncated_list_seven_items_lists_five_and_counts_remainder():
    assert re.findall(r"[A-Z]|\d+", format_truncated_list("ABCDEFG")) == [*"ABCDE", "2"]
