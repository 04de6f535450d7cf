"""Outages, renewals, backoff, quotas and interrupts lose no key and repeat no request."""

import os
import signal
from datetime import timedelta
from decimal import Decimal

import pytest
import time_machine
from aiohttp import web

from stock_pipeline.autograb.failure_log import reset_backoff
from stock_pipeline.autograb.models import PendingCause
from stock_pipeline.autograb.outage import SAMPLE_SIZE
from stock_pipeline.autograb.service import AutograbService
from stock_pipeline_tests.integration.autograb.lookups import (
    look_up_listings,
    look_up_vins,
    make_vin_feed,
)
from stock_pipeline_tests.support.harness import COROLLA, HILUX, wait_until
from stock_pipeline_tests.support.scripted_autograb import make_error_response, make_vin

VIN, PENDING = make_vin(0), "lookup_pending"


def stub_vins(autograb, vin_count):
    for index in range(vin_count):
        autograb.stub_vin(make_vin(index), COROLLA)


def reset_stored_backoff(pipeline):
    with pipeline.open_state() as state:
        reset_backoff(state)


@pytest.mark.parametrize("trigger", ["time", "run", "api_key", "base_url"])
def test_backoff_failed_lookup_is_skipped_until_trigger(pipeline, autograb, trigger):
    stub_vins(autograb, 2)
    autograb.queue_responses(VIN, make_error_response(400))
    look_up_vins(pipeline, 1)
    outcomes, metadata = look_up_vins(pipeline, 2)
    assert (outcomes, metadata.pending_cause) == ([PENDING, COROLLA], PendingCause.BACKOFF)
    if trigger == "run":
        reset_stored_backoff(pipeline)
    elif trigger != "time":
        value = f"{autograb.url}/v2/" if trigger == "base_url" else "another-key"
        pipeline.update_settings("autograb", **{trigger: value})
    with time_machine.travel(timedelta(minutes=6 * (trigger == "time"))):
        look_up_vins(pipeline, 2)
    paths = [request.path for request in autograb.requests]
    assert paths.count(f"/v2/vehicles/vins/{VIN}") == 2


def test_executor_403_for_one_id_does_not_stop_other_lookups(pipeline, autograb):
    pipeline.update_settings("autograb", max_in_flight=1)
    stub_vins(autograb, 3)
    autograb.queue_responses(VIN, make_error_response(403))
    assert look_up_vins(pipeline, 3)[0] == [PENDING, COROLLA, COROLLA]


@pytest.mark.parametrize(
    ("status", "expected_cause"),
    [
        (402, PendingCause.CREDIT_EXHAUSTED),
        (403, PendingCause.API_KEY_REFUSED),
    ],
)
def test_executor_account_refusal_stops_lookups(pipeline, autograb, status, expected_cause):
    pipeline.update_settings("autograb", max_in_flight=1, max_refusals=2)
    autograb.response_factory = lambda _: make_error_response(status)
    assert look_up_vins(pipeline, 5)[1].pending_cause == expected_cause
    assert len(autograb.requests) <= 2


def test_executor_long_retry_after_is_honoured_by_next_run(pipeline, autograb):
    autograb.queue_responses(VIN, make_error_response(429, Retry_After=3_600))
    look_up_vins(pipeline, 1)
    assert look_up_vins(pipeline, 3)[1].pending_cause == PendingCause.RATE_LIMIT_EXHAUSTED
    assert len(autograb.requests) == 1


@pytest.mark.parametrize(
    ("renewal", "expected_key"),
    [
        ({"vehicle": None}, COROLLA),
        ({"vehicle": {"redbook_code": HILUX}, "confidence": "reduced"}, COROLLA),
        ({"vehicle": {"id": "unknown"}, "confidence": "standard"}, COROLLA),
        ({"vehicle": {"id": "known"}, "confidence": "standard"}, HILUX),
    ],
)
def test_renewal_replaces_key_only_with_another_key(pipeline, autograb, renewal, expected_key):
    stub_vins(autograb, 1)
    autograb.stub_agvi("known", HILUX)
    look_up_vins(pipeline, 1)
    autograb.queue_responses(VIN, web.json_response(renewal))
    for age_days in (366, 400):
        with time_machine.travel(timedelta(days=age_days)):
            assert look_up_vins(pipeline, 1)[0] == [expected_key]
    assert autograb.requested_codes.count(VIN) == 2


def test_outage_lookups_stay_pending_and_resolve_after_fix(pipeline, autograb):
    for _ in range(2):
        _, metadata = look_up_vins(pipeline, 50)
        assert (metadata.pending_cause, metadata.pending_count) == (PendingCause.OUTAGE, 50)
        reset_stored_backoff(pipeline)
    stub_vins(autograb, 45)
    assert look_up_vins(pipeline, 50)[0] == [COROLLA] * 45 + ["vin_not_found"] * 5


def test_outage_unknown_agvis_are_sampled_until_another_provider_finds_one(pipeline, autograb):
    def count_requests(expected_outcome):
        autograb.requests.clear()
        assert look_up_listings(pipeline, listings)[0] == [COROLLA] + [expected_outcome] * 50
        return len(autograb.requests)

    autograb.stub_agvi("KNOWN", COROLLA)
    autograb.stub_agvi("NEW", HILUX)
    listings = [{"agvi": "KNOWN"}, *({"agvi": f"A{n}"} for n in range(50))]
    look_up_listings(pipeline, listings[:1], provider="other")
    assert count_requests(PENDING) == 50
    reset_stored_backoff(pipeline)
    assert count_requests(PENDING) == SAMPLE_SIZE
    assert count_requests(PENDING) == 0  # the lookups outside the sample also back off
    look_up_listings(pipeline, [{"agvi": "NEW"}], provider="other")
    for expected_count in (50, 0):
        reset_stored_backoff(pipeline)
        assert count_requests("agvi_not_found") == expected_count


