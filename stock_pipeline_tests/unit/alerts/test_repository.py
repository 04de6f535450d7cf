import pytest

from stock_pipeline.alerts.repository import Alert, Notification, compare_alerts

SCOPE, NAME = "dms", "refused_files"


def make_alert(*affected_ids, is_error=True, message="message"):
    return Alert(NAME, is_error, message, list(affected_ids))


@pytest.mark.parametrize("is_error", [False, True])
def test_compare_alerts_new_alert_is_sent(is_error):
    alert = make_alert("a.csv", is_error=is_error)
    assert compare_alerts(SCOPE, NAME, alert, None) == Notification(SCOPE, NAME, alert, True)


def test_compare_alerts_cleared_alert_sends_recovery():
    assert compare_alerts(SCOPE, NAME, None, make_alert()) == Notification(SCOPE, NAME, None, True)


def test_compare_alerts_only_message_changed_returns_none():
    active, sent = make_alert("a.csv", message="new"), make_alert("a.csv", message="old")
    assert compare_alerts(SCOPE, NAME, active, sent) is None


def test_compare_alerts_fewer_affected_ids_returns_none():
    assert compare_alerts(SCOPE, NAME, make_alert("a.csv"), make_alert("a.csv", "b.csv")) is None


@pytest.mark.parametrize("is_error", [False, True])
def test_compare_alerts_new_affected_id_is_sent_with_accumulated_ids(is_error):
    active, sent = make_alert("b.csv", is_error=is_error), make_alert("a.csv", is_error=is_error)
    notification = compare_alerts(SCOPE, NAME, active, sent)
    assert notification.should_send
    assert notification.alert.affected_ids == ["a.csv", "b.csv"]


def test_compare_alerts_warning_becomes_error_is_sent():
    notification = compare_alerts(SCOPE, NAME, make_alert(), make_alert(is_error=False))
    assert (notification.should_send, notification.alert.is_error) == (True, True)


def test_compare_alerts_error_becomes_warning_is_recorded_but_not_sent():
    notification = compare_alerts(SCOPE, NAME, make_alert(is_error=False), make_alert())
    assert (notification.should_send, notification.alert.is_error) == (False, False)
