"""Retries, limits and failures: the stock is published, and unfinished lookups stay pending."""

import socket
import time
from datetime import timedelta

import pytest
import time_machine

from stock_pipeline.autograb.models import PendingCause
from stock_pipeline.scheduling.staleness import StaleCause
from stock_pipeline.schemas.datasets import ENRICHED_DATASET
from stock_pipeline_tests.integration.autograb.lookups import look_up_vins, make_vin_feed
from stock_pipeline_tests.support.harness import COROLLA, get_failed_checks
from stock_pipeline_tests.support.scripted_autograb import (
    NO_RESPONSE,
    make_error_response,
    make_html_response,
    make_vin,
)

FAILURE_FACTORIES = {
    "json_500": lambda _: make_error_response(500),
    "html_200": lambda _: make_html_response(200),
    "json_error_200": lambda _: make_error_response(200),
}


@pytest.fixture(autouse=True)
def _stub_vins(autograb):
    for index in range(200):
        autograb.stub_vin(make_vin(index), COROLLA)


def get_pending_cause(pipeline):
    return pipeline.lake.read_dataset(ENRICHED_DATASET, "dms").metadata.pending_cause


def test_run_failed_and_timed_out_requests_are_retried_and_counted(pipeline, autograb):
    pipeline.update_settings("autograb", request_timeout_seconds=0.5)
    autograb.queue_responses(make_vin(0), make_error_response(503), NO_RESPONSE)
    pipeline.run_provider(make_vin_feed(1))
    assert pipeline.get_outcomes() == {"A0": COROLLA}
    usage = pipeline.run_query("select outcome, calls from autograb_usage")
    assert usage == [("failed", 2), ("found", 1)]


@pytest.mark.parametrize("failure", FAILURE_FACTORIES)
def test_executor_failure_is_retried_to_max_attempts_and_not_cached(pipeline, autograb, failure):
    pipeline.update_settings("autograb", max_attempts=2)
    autograb.response_factory = FAILURE_FACTORIES[failure]
    outcomes, metadata = look_up_vins(pipeline, 1)
    assert outcomes == ["lookup_pending"]
    assert metadata.pending_cause == PendingCause.ATTEMPTS_EXHAUSTED
    assert len(autograb.requests) == 2
    autograb.response_factory = None
    with time_machine.travel(timedelta(hours=1)):
        outcomes, _ = look_up_vins(pipeline, 1)
    assert outcomes == [COROLLA]


def test_run_pending_lookup_backs_off_until_later_run_resolves_it(pipeline, autograb):
    pipeline.update_settings("autograb", max_attempts=1)
    autograb.queue_responses(make_vin(0), make_error_response(500))
    pipeline.run_provider(make_vin_feed(1))
    assert pipeline.get_outcomes() == {"A0": "lookup_pending"}
    status = pipeline.get_stale_status()
    assert (status.causes, status.is_backing_off) == ([StaleCause.RETRY], True)
    with time_machine.travel(timedelta(minutes=6)):
        pipeline.run_provider()
    assert pipeline.get_outcomes() == {"A0": COROLLA}
    assert pipeline.get_stale_status() is None


def test_executor_throttled_request_waits_for_reset_without_using_attempt(pipeline, autograb):
    pipeline.update_settings("autograb", max_attempts=1)
    request_times = []

    def reject_first_request(_):
        request_times.append(time.time())
        if len(request_times) > 1:
            return None
        return make_error_response(429, Rate_Limit_Reset=request_times[0] + 0.5)

    autograb.response_factory = reject_first_request
    outcomes, _ = look_up_vins(pipeline, 1)
    assert outcomes == [COROLLA]
    assert request_times[1] - request_times[0] >= 0.49


def test_executor_concurrency_equals_max_in_flight(pipeline, autograb):
    pipeline.update_settings("autograb", max_in_flight=8)
    autograb.latency_seconds = 0.1
    look_up_vins(pipeline, 40)
    assert autograb.peak_in_flight == 8


