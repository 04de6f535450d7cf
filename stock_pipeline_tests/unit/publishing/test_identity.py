import pytest

from stock_pipeline_tests.unit.publishing.driver import (
    PublishingDriver,
    make_row,
    make_rows,
    publish_cases,
    update_rows,
)
from stock_pipeline_tests.unit.resolution.builders import HILUX, UNMAPPED_LEGACY_KEY, VIN

ROWS = make_rows(12)
NO_VIN = {"vin": None}
REJECTED = {"redbook": UNMAPPED_LEGACY_KEY}
OTHER_VIN = {"vin": VIN[:-3] + "000"}

# Each value is the changed columns of one listing in three files, and whether its id survives.
# None omits the listing.
CASES = {
    "repriced": ([{}, {}, {"price": 19_000}], True),
    "vin_added": ([NO_VIN, NO_VIN, {}], True),
    "vin_removed": ([{}, {}, NO_VIN], True),
    "vin_invalid": ([{}, {}, {"vin": "UNKNOWN"}], True),
    "vin_corrected_in_two_characters": ([{}, {}, {"vin": VIN[:-2] + "00"}], True),
    "vin_changed_in_three_characters": ([{}, {}, OTHER_VIN], False),
    "vin_removed_then_other": ([{}, NO_VIN, OTHER_VIN], False),
    "same_vin_other_model": ([{}, {}, {"redbook": HILUX, "model": "HiLux"}], True),
    "no_vin_other_make": ([NO_VIN, NO_VIN, NO_VIN | {"make": "Lexus"}], False),
    "no_vin_other_model": ([NO_VIN, NO_VIN, NO_VIN | {"model": "HiLux"}], False),
    "no_vin_longer_model": ([NO_VIN | {"model": m} for m in ("CX-3", "CX-3", "CX-30")], False),
    "no_vin_reformatted_model": ([NO_VIN | {"model": m} for m in ("CX-3", "cx3", "CX 3")], True),
    "no_vin_make_alias": ([NO_VIN | {"make": make} for make in ("VW", "VW", "Volkswagen")], True),
    "no_vin_model_removed": ([NO_VIN, NO_VIN, NO_VIN | {"model": None}], True),
    "rejected_then_resolved": ([{}, REJECTED, {}], True),
    "rejected_then_other_vin": ([{}, REJECTED, OTHER_VIN], False),
    "omitted_then_restored": ([{}, None, {}], True),
    "replaced_then_restored": ([{}, OTHER_VIN, {}], True),
    "other_stock_no": ([{}, {}, {"stock_no": "S9"}], False),
}


@pytest.fixture(scope="module")
def drivers():
    """Return the driver after the first file of CASES, and after the last."""
    files_by_case = {
        case: [[] if change is None else [make_row(0, vin=VIN) | change] for change in changes]
        for case, (changes, _) in CASES.items()
    }
    first = publish_cases({case: files[:1] for case, files in files_by_case.items()})
    later_files = {case: files[1:] for case, files in files_by_case.items()}
    return first, publish_cases(later_files, first.clone_driver())


@pytest.mark.parametrize("case", CASES)
def test_listing_id_and_first_seen_at_survive_only_for_same_vehicle(drivers, case):
    first, last = (driver.select_dealer(case).state.stock.row(named=True) for driver in drivers)
    survives = CASES[case][1]
    assert (first["listing_id"] == last["listing_id"]) is survives
    assert last["first_seen_at"] == (drivers[0].now if survives else drivers[1].now)


def test_listing_id_same_vehicle_under_other_dealers_is_unique(drivers):
    assert drivers[1].state.stock["listing_id"].n_unique() == len(CASES)


def test_listing_id_survives_rejection_of_many_weeks(driver):
    listing_id = driver.get_listing("S0")["listing_id"]
    for _ in range(2):
        driver.publish_rows(update_rows(ROWS, 1, **REJECTED)).advance_clock(days=40)
    assert driver.publish_rows(ROWS).get_events("event", "listing_id") == [("listed", listing_id)]


def test_first_seen_at_initially_rejected_listing_is_time_of_publication():
    driver = PublishingDriver().publish_rows([make_row(0, **REJECTED)]).publish_rows([make_row(0)])
    assert driver.get_values("first_seen_at") == {"S0": driver.now}


def test_timestamps_change_only_for_changed_listing_and_dealer():
    driver = PublishingDriver().publish_dealers({"D1": ROWS[:2], "D2": ROWS[2:3]})
    before = driver.now
    driver.publish_dealers({"D1": update_rows(ROWS[:2], 1, price=19_000), "D2": ROWS[2:3]})
    assert driver.get_values("updated_at") == {"S0": driver.now, "S1": before, "S2": before}
    assert driver.get_values("published_at") == {"S0": driver.now, "S1": driver.now, "S2": before}
    assert driver.get_changed_dealers() == ["D1"]


def test_updated_at_ignores_source_row_source_file_and_extra(driver):
    before = driver.now
    driver.publish_rows(update_rows(ROWS[::-1], yard="North"), "stock_20270201.csv")
    listing = driver.get_listing("S0")
    assert (listing["source_file"], listing["source_row"]) == ("stock_20270201.csv", 13)
    assert "North" in listing["extra"]
    assert set(driver.get_values("updated_at").values()) == {before}
    assert driver.get_events("event") == []


def test_commit_resent_file_changes_no_row(driver):
    stock = driver.state.stock
    assert driver.publish_rows(ROWS).commit.state.stock.equals(stock)
    assert driver.get_changed_dealers() == []
