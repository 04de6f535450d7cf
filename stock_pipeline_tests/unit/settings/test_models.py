import pytest

from stock_pipeline.settings.models import Settings


def test_limit_settings_defaults_match_legacy_system():
    limits = Settings().limits
    assert (limits.max_concurrent_runs, limits.op_timeout_seconds) == (5, 900)


@pytest.mark.parametrize(("failure_count", "minutes"), [(1, 5), (2, 10), (3, 20), (99, 360)])
def test_compute_retry_seconds_consecutive_failures_doubles_up_to_maximum(failure_count, minutes):
    assert Settings().limits.compute_retry_seconds(failure_count) == 60 * minutes


def test_settings_constructor_with_variable_set_returns_defaults(monkeypatch):
    monkeypatch.setenv("STOCK_AUTOGRAB__MAX_ATTEMPTS", "2")
    assert Settings().autograb.max_attempts == 6