@pytest.mark.parametrize(("found_count", "expected"), [(1, "vin_not_found"), (0, PENDING)])
def test_outage_after_14_days_ends_only_if_settings_have_found_vehicle(
    pipeline, autograb, found_count, expected
):
    stub_vins(autograb, found_count)
    look_up_vins(pipeline, found_count)
    for age_days, outcome in ((0, PENDING), (13, PENDING), (15, expected)):
        with time_machine.travel(timedelta(days=age_days)):
            assert look_up_vins(pipeline, 51)[0][1:] == [outcome] * 50


def test_outage_wrong_agvi_path_is_detected_while_vins_resolve(pipeline, autograb):
    stub_vins(autograb, 10)
    vins = [{"vin": make_vin(index)} for index in range(10)]
    outcomes, _ = look_up_listings(pipeline, vins + [{"agvi": f"A{n}"} for n in range(50)])
    assert outcomes == [COROLLA] * 10 + [PENDING] * 50


def test_outage_unknown_agvis_beside_cached_ones_are_not_found(pipeline, autograb):
    autograb.stub_agvi("KNOWN", COROLLA)
    look_up_listings(pipeline, [{"agvi": "KNOWN"}])
    stub_vins(autograb, 10)
    listings = [{"agvi": "KNOWN"}, *({"vin": make_vin(index)} for index in range(10))]
    outcomes, _ = look_up_listings(pipeline, listings + [{"agvi": f"A{n}"} for n in range(50)])
    assert outcomes == [COROLLA] * 11 + ["agvi_not_found"] * 50


def test_outage_few_unknown_vins_and_their_renewals_are_not_found(pipeline):
    assert look_up_vins(pipeline, 49)[1].pending_count == 0
    with time_machine.travel(timedelta(days=15)):
        assert look_up_vins(pipeline, 98)[0] == ["vin_not_found"] * 98


def test_key_probe_warm_cache_and_keyless_vehicles_leaves_nothing_pending(pipeline, autograb):
    pipeline.update_settings("autograb", max_lookups_without_key=10)
    for index in range(61):
        autograb.stub_vin(make_vin(index), COROLLA, confidence="reduced" if index else "standard")
    look_up_vins(pipeline, 1)
    assert look_up_vins(pipeline, 61)[0] == [COROLLA] + ["vin_low_confidence"] * 60


@pytest.mark.parametrize("has_total_header", [True, False])
def test_quota_lookups_stop_at_maximum_until_next_month(pipeline, autograb, has_total_header):
    def build_response(_):
        headers = {"Monthly-Base-Request-Quota": "5", "Monthly-Max-Request-Quota": "10"}
        if has_total_header:
            headers["Monthly-Request-Total"] = str(len(autograb.requests))
        body = {"vehicle": {"redbook_code": COROLLA}, "confidence": "standard"}
        return web.json_response(body, headers=headers)

    pipeline.update_settings("autograb", max_in_flight=4, cost_per_call=0.025)
    autograb.response_factory = build_response
    for _ in range(2):
        _, metadata = look_up_vins(pipeline, 11)
        assert (metadata.pending_cause, metadata.pending_count) == (PendingCause.QUOTA_EXHAUSTED, 1)
    with pipeline.open_state() as state:
        service = AutograbService(state, pipeline.settings)
        assert service.read_quota_usage() == (10, 5)
        assert service.read_usage("dms")["billable", "cost"].rows() == [(True, Decimal("0.25"))]
    with time_machine.travel(timedelta(days=32)):
        assert look_up_vins(pipeline, 11)[1].pending_count == 0


def test_client_proxy_variable_and_query_parameters_are_used(pipeline, autograb, monkeypatch):
    # The mock serves as the proxy too: a proxied request has an absolute URL.
    monkeypatch.setenv("http_proxy", autograb.url)
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("STOCK_AUTOGRAB__QUERY_PARAMETERS", '{"features": "a&b"}')
    look_up_vins(pipeline, 1)
    (request,) = autograb.requests
    assert request.raw_path == f"{autograb.url}/v2/vehicles/vins/{VIN}?features=a%26b"


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_executor_signal_stores_responses_and_is_then_delivered(pipeline, autograb, signal_number):
    pipeline.update_settings("autograb", max_in_flight=4)
    stub_vins(autograb, 20)
    autograb.latency_seconds = 0.02
    autograb.response_factory = lambda _: os.kill(os.getpid(), signal_number)
    previous_handler = signal.signal(signal_number, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            look_up_vins(pipeline, 20)
    finally:
        signal.signal(signal_number, previous_handler)
    assert len(autograb.requests) <= 4
    autograb.response_factory = None
    assert look_up_vins(pipeline, 20)[0] == [COROLLA] * 20
    assert len(autograb.requests) == 20


def test_run_command_sigterm_stores_responses_in_flight(pipeline, autograb):
    pipeline.update_settings("autograb", max_in_flight=4)
    stub_vins(autograb, 40)
    pipeline.deliver_file(make_vin_feed(40))
    autograb.latency_seconds = 0.5
    with pipeline.start_command("run") as process:
        wait_until(lambda: autograb.requests)
        process.terminate()
        process.communicate(timeout=60)
    assert process.returncode == 128 + signal.SIGTERM
    assert len(autograb.requests) < 40
    autograb.latency_seconds = 0
    look_up_vins(pipeline, 40)
    assert len(autograb.requests) == 40
