"""Faults that providers commonly cause, from the faulty file to the checks that report them."""

import pytest

from stock_pipeline.demo.catalogue import encrypt_key
from stock_pipeline.schemas.enums import HoldCause
from stock_pipeline_tests.unit.publishing.driver import (
    PRICE,
    PublishingDriver,
    drop_column,
    format_csv,
    make_rows,
    publish_cases,
    shift_column,
    update_rows,
)
from stock_pipeline_tests.unit.resolution.builders import CIPHER_KEY

ROWS = make_rows(100)
FILES = {
    "shifted_keys": [ROWS[:99], shift_column(ROWS[:99], "redbook")],
    "divided_prices": [ROWS, update_rows(ROWS, price=PRICE // 10)],
    "missing_prices": [ROWS[:87], drop_column(ROWS[:87], "price")],
    "cut_file": [ROWS, ROWS[:60]],
}


@pytest.fixture(scope="module")
def case_driver():
    return publish_cases(FILES)


@pytest.mark.parametrize(
    ("case", "expected_holds", "expected_checks"),
    [
        ("shifted_keys", {"identifier_change": 99}, {"held_changes"}),
        ("divided_prices", {"price_change": 100}, {"held_changes"}),
        (
            "missing_prices",
            {"price_change": 87},
            {"held_changes", "price_coverage", "schema_change"},
        ),
        ("cut_file", {"truncated_file": 40}, {"held_removals"}),
    ],
)
def test_incident_faulty_file_fails_checks_and_changes_no_listing(
    case_driver, case, expected_holds, expected_checks
):
    driver = case_driver.select_dealer(case)
    assert driver.count_holds() == expected_holds
    assert driver.get_failed_checks().keys() == expected_checks
    assert sorted(driver.state.stock.select("stock_no", "redbook_vehicle_key", "price").rows()) == (
        sorted((row["stock_no"], row["redbook"], PRICE) for row in FILES[case][0])
    )


def test_incident_file_cut_inside_row_is_refused_and_changes_no_listing():
    driver, content = PublishingDriver().publish_rows(ROWS), format_csv(ROWS)
    driver.feeds.apply_file(content[: content.index("D1,S60,") + len("D1,S60,JT")])
    assert driver.publish_changes().state.files["status"].to_list() == ["taken", "refused"]
    assert driver.get_events("event") == []


def test_incident_30_of_71_rows_malformed_counts_against_named_dealer():
    other_rows = update_rows(ROWS[71:], dealer_id="D2")
    driver = PublishingDriver().publish_rows(ROWS[:71] + other_rows)
    driver.publish_rows(update_rows(ROWS[:71], 30, is_malformed=True) + other_rows)
    assert driver.count_holds() == {"malformed_row": 30}
    assert driver.get_events("event") == []
    checks = {name: check.affected_ids for name, check in driver.get_failed_checks().items()}
    assert checks == {"held_removals": ["D1"], "invalid_rows": ["D1"]}
    counts = driver.state.dealers.select("dealer_id", "published_count", "rejected_count").rows()
    assert counts == [("D1", 71, 30), ("D2", 29, 0)]


def test_incident_silent_provider_expires_with_error(driver):
    last_file_at = driver.now
    driver.advance_clock(days=30, minutes=-1)
    assert driver.publish_changes().get_failed_checks() == {}
    driver.advance_clock(minutes=1)
    assert driver.publish_changes().count_causes() == {"expired": 12}
    assert driver.get_failed_checks()["listing_count_drop"].is_error
    dealers = driver.state.dealers.select("status", "last_file_at", "published_count")
    assert dealers.rows() == [("expired", last_file_at, 0)]


def test_incident_cipher_key_one_day_late_delists_nothing(driver):
    keys = driver.get_values("redbook_vehicle_key")
    driver.publish_rows(
        [row | {"redbook": encrypt_key(row["redbook"], "January!")} for row in ROWS[:12]]
    )
    assert driver.get_values("redbook_vehicle_key", recovered_by="previous_key") == keys
    assert driver.get_failed_checks().keys() == {"retained_keys"}
    driver.advance_clock(days=1)
    driver.cipher_keys = ("January!", CIPHER_KEY)
    assert driver.publish_changes().get_events("event", "recovered_by") == [("updated", None)] * 12
    assert driver.get_values("redbook_vehicle_key") == keys
    assert driver.get_failed_checks() == {}


def test_shifted_keys_under_late_cipher_key_are_held_once_decrypted():
    driver = PublishingDriver().publish_rows(ROWS)
    published_keys = driver.get_values("redbook_vehicle_key")
    encrypted = [row | {"redbook": encrypt_key(row["redbook"], "January!")} for row in ROWS]
    driver.publish_rows(shift_column(encrypted, "redbook"))
    assert driver.count_holds() == {}

    driver.cipher_keys += ("January!",)
    for _ in range(2):
        assert driver.publish_changes().count_holds() == {
            HoldCause.IDENTIFIER_CHANGE: len(ROWS) - 1
        }
        assert driver.get_values("redbook_vehicle_key") == published_keys

    assert driver.publish_rows(encrypted).get_failed_checks() == {}
    assert driver.get_values("redbook_vehicle_key") == published_keys
