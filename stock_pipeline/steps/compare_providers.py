"""`duplicate_dealers`: compare the published VINs of all providers, and record the result."""

import polars as pl

from stock_pipeline.alerts.health import DUPLICATES_ALERT_NAME, HEALTH_SCOPE
from stock_pipeline.alerts.repository import RUN_ALERT_NAME, Alert, AlertRepository
from stock_pipeline.checks.duplicates import check_duplicate_dealers
from stock_pipeline.checks.results import CheckResult
from stock_pipeline.schemas.datasets import PUBLISHED_DATASET
from stock_pipeline.schemas.published_tables import STOCK_INT
from stock_pipeline.settings.operations import CheckSettings
from stock_pipeline.storage.lake.lake import Lake
from stock_pipeline.storage.state.database import StateDatabase

_COLUMNS = ("provider", "dealer_id", "vin")


def record_duplicate_dealers(
    settings: CheckSettings, lake: Lake, state: StateDatabase, run_id: str
) -> None:
    """Activate or clear the alert of `duplicate_dealers`, as the result of `run_id`."""
    result = _check_market(settings, lake)
    alert = Alert(DUPLICATES_ALERT_NAME, False, result.message, result.affected_ids)
    AlertRepository(state).record_alerts(
        HEALTH_SCOPE, [] if result.passed else [alert], [alert.name], run_id=run_id
    )


def is_comparison_outdated(settings: CheckSettings, lake: Lake, state: StateDatabase) -> bool:
    """Return whether the last comparison failed, or named other dealers than fail the check now."""
    alerts = AlertRepository(state).get_active_alerts(HEALTH_SCOPE)
    if RUN_ALERT_NAME in alerts:
        return True
    alert = alerts.get(DUPLICATES_ALERT_NAME)
    recorded_ids = set(alert.affected_ids if alert else ())
    return set(_check_market(settings, lake).affected_ids) != recorded_ids


def _check_market(settings: CheckSettings, lake: Lake) -> CheckResult:
    frames = [STOCK_INT.create_empty_frame().select(_COLUMNS)]
    if len(datasets := lake.read_provider_datasets(PUBLISHED_DATASET)) > 1:
        frames += [
            dataset.scan_part(STOCK_INT.name).filter("vin_is_valid").select(_COLUMNS).collect()
            for dataset in datasets.values()
        ]
    return check_duplicate_dealers(pl.concat(frames), settings)
