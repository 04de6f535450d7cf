import pytest

from stock_pipeline.demo.catalogue import encrypt_key
from stock_pipeline.resolution.lookup import (
    classify_listings,
    select_initial_lookups,
)
from stock_pipeline_tests.unit.resolution.builders import (
    AGVI,
    CIPHER_KEY,
    COROLLA,
    HILUX,
    HILUX_LEGACY_KEY,
    OTHER_VIN,
    PLACEHOLDER_PREFIXES,
    RANGER,
    RANGER_NVIC,
    VIN,
    enrich_listings,
    get_outcomes,
    make_agvi_response,
    make_listings,
    make_not_found_response,
    make_vin_response,
    resolve_listings,
)

PLACEHOLDER_VIN = "6ZZKB20U693456789"


def get_initial_lookups(*listings):
    classified = classify_listings(make_listings(*listings), PLACEHOLDER_PREFIXES)
    return select_initial_lookups(classified).rows()


def get_lookup_result(listing, *responses):
    """Return (`key`, `key_source`, `lookup_failure`) for `listing`, given `responses`."""
    enriched = enrich_listings(make_listings(listing), *responses)
    (row,) = enriched.select("key", "key_source", "lookup_failure").rows()
    return row


@pytest.mark.parametrize(
    ("listing", "expected"),
    [
        ({"supplied_key": "(ABC123)", "agvi": AGVI, "vin": VIN}, []),
        ({"supplied_key": "()", "agvi": AGVI, "vin": VIN}, [("agvi", AGVI)]),
        ({"vin": VIN, "nvic_code": RANGER_NVIC}, [("vin", VIN)]),
        ({"vin": PLACEHOLDER_VIN}, []),
        ({}, []),
    ],
)
def test_select_initial_lookups_any_identifiers_follows_first_applicable_branch(listing, expected):
    assert get_initial_lookups(listing) == expected


def test_select_initial_lookups_repeated_vin_returns_it_once():
    lookups = get_initial_lookups({"vin": VIN}, {"vin": OTHER_VIN}, {"vin": VIN})
    assert lookups == [("vin", VIN), ("vin", OTHER_VIN)]


def test_join_lookup_results_supplied_key_ignores_responses():
    listing = {"supplied_key": "(ABC123)", "agvi": AGVI, "vin": VIN}
    responses = make_agvi_response(AGVI, COROLLA), make_vin_response(VIN, HILUX)
    assert get_lookup_result(listing, *responses) == ("ABC123", "STOCK_FEED", None)


def test_join_lookup_results_agvi_and_vin_uses_agvi():
    listing = {"supplied_key": "()", "agvi": AGVI, "vin": VIN}
    responses = make_agvi_response(AGVI, COROLLA), make_vin_response(VIN, HILUX)
    assert get_lookup_result(listing, *responses) == (COROLLA, "AGVI_MAPPING", None)


def test_join_lookup_results_unknown_agvi_does_not_fall_through_to_vin():
    responses = make_not_found_response("agvi", AGVI), make_vin_response(VIN, HILUX)
    result = get_lookup_result({"agvi": AGVI, "vin": VIN}, *responses)
    assert result == (None, None, "agvi_not_found")


def test_join_lookup_results_vin_response_with_key_uses_key():
    result = get_lookup_result({"vin": VIN}, make_vin_response(VIN, HILUX, AGVI))
    assert result == (HILUX, "VIN_LOOKUP", None)


def test_join_lookup_results_follow_up_with_key_uses_key():
    responses = make_vin_response(VIN, agvi=AGVI), make_agvi_response(AGVI, RANGER)
    assert get_lookup_result({"vin": VIN}, *responses) == (RANGER, "VIN_LOOKUP", None)


@pytest.mark.parametrize(
    ("responses", "expected"),
    [
        ([make_not_found_response("vin", VIN)], "vin_not_found"),
        ([("vin", VIN, 200, {"vehicle": None})], "vin_not_found"),
        ([make_vin_response(VIN, HILUX, AGVI, "reduced")], "vin_low_confidence"),
        ([make_vin_response(VIN)], "vin_no_redbook_key"),
        (
            [make_vin_response(VIN, agvi=AGVI), make_not_found_response("agvi", AGVI)],
            "vin_no_redbook_key",
        ),
        ([], "lookup_pending"),
        ([make_vin_response(VIN, agvi=AGVI)], "lookup_pending"),
    ],
)
def test_join_lookup_results_vin_without_key_reports_failure(responses, expected):
    assert get_lookup_result({"vin": VIN}, *responses) == (None, None, expected)


@pytest.mark.parametrize(
    ("listing", "expected"), [({"vin": PLACEHOLDER_VIN}, "vin_invalid"), ({}, "nothing_to_resolve")]
)
def test_join_lookup_results_no_usable_identifier_has_no_key_source(listing, expected):
    assert get_lookup_result(listing) == (None, None, expected)


def test_resolution_malformed_supplied_key_does_not_fall_through_to_vin():
    listings = make_listings({"supplied_key": "(ABC123)", "vin": VIN})
    resolved = resolve_listings(listings, make_vin_response(VIN, HILUX))
    assert get_outcomes(resolved) == ["key_malformed"]


def test_resolution_failed_lookup_resolves_by_nvic():
    listings = make_listings({"vin": VIN, "nvic_code": RANGER_NVIC})
    resolved = resolve_listings(listings, make_not_found_response("vin", VIN))
    assert resolved.select("key_source", "resolved_key").rows() == [(None, RANGER)]


def test_resolution_encrypted_key_from_autograb_passes_through_tiers():
    response = make_vin_response(VIN, encrypt_key(HILUX_LEGACY_KEY, CIPHER_KEY))
    resolved = resolve_listings(make_listings({"vin": VIN}), response)
    assert resolved.select("key_source", "resolution_method", "resolved_key").rows() == [
        ("VIN_LOOKUP", "decrypt_legacy", HILUX)
    ]
