import pytest

from stock_pipeline.resolution.fallback import (
    apply_fallback_results,
    keep_only_identifier,
    select_unresolved,
)
from stock_pipeline_tests.unit.resolution.builders import (
    AGVI,
    COROLLA,
    HILUX,
    OTHER_VIN,
    RANGER,
    RANGER_NVIC,
    UNMAPPED_LEGACY_KEY,
    UNMAPPED_NVIC,
    VIN,
    get_outcomes,
    make_listings,
    make_not_found_response,
    make_vehicles,
    make_vin_response,
    resolve_listings,
)

UNRESOLVED_LISTING = {"supplied_key": UNMAPPED_LEGACY_KEY, "vin": VIN}


def resolve_with_fallback(listing, identifier_column, recovered_by, *responses):
    """Resolve `listing`, and retry it with `identifier_column` alone if it is unresolved."""
    vehicles = make_vehicles()
    resolved = resolve_listings(make_listings(listing), *responses)
    retries = keep_only_identifier(identifier_column, select_unresolved(resolved, vehicles))
    results = resolve_listings(retries, *responses)
    return apply_fallback_results(resolved, results, vehicles, recovered_by)


def get_fallback_outcome(resolved):
    return *get_outcomes(resolved), resolved["recovered_by"].item()


def test_select_unresolved_mixed_listings_omits_resolved_pending_and_overridden():
    listings = make_listings(
        {"stock_no": "resolved", "supplied_key": COROLLA},
        {"stock_no": "unresolved", "supplied_key": UNMAPPED_LEGACY_KEY},
        {"stock_no": "pending", "vin": VIN},
        {"stock_no": "excluded", "vin": OTHER_VIN},
        overrides=[{"vin": OTHER_VIN}],
    )
    unresolved = select_unresolved(resolve_listings(listings), make_vehicles())
    assert unresolved["stock_no"].to_list() == ["unresolved"]


def test_keep_only_identifier_listing_with_it_clears_other_identifiers():
    listings = make_listings(UNRESOLVED_LISTING | {"agvi": AGVI, "nvic_code": RANGER_NVIC})
    retries = keep_only_identifier("vin", listings)
    assert retries.select("supplied_key", "agvi", "vin", "nvic_code").rows() == [
        (None, None, VIN, None)
    ]


def test_keep_only_identifier_listing_without_it_drops_listing():
    listings = make_listings({"stock_no": "A", "vin": VIN}, {"stock_no": "B", "agvi": AGVI})
    assert keep_only_identifier("vin", listings)["stock_no"].to_list() == ["A"]


def test_apply_fallback_results_mapped_nvic_recovers_listing():
    listing = UNRESOLVED_LISTING | {"nvic_code": RANGER_NVIC}
    resolved = resolve_with_fallback(listing, "nvic_code", "nvic")
    assert get_fallback_outcome(resolved) == (RANGER, "nvic")


@pytest.mark.parametrize("listing", [UNRESOLVED_LISTING, {"agvi": AGVI, "vin": VIN}])
def test_apply_fallback_results_known_vin_recovers_listing(listing):
    responses = make_not_found_response("agvi", AGVI), make_vin_response(VIN, HILUX)
    resolved = resolve_with_fallback(listing, "vin", "vin", *responses)
    assert get_fallback_outcome(resolved) == (HILUX, "vin")


def test_apply_fallback_results_recovered_listing_retains_vin_and_nvic():
    listing = UNRESOLVED_LISTING | {"nvic_code": UNMAPPED_NVIC}
    resolved = resolve_with_fallback(listing, "vin", "vin", make_vin_response(VIN, HILUX))
    assert resolved.select("resolved_key", "vin", "nvic_code").rows() == [
        (HILUX, VIN, UNMAPPED_NVIC)
    ]


@pytest.mark.parametrize(
    "response",
    [
        pytest.param(make_vin_response(VIN, HILUX, confidence="reduced"), id="low_confidence"),
        pytest.param(make_vin_response(VIN, "AUVGONE1999ZZZZ"), id="key_not_in_catalogue"),
    ],
)
def test_apply_fallback_results_failed_fallback_keeps_original_reason(response):
    resolved = resolve_with_fallback(UNRESOLVED_LISTING, "vin", "vin", response)
    assert get_fallback_outcome(resolved) == ("legacy_key_unmapped", None)


def test_apply_fallback_results_pending_lookup_marks_listing_pending():
    resolved = resolve_with_fallback(UNRESOLVED_LISTING, "vin", "vin")
    assert get_fallback_outcome(resolved) == ("lookup_pending", None)