def test_executor_only_run_borrows_unused_request_shares(pipeline, autograb):
    pipeline.update_settings("limits", max_concurrent_runs=2)
    for index in range(200, 600):
        autograb.stub_vin(make_vin(index), COROLLA)
    autograb.latency_seconds = 0.15
    assert look_up_vins(pipeline, 600)[0] == [COROLLA] * 600
    assert 64 < autograb.peak_in_flight <= 128
    assert len(autograb.requests) == 600


def test_run_without_api_key_sends_no_request_and_publishes_other_listings(pipeline, autograb):
    pipeline.update_settings("autograb", api_key="")
    summary = pipeline.run_provider(f"stock_no,vin,redbook\nA0,{make_vin(0)},\nA1,,{COROLLA}\n")
    assert pipeline.get_outcomes() == {"A0": "lookup_pending", "A1": COROLLA}
    assert get_pending_cause(pipeline) == PendingCause.NO_API_KEY
    assert "STOCK_AUTOGRAB__API_KEY" in get_failed_checks(summary)["pending_lookups"].message
    assert autograb.requests == []


def test_run_refused_api_key_stops_lookups_without_disclosing_key(pipeline, autograb):
    pipeline.update_settings("autograb", api_key="revoked-secret", max_in_flight=2)
    check = get_failed_checks(pipeline.run_provider(make_vin_feed(100)))["pending_lookups"]
    assert get_pending_cause(pipeline) == PendingCause.API_KEY_REFUSED
    assert check.metrics == {"pending_count": 100}
    assert "revoked-secret" not in check.message
    assert 1 <= len(autograb.requests) <= 2


def test_executor_reset_beyond_max_throttle_seconds_stops_lookups(pipeline, autograb):
    reset_at = int(time.time()) + 3_600
    autograb.response_factory = lambda _: make_error_response(429, Rate_Limit_Reset=reset_at)
    _, metadata = look_up_vins(pipeline, 3)
    assert metadata.pending_cause == PendingCause.RATE_LIMIT_EXHAUSTED
    assert metadata.pending_count == 3


def test_run_unreachable_server_stops_lookups_at_idle_timeout(pipeline):
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{non_listening_socket.getsockname()[1]}"
        pipeline.update_settings("autograb", base_url=f"http://{address}", max_silence_seconds=0.5)
        summary = pipeline.run_provider(make_vin_feed(200))
    assert get_pending_cause(pipeline) == PendingCause.IDLE_TIMEOUT
    assert address in get_failed_checks(summary)["pending_lookups"].message
    assert set(pipeline.get_outcomes().values()) == {"lookup_pending"}


def test_executor_no_key_found_stops_at_max_lookups_without_key(pipeline, autograb):
    pipeline.update_settings("autograb", key_path="vehicle.missing", max_lookups_without_key=20)
    _, metadata = look_up_vins(pipeline, 200)
    assert metadata.pending_cause == PendingCause.NO_KEYS_FOUND
    assert "autograb.key_path" in metadata.pending_message
    assert len(autograb.requests) == 20


def test_budget_two_providers_share_max_calls_per_day(pipeline, autograb):
    pipeline.update_settings("autograb", max_calls_per_day=30)
    look_up_vins(pipeline, 20)
    _, metadata = look_up_vins(pipeline, 50, provider="other")
    assert (metadata.pending_cause, metadata.pending_count) == (PendingCause.BUDGET_EXHAUSTED, 20)
    assert len(autograb.requests) == 30


def test_run_near_op_timeout_stops_lookups_and_next_run_resumes(pipeline, autograb):
    pipeline.update_settings("autograb", max_in_flight=1, request_timeout_seconds=2)
    pipeline.update_settings("limits", op_timeout_seconds=6)
    autograb.latency_seconds = 0.2
    pipeline.run_provider(make_vin_feed(100))
    assert get_pending_cause(pipeline) == PendingCause.STEP_TIMEOUT
    autograb.latency_seconds = 0
    pipeline.update_settings("limits", op_timeout_seconds=900)
    pipeline.run_provider()
    assert set(pipeline.get_outcomes().values()) == {COROLLA}
    assert len(autograb.requests) == 100
