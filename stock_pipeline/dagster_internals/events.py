"""Typed access to the payloads of a run's events."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import dagster as dg
from dagster._core.execution.plan.objects import StepFailureData


class StepFailure(NamedTuple):
    step_key: str | None
    description: str | None  # set if the step raised dg.Failure
    metadata: Mapping[str, dg.MetadataValue[Any]]
    traceback: str


def get_check_evaluation(event: dg.DagsterEvent) -> dg.AssetCheckEvaluation | None:
    data = event.event_specific_data
    return data if isinstance(data, dg.AssetCheckEvaluation) else None


def get_materialization(event: dg.DagsterEvent) -> dg.AssetMaterialization | None:
    if not event.is_step_materialization:
        return None
    return event.step_materialization_data.materialization


def get_step_failure(event: dg.DagsterEvent) -> StepFailure | None:
    """Return the failure of a step or of a resource's initialisation, if `event` is one."""
    if not (event.is_step_failure or event.is_resource_init_failure):
        return None
    data = event.event_specific_data
    error = getattr(data, "error", None)
    failure = data.user_failure_data if isinstance(data, StepFailureData) else None
    return StepFailure(
        event.step_key,
        failure.description if failure else None,
        failure.metadata if failure else {},
        error.to_string() if error else "",
    )
