import json

import pytest

from stock_pipeline.resolution.responses import LookupResult, parse_response
from stock_pipeline_tests.unit.resolution.builders import (
    AGVI,
    HILUX,
    VIN,
    make_agvi_response,
    make_vin_response,
    parse_test_response,
)


@pytest.mark.parametrize("agvi", [AGVI, f" {AGVI} ", int(AGVI)], ids=repr)
def test_parse_response_only_agvi_returns_follow_up(agvi):
    assert parse_test_response(make_vin_response(VIN, agvi=agvi)) == LookupResult(next_agvi=AGVI)


@pytest.mark.parametrize("key", [HILUX, f" [{HILUX}]|2021"])
def test_parse_response_key_and_agvi_returns_only_clean_key(key):
    assert parse_test_response(make_vin_response(VIN, key, AGVI)) == LookupResult(key=HILUX)


@pytest.mark.parametrize("key", [HILUX, None])
@pytest.mark.parametrize("confidence", ["reduced", None, "Standard"])
def test_parse_response_non_standard_confidence_discards_key_and_agvi(confidence, key):
    result = parse_test_response(make_vin_response(VIN, key, AGVI, confidence))
    assert result == LookupResult(failure="vin_low_confidence")


def test_parse_response_custom_key_path_reads_key_from_it():
    response = ("agvi", AGVI, 200, {"vehicle": {"codes": {"red-book": HILUX}}})
    assert parse_test_response(response, "vehicle.codes.red-book").key == HILUX


@pytest.mark.parametrize("key", ["()", True, [HILUX], {"code": HILUX}])
def test_parse_response_key_that_is_empty_or_not_text_is_not_found(key):
    assert parse_test_response(make_agvi_response(AGVI, key)).failure == "agvi_not_found"


@pytest.mark.parametrize("body", ['{"vehicle": "text"}', '{"vehicle": [1]}', "{"])
def test_parse_response_unexpected_structure_is_not_found(body):
    assert parse_response("agvi", 200, body, ["vehicle", "code"]).failure == "agvi_not_found"


@pytest.mark.parametrize("text", ["\ud83d", "\ude97 ute", "\N{AUTOMOBILE}", r"\ud83d"], ids=ascii)
def test_parse_response_surrogate_in_other_field_returns_key(text):
    body = json.dumps({"vehicle": {"title": text, "code": HILUX}})
    assert parse_response("agvi", 200, body, ["vehicle", "code"]).key == HILUX
