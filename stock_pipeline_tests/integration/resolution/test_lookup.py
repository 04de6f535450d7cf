"""Verify which requests a real run sends to Autograb, and what it publishes from the responses."""

from stock_pipeline.demo.catalogue import encrypt_key
from stock_pipeline_tests.support.harness import COROLLA, HILUX, NEW_CIPHER_KEY, RANGER
from stock_pipeline_tests.support.scripted_autograb import make_vin

VIN, AGVI = make_vin(1), "4800000000000001"
HEADER = "stock_no,redbook_code,agvi,vin,nvic\n"


def get_published_results(pipeline):
    """Return `key_source` and the vehicle key or rejection reason, by stock number."""
    rows = pipeline.run_query(
        "select stock_no, key_source, redbook_vehicle_key from stock_int "
        "union all select stock_no, key_source, reason from stock_rejected"
    )
    return {stock_no: (key_source, outcome) for stock_no, key_source, outcome in rows}


def test_run_supplied_key_or_no_valid_identifier_sends_no_request(pipeline, autograb):
    autograb.stub_vin(VIN, HILUX)
    pipeline.run_provider(f"{HEADER}A,(ABC123),{AGVI},{VIN},\nB,,,6ZZKB20U693456789,\nC,,,,\n")
    assert autograb.requested_codes == []
    assert get_published_results(pipeline) == {
        "A": ("STOCK_FEED", "key_malformed"),
        "B": (None, "vin_invalid"),
        "C": (None, "nothing_to_resolve"),
    }


def test_run_agvi_and_vin_requests_only_agvi(pipeline, autograb):
    autograb.stub_agvi(AGVI, COROLLA)
    autograb.stub_vin(VIN, HILUX)
    pipeline.run_provider(f"{HEADER}A,(),{AGVI},{VIN},\nB,,404,{VIN},\n")
    assert sorted(autograb.requested_codes) == ["404", AGVI]
    assert get_published_results(pipeline) == {
        "A": ("AGVI_MAPPING", COROLLA),
        "B": (None, "agvi_not_found"),
    }


def test_run_vin_response_with_key_sends_one_normalized_request(pipeline, autograb):
    autograb.stub_vin(VIN, encrypt_key("TOYO21BB", NEW_CIPHER_KEY), AGVI)
    pipeline.run_provider(f"{HEADER}A,,, {VIN.lower()} ,\n")
    paths = [request.path_qs for request in autograb.requests]
    assert paths == [f"/v2/vehicles/vins/{VIN}?region=au"]
    assert get_published_results(pipeline) == {"A": ("VIN_LOOKUP", HILUX)}


def test_run_vin_response_with_only_agvi_sends_follow_up_request(pipeline, autograb):
    autograb.stub_vin(VIN, agvi=AGVI)
    autograb.stub_agvi(AGVI, RANGER)
    pipeline.run_provider(f"{HEADER}A,,,{VIN},\n")
    assert autograb.requested_codes == [VIN, AGVI]
    assert get_published_results(pipeline) == {"A": ("VIN_LOOKUP", RANGER)}


def test_run_low_confidence_vin_sends_no_follow_up_request(pipeline, autograb):
    # The response has no key, so only its confidence prevents the follow-up.
    autograb.stub_vin(VIN, agvi=AGVI, confidence="reduced")
    pipeline.run_provider(f"{HEADER}A,,,{VIN},\n")
    assert autograb.requested_codes == [VIN]
    assert get_published_results(pipeline) == {"A": (None, "vin_low_confidence")}


def test_run_unknown_vin_with_nvic_publishes_nvic_key(pipeline, autograb):
    pipeline.run_provider(f"{HEADER}A,,,{VIN},0abc22\n")
    assert autograb.requested_codes == [VIN]
    assert get_published_results(pipeline) == {"A": (None, RANGER)}


def test_run_many_providers_and_dealers_looks_up_every_vin(pipeline, autograb):
    for provider, indexes in (("one", range(300)), ("two", range(300, 600))):
        for index in indexes:
            autograb.stub_vin(make_vin(index), COROLLA)
        rows = "".join(f"D{index % 7},{make_vin(index)}\n" for index in indexes)
        pipeline.run_provider(f"dealer_id,vin\n{rows}", provider=provider)
    counts = pipeline.run_query("select key_source, count(*) from stock_int group by key_source")
    assert counts == [("VIN_LOOKUP", 600)]
