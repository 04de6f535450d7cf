"""Run summaries and alerts, for definitions that include a user's own asset check."""

import dagster as dg
import pytest

from stock_pipeline_tests.support.harness import COROLLA, get_failed_checks, make_feed_csv


@pytest.fixture
def add_user_check(pipeline, webhook):
    """Return a function that adds `evaluate_check` to `stock_int` as the check `user_check`."""
    pipeline.update_settings("alerts", urls=[f"json://{webhook.address}"])

    def add_check(evaluate_check):
        @dg.asset_check(asset="stock_int")
        def user_check():
            return evaluate_check()

        user_definitions = dg.Definitions(asset_checks=[user_check])
        pipeline.definitions = dg.Definitions.merge(pipeline.definitions, user_definitions)

    return add_check


@pytest.mark.parametrize(
    ("metadata", "expected_metrics"),
    [
        ({}, {}),
        ({"row_count": 3, "affected_ids": "not a list", "details": {"a": 1}}, {"row_count": 3}),
    ],
    ids=["no_metadata", "arbitrary_metadata"],
)
def test_failed_user_check_is_in_summary_and_alerts(
    pipeline, webhook, add_user_check, metadata, expected_metrics
):
    add_user_check(lambda: dg.AssetCheckResult(passed=False, metadata=metadata))
    summary = pipeline.run_provider(make_feed_csv("A"))
    check = get_failed_checks(summary)["user_check"]
    assert (check.is_error, check.metrics, check.affected_ids) == (True, expected_metrics, ())
    (title,) = webhook.pop_titles()
    assert "user_check" in title


def test_passed_user_check_is_not_reported(pipeline, webhook, add_user_check):
    add_user_check(lambda: dg.AssetCheckResult(passed=True))
    summary = pipeline.run_provider(make_feed_csv("A"))
    events = pipeline.instance.all_logs(summary.spec.run_id, dg.DagsterEventType.STEP_SUCCESS)
    assert "stock_int_user_check" in [event.step_key for event in events]
    assert (summary.failed_checks, webhook.messages) == ([], [])


def test_unexpected_exception_has_traceback_in_summary_but_not_in_alert(
    pipeline, webhook, add_user_check
):
    add_user_check(lambda: 1 / 0)
    pipeline.deliver_file(make_feed_csv("A"))
    pipeline.execute_reference_job()
    (error,) = pipeline.execute_provider_job().errors
    assert error.error_type is None
    assert "ZeroDivisionError" in error.message
    (alert,) = webhook.messages
    assert "stock_int_user_check" in alert["message"]
    assert "ZeroDivisionError" not in alert["message"]
    assert pipeline.get_outcomes() == {"A": COROLLA}
