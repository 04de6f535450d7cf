"""Turning a run's check results and failures into alerts, and into `pipeline_health`."""

from collections.abc import Mapping, Sequence

import dagster as dg

from stock_pipeline.alerts.health import HEALTH_SCOPE
from stock_pipeline.alerts.notifier import Notifier
from stock_pipeline.alerts.repository import EXPIRY_ALERT_NAME, RUN_ALERT_NAME, Alert
from stock_pipeline.dagster_internals import events
from stock_pipeline.dagster_internals.instance import read_run_events
from stock_pipeline.defs.failures import describe_step_failure, get_error_type
from stock_pipeline.defs.health_events import HEALTH_ASSET_KEY, report_health
from stock_pipeline.defs.results import from_check_evaluation
from stock_pipeline.defs.run_guard import get_lock_scope
from stock_pipeline.errors import MissingDatasetError, UnknownProviderError
from stock_pipeline.schemas.enums import CheckName
from stock_pipeline.schemas.intermediate_tables import STOCK_LISTINGS
from stock_pipeline.schemas.published_tables import STOCK_DAILY, STOCK_INT, STOCK_REJECTED
from stock_pipeline.schemas.reference_tables import VEHICLES
from stock_pipeline.storage.state.database import StateDatabase
from stock_pipeline.storage.state.file_registry import list_known_providers

_LATE_ALERT_NAME = f"{CheckName.LATE_FEEDS} of {STOCK_LISTINGS.name}"
_OUTCOME_EVENT_TYPES = {
    dg.DagsterEventType.ASSET_CHECK_EVALUATION,
    dg.DagsterEventType.ASSET_MATERIALIZATION,
    dg.DagsterEventType.STEP_FAILURE,
}
# A run of a subset of the assets clears the `run` alert only if it materialises one of these.
_FINAL_ASSET_KEYS = {
    dg.AssetKey(table.name) for table in (STOCK_INT, STOCK_REJECTED, VEHICLES, STOCK_DAILY)
}
# The errors of a run whose partition is not a provider.
_UNKNOWN_PROVIDER_ERROR_TYPES = {UnknownProviderError.__name__, MissingDatasetError.__name__}


def record_run_outcome(
    run: dg.DagsterRun, instance: dg.DagsterInstance, state: StateDatabase, alerts: Notifier
) -> None:
    """Activate an alert for each failure in `run`, and clear the alerts of what succeeded."""
    scope = get_lock_scope(run)
    final_keys = {HEALTH_ASSET_KEY} if scope == HEALTH_SCOPE else _FINAL_ASSET_KEYS
    failing, recovered_names, failures = list[Alert](), list[str](), list[events.StepFailure]()
    for entry in read_run_events(instance, run.run_id, _OUTCOME_EVENT_TYPES):
        event = entry.get_dagster_event()
        if evaluation := events.get_check_evaluation(event):
            if evaluation.asset_key == HEALTH_ASSET_KEY:
                continue  # its checks repeat the active alerts
            check_result = from_check_evaluation(evaluation)
            for result in check_result.parts or [check_result]:
                name = f"{result.name} of {evaluation.asset_key.to_user_string()}"
                if result.passed:
                    recovered_names.append(name)
                else:
                    failing.append(
                        Alert(name, result.is_error, result.message, result.affected_ids)
                    )
        elif failure := events.get_step_failure(event):
            failures.append(failure)
        elif event.asset_key in final_keys:
            recovered_names.append(RUN_ALERT_NAME)
    if _is_unknown_provider(scope, failures, state):
        recovered_names.append(RUN_ALERT_NAME)  # no later run could clear the alert
    elif failures:
        messages = (describe_step_failure(failure, include_traceback=False) for failure in failures)
        failing.append(Alert(RUN_ALERT_NAME, True, " ".join(messages)))
    if EXPIRY_ALERT_NAME not in {*recovered_names, *(alert.name for alert in failing)}:
        # An expired feed is no longer late, and only a run that publishes can report the expiry.
        recovered_names = [name for name in recovered_names if name != _LATE_ALERT_NAME]
    silent_names = _select_silent_recoveries(
        alerts.get_active_alerts(scope), failing, recovered_names
    )
    alerts.record_alerts(scope, failing, recovered_names, silent_names, run.run_id)
    report_health(instance, state)


def record_run_failure(
    run: dg.DagsterRun,
    message: str,
    instance: dg.DagsterInstance,
    state: StateDatabase,
    alerts: Notifier,
) -> None:
    """Activate the alert for a `run` whose own process could not."""
    alert = Alert(RUN_ALERT_NAME, True, message)
    alerts.record_alerts(get_lock_scope(run), [alert], run_id=run.run_id)
    report_health(instance, state)


def _is_unknown_provider(
    scope: str, failures: Sequence[events.StepFailure], state: StateDatabase
) -> bool:
    return (
        not scope.startswith("/")
        and not _UNKNOWN_PROVIDER_ERROR_TYPES.isdisjoint(map(get_error_type, failures))
        and scope not in list_known_providers(state)
    )


def _select_silent_recoveries(
    active: Mapping[str, Alert], failing: Sequence[Alert], recovered_names: Sequence[str]
) -> list[str]:
    """Return the alerts to clear without a notification, so that expiry never reads as recovery.

    When a feed expires, the checks on its stock pass only because that stock is gone.
    """
    previous = active.get(EXPIRY_ALERT_NAME)
    known_ids = set(previous.affected_ids if previous else ())
    for alert in failing:
        if alert.name == EXPIRY_ALERT_NAME and set(alert.affected_ids) - known_ids:
            return [name for name in recovered_names if name != RUN_ALERT_NAME]
    return [EXPIRY_ALERT_NAME] if previous and EXPIRY_ALERT_NAME in recovered_names else []
