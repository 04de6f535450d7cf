from datetime import timedelta

import pytest

from stock_pipeline.demo.catalogue import encrypt_key
from stock_pipeline.publishing.commit import get_next_deadline
from stock_pipeline_tests.unit.publishing.driver import (
    CATALOGUE,
    PublishingDriver,
    drop_column,
    make_catalogue,
    make_row,
    make_rows,
    make_vin,
    publish_cases,
    update_rows,
)
from stock_pipeline_tests.unit.resolution.builders import (
    AGVI,
    COROLLA,
    HILUX,
    HILUX_LEGACY_KEY,
    RANGER,
    RANGER_NVIC,
    UNMAPPED_LEGACY_KEY,
    UNMAPPED_NVIC,
    make_not_found_response,
    make_vin_response,
)

ROWS = make_rows(12)
KEYLESS_ROWS = drop_column(ROWS, "redbook")
RETAINED = "previous_key"
UNKNOWN_KEY = "AUVGONE1999ZZZZ"
ENCRYPTED = {"redbook": encrypt_key(COROLLA, "January!")}
NO_VIN, NO_KEY = {"vin": None}, {"redbook": None}
UNKNOWN_VIN, KNOWN_VIN = {"vin": make_vin(1)}, {"vin": make_vin(2)}
RESPONSES = (make_not_found_response("vin", make_vin(1)), make_vin_response(make_vin(2), HILUX))

# Each value is the changed columns of one Corolla in each file, and the outcome of the last.
CASES = {
    "cannot_decrypt": ([{}, ENCRYPTED], RETAINED),
    "agvi_pending": ([{}, NO_KEY | {"agvi": AGVI}], RETAINED),
    "vin_pending": ([{}, NO_KEY], RETAINED),
    "key_removed_vin_not_found": ([UNKNOWN_VIN, UNKNOWN_VIN | NO_KEY], RETAINED),
    "key_removed_in_two_files": ([NO_VIN, NO_VIN | NO_KEY, NO_VIN | NO_KEY], RETAINED),
    "key_removed_vin_found": ([KNOWN_VIN, KNOWN_VIN | NO_KEY], HILUX),
    "key_restored": ([{}, NO_KEY, {}], COROLLA),
    "key_unknown": ([{}, {"redbook": UNKNOWN_KEY}], "key_not_in_catalogue"),
    "key_unknown_after_retention": ([{}, NO_KEY, {"redbook": UNKNOWN_KEY}], "key_not_in_catalogue"),
    "key_malformed": ([UNKNOWN_VIN, UNKNOWN_VIN | {"redbook": "ABC"}], "key_malformed"),
    "legacy_key_unmapped": ([{}, {"redbook": UNMAPPED_LEGACY_KEY}], "legacy_key_unmapped"),
    "nvic_unmapped": ([NO_VIN, NO_VIN | NO_KEY | {"nvic": UNMAPPED_NVIC}], "nvic_unmapped"),
    "never_published": ([ENCRYPTED], "decrypt_failed"),
    "delisted_before": ([{}, {"status": "Sold"}, ENCRYPTED], "decrypt_failed"),
    "other_vin": ([{}, ENCRYPTED | {"vin": make_vin(9)}], "decrypt_failed"),
    "corrected_vin": ([{}, ENCRYPTED | {"vin": make_vin(0)[:-1] + "D"}], "decrypt_failed"),
    "same_vin_other_year": ([{}, ENCRYPTED | {"year": 2021}], RETAINED),
    "no_vin_same_description": ([NO_VIN, NO_VIN | ENCRYPTED], RETAINED),
    "no_vin_other_year": ([NO_VIN, NO_VIN | ENCRYPTED | {"year": 2021}], "decrypt_failed"),
    "no_vin_other_model": ([NO_VIN, NO_VIN | ENCRYPTED | {"model": "Camry"}], "decrypt_failed"),
    "no_vin_other_make": ([NO_VIN, NO_VIN | ENCRYPTED | {"make": "Lexus"}], "decrypt_failed"),
    "no_vin_null_year": (
        [NO_VIN | {"year": None}, NO_VIN | ENCRYPTED | {"year": None}],
        "decrypt_failed",
    ),
}


def get_outcome(driver):
    """Return the only listing's rejection reason, else its `recovered_by`, else its key."""
    if reasons := driver.get_reasons():
        return reasons["S0"]
    listing = driver.get_listing("S0")
    return listing["recovered_by"] or listing["redbook_vehicle_key"]


@pytest.fixture(scope="module")
def case_driver():
    driver = PublishingDriver()
    driver.responses = RESPONSES
    files_by_case = {
        case: [[make_row(0) | change] for change in changes] for case, (changes, _) in CASES.items()
    }
    return publish_cases(files_by_case, driver)


