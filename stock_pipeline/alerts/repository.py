"""The active alerts, the notifications already sent, and the difference between them."""

import time
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from stock_pipeline.checks.results import EXPIRY_RESULT_NAME
from stock_pipeline.schemas.published_tables import STOCK_INT
from stock_pipeline.storage.state.database import StateDatabase
from stock_pipeline.storage.state.schema import active_alerts, sent_notifications
from stock_pipeline.storage.state.upsert import upsert_rows

RUN_ALERT_NAME = "run"
EXPIRY_ALERT_NAME = f"{EXPIRY_RESULT_NAME} of {STOCK_INT.name}"

type AlertKey = tuple[str, str]  # the scope and the name


class Alert(NamedTuple):
    name: str
    is_error: bool
    message: str
    affected_ids: Sequence[str] = ()  # files, feeds or dealers
    run_id: str | None = None  # of the last run that reported it


class Notification(NamedTuple):
    scope: str  # a provider, or a component such as the sensor
    name: str
    alert: Alert | None  # None for a recovery
    should_send: bool  # false when an error becomes a warning, which is only recorded
    recovery_run_id: str | None = None


class AlertRepository:
    def __init__(self, state: StateDatabase) -> None:
        self._state = state

    def record_alerts(
        self,
        scope: str,
        failing: Sequence[Alert],
        recovered_names: Collection[str] = (),
        silent_names: Collection[str] = (),
        run_id: str | None = None,
    ) -> None:
        """Clear `recovered_names` and then activate `failing`. Other alerts of `scope` remain.

        The recovery of one in `silent_names` is not notified. `run_id` is the reporting run.
        """
        active, sent = active_alerts, sent_notifications
        with self._state.begin_transaction() as connection:
            deletion = active.delete().filter_by(scope=scope)
            deletion = deletion.where(active.c.name.in_(recovered_names))
            if connection.execute(deletion).rowcount:
                update = sent.update().filter_by(scope=scope).values(recovery_run_id=run_id)
                connection.execute(update.where(sent.c.name.in_(recovered_names)))
            if silent_names:
                is_silent = sent.c.name.in_(silent_names)
                connection.execute(sent.delete().filter_by(scope=scope).where(is_silent))
            rows = [alert._asdict() | {"scope": scope, "run_id": run_id} for alert in failing]
            upsert_rows(connection, active, rows)

    def get_active_alerts(self, scope: str) -> dict[str, Alert]:
        with self._state.connect() as connection:
            rows = connection.execute(active_alerts.select().filter_by(scope=scope))
            return {row.name: _to_alert(row) for row in rows}

    def get_all_active_alerts(self) -> dict[AlertKey, Alert]:
        with self._state.connect() as connection:
            rows = connection.execute(active_alerts.select())
            return {(row.scope, row.name): _to_alert(row) for row in rows}

    def list_pending_notifications(self, target: str, repeat_seconds: float) -> list[Notification]:
        """Return the changes in the active alerts since they were last sent to `target`.

        An error that was last sent `repeat_seconds` ago is pending again.
        """
        active, now = self.get_all_active_alerts(), time.time()
        with self._state.connect() as connection:
            rows = connection.execute(sent_notifications.select().filter_by(target=target))
            sent_rows = {(row.scope, row.name): row for row in rows}
        notifications = []
        for key in sorted(active.keys() | sent_rows.keys()):
            row = sent_rows.get(key)
            sent = Alert(row.name, row.is_error, "", row.affected_ids) if row else None
            is_repeat_due = row is not None and now - row.sent_at >= repeat_seconds
            (scope, name), alert = key, active.get(key)
            if found := compare_alerts(scope, name, alert, sent, is_repeat_due=is_repeat_due):
                recovery_run_id = row.recovery_run_id if row else None
                notifications.append(found._replace(recovery_run_id=recovery_run_id))
        return notifications

    def mark_sent(self, target: str, notification: Notification) -> None:
        key = {"target": target, "scope": notification.scope, "name": notification.name}
        with self._state.begin_transaction() as connection:
            if alert := notification.alert:
                values = {"is_error": alert.is_error, "affected_ids": alert.affected_ids}
                row = key | values | {"sent_at": time.time()}
                upsert_rows(connection, sent_notifications, [row])
            else:
                connection.execute(sent_notifications.delete().filter_by(**key))


def compare_alerts(
    scope: str, name: str, active: Alert | None, sent: Alert | None, *, is_repeat_due: bool = False
) -> Notification | None:
    """Return the notification that takes a target from `sent` to `active`, if one is needed."""
    if active is None or sent is None:
        return Notification(scope, name, active, should_send=True)
    # Accumulate the ids until recovery, so that one that flaps is notified once.
    affected_ids = sorted({*active.affected_ids, *sent.affected_ids})
    has_new_ids = not set(active.affected_ids) <= set(sent.affected_ids)
    is_repeated = is_repeat_due and active.is_error and name != EXPIRY_ALERT_NAME
    if not (has_new_ids or is_repeated) and active.is_error == sent.is_error:
        return None
    alert = active._replace(affected_ids=affected_ids)
    return Notification(scope, name, alert, should_send=has_new_ids or active.is_error)


def _to_alert(row: sa.Row[Any]) -> Alert:
    return Alert(row.name, row.is_error, row.message, row.affected_ids, row.run_id)
