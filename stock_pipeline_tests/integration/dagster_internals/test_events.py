import dagster as dg

from stock_pipeline.dagster_internals.events import (
    get_check_evaluation,
    get_materialization,
    get_step_failure,
)


@dg.asset(check_specs=[dg.AssetCheckSpec("is_valid", asset="checked_asset")])
def checked_asset():
    yield dg.MaterializeResult(
        metadata={"row_count": 3}, check_results=[dg.AssetCheckResult(passed=False)]
    )


def collect_payloads(get_payload, asset, **resources):
    """Materialise `asset`, and return each payload that `get_payload` finds in the run's events."""
    with dg.DagsterInstance.ephemeral() as instance:
        result = dg.materialize(
            [asset], instance=instance, resources=resources, raise_on_error=False
        )
        events = [entry.dagster_event for entry in instance.all_logs(result.run_id)]
    return [payload for event in events if event and (payload := get_payload(event)) is not None]


def build_failing_asset(error):
    @dg.asset
    def failing_asset():
        raise error

    return failing_asset


def test_get_check_evaluation_returns_only_evaluations():
    (evaluation,) = collect_payloads(get_check_evaluation, checked_asset)
    assert (evaluation.check_name, evaluation.passed) == ("is_valid", False)


def test_get_materialization_returns_only_materializations():
    (materialization,) = collect_payloads(get_materialization, checked_asset)
    assert materialization.metadata["row_count"].value == 3


def test_get_step_failure_successful_run_returns_nothing():
    assert collect_payloads(get_step_failure, checked_asset) == []


def test_get_step_failure_dagster_failure_has_description_and_metadata():
    asset = build_failing_asset(dg.Failure("the description", {"code": 7}))
    (failure,) = collect_payloads(get_step_failure, asset)
    assert (failure.step_key, failure.description) == ("failing_asset", "the description")
    assert failure.metadata["code"].value == 7


def test_get_step_failure_other_exception_has_only_traceback():
    (failure,) = collect_payloads(get_step_failure, build_failing_asset(KeyError("the key")))
    assert (failure.description, failure.metadata) == (None, {})
    assert "KeyError: 'the key'" in failure.traceback


def test_get_step_failure_resource_failure_has_only_traceback():
    @dg.resource
    def raise_failure():
        raise dg.Failure("the description")

    @dg.asset(required_resource_keys={"failing"})
    def dependent_asset():
        pass

    (failure,) = collect_payloads(get_step_failure, dependent_asset, failing=raise_failure)
    assert failure.description is None
    assert "the description" in failure.traceback