@pytest.fixture(scope="module")
def shared_retained_driver(published_driver):
    return published_driver.clone_driver().publish_rows(update_rows(KEYLESS_ROWS, price=19_000))


@pytest.fixture
def retained_driver(shared_retained_driver):
    return shared_retained_driver.clone_driver()


@pytest.mark.parametrize("case", CASES)
def test_key_retention_file_sequence_has_expected_outcome(case_driver, case):
    assert get_outcome(case_driver.select_dealer(case)) == CASES[case][1]


def test_key_retention_keeps_catalogue_columns_and_updates_others(driver, retained_driver):
    for column in ("listing_id", "redbook_vehicle_key", "redbook_model", "redbook_year"):
        assert retained_driver.get_values(column) == driver.get_values(column)
    assert set(retained_driver.get_events("event", "price")) == {("updated", 19_000)}
    check = retained_driver.get_failed_checks()["retained_keys"]
    assert (check.metrics, check.affected_ids) == ({"retained_count": 12}, ["D1"])


def test_key_retention_ends_after_seven_days_despite_later_files(retained_driver):
    driver, deadline = retained_driver, retained_driver.now + timedelta(days=7)
    driver.advance_clock(days=7, minutes=-2)
    assert driver.publish_rows(KEYLESS_ROWS).count_causes() == {}
    assert get_next_deadline(driver.state.stock, driver.settings, driver.now) == deadline
    driver.advance_clock(minutes=1)
    assert driver.publish_changes().count_causes() == {"lookup_pending": 12}
    assert driver.get_failed_checks().keys() == {"listing_count_drop"}


def test_key_retention_release_delists_without_count_drop(retained_driver):
    retained_driver.release_holds()
    retained_driver.release_keys("other_dealer")
    assert retained_driver.publish_changes().count_causes() == {}
    retained_driver.release_keys("D1")
    assert retained_driver.publish_changes().count_causes() == {"lookup_pending": 12}
    assert retained_driver.get_failed_checks() == {}


def test_key_retention_zero_days_retains_nothing(driver):
    driver.update_settings("resolve", retain_key_days=0)
    assert driver.publish_rows(KEYLESS_ROWS).count_causes() == {"lookup_pending": 12}


def test_key_retention_changed_reason_is_stored_without_other_change(retained_driver):
    retained_driver.responses = [make_not_found_response("vin", row["vin"]) for row in ROWS]
    reasons = retained_driver.publish_changes().get_values("retention_reason")
    assert list(reasons.values()) == ["vin_not_found"] * 12


def test_key_retention_listing_that_never_had_key_ends_when_lookup_finds_nothing():
    driver, vin, outcomes = PublishingDriver(), make_vin(0), []
    driver.deliver_rows([make_row(0, **NO_KEY)])
    for responses in ([make_vin_response(vin, COROLLA)], [], [make_not_found_response("vin", vin)]):
        driver.responses = responses
        outcomes.append(get_outcome(driver.publish_changes()))
    assert outcomes == [COROLLA, RETAINED, "vin_not_found"]


def test_key_retention_key_removed_from_catalogue_is_retained_in_each_commit(driver):
    driver.vehicles = make_catalogue({key: CATALOGUE[key] for key in (HILUX, RANGER)})
    driver.publish_changes().publish_rows(ROWS)
    expected = dict.fromkeys(["S0", "S3", "S6", "S9"], "Corolla")
    assert driver.get_values("redbook_model", recovered_by=RETAINED) == expected


@pytest.mark.parametrize(
    ("mapped_key", "expected_reasons"),
    [
        (None, ["legacy_key_unmapped", "nvic_unmapped"]),
        (UNKNOWN_KEY, ["key_not_in_catalogue"] * 2),
    ],
)
def test_key_retention_changed_mapping_takes_effect_at_once(mapped_key, expected_reasons):
    driver = PublishingDriver().publish_rows(
        [
            make_row(0, HILUX, redbook=HILUX_LEGACY_KEY),
            make_row(1, RANGER, nvic=RANGER_NVIC, **NO_KEY, **NO_VIN),
        ]
    )
    driver.legacy_map, driver.nvic_map = {HILUX_LEGACY_KEY: mapped_key}, {RANGER_NVIC: mapped_key}
    assert sorted(driver.publish_changes().get_events("cause")) == [
        (name,) for name in expected_reasons
    ]


def test_key_retention_removed_override_is_not_retained():
    driver = PublishingDriver()
    driver.overrides = [{"vin": make_vin(0), "vehicle_key": COROLLA}]
    driver.publish_rows([make_row(0, **ENCRYPTED)])
    driver.overrides = []
    assert driver.publish_changes().count_causes() == {"decrypt_failed": 1}
