"""The conditions that start or continue a hold. Each case is a dealer with a sequence of files."""

import pytest

from stock_pipeline_tests.unit.publishing.driver import (
    PRICE,
    PublishingDriver,
    drop_column,
    make_row,
    make_rows,
    make_vin,
    publish_cases,
    shift_column,
    update_rows,
)
from stock_pipeline_tests.unit.resolution.builders import COROLLA, HILUX, HILUX_LEGACY_KEY

ROWS = make_rows(100)
FOUR, FIVE, TEN = ROWS[:4], ROWS[:5], ROWS[:10]
COROLLAS = [make_row(number) for number in range(10)]
HILUXES = [make_row(number, HILUX) for number in range(10)]
UNRESOLVED_TAIL = ROWS[:85] + update_rows(ROWS[85:], redbook="GONE0001")
MALFORMED = {"is_malformed": True}

# Each value is the files, and the held listings by cause after the last one.
CASES = {
    "omits_half": ([TEN, TEN[5:]], {}),
    "omits_over_half": ([TEN, TEN[6:]], {"most_omitted": 6}),
    "omits_all_of_four": ([FOUR, []], {}),
    "omits_all_of_five": ([FIVE, []], {"most_omitted": 5}),
    "replaces_all": ([TEN, ROWS[10:40]], {"most_omitted": 10}),
    "sells_all": ([TEN, update_rows(TEN, status="Sold")], {}),
    "sells_with_omissions": ([TEN, update_rows(TEN[6:], status="Sold")], {"most_omitted": 6}),
    "sells_all_without_price": ([TEN, update_rows(TEN, status="Sold", price=None)], {}),
    "cuts_fifth": ([ROWS, ROWS[:80]], {"truncated_file": 20}),
    "cuts_under_fifth": ([ROWS, ROWS[:81]], {}),
    "cuts_ten": ([ROWS[:30], ROWS[:20]], {"truncated_file": 10}),
    "cuts_nine": ([ROWS[:30], ROWS[:21]], {}),
    "cuts_tail_with_rejected_rows": ([UNRESOLVED_TAIL, ROWS[:80]], {"truncated_file": 5}),
    "cuts_tail_and_omits_first": ([ROWS, ROWS[1:80]], {"truncated_file": 20}),
    "omits_head": ([ROWS, ROWS[40:]], {}),
    "omits_tail_but_last": ([ROWS, ROWS[:60] + ROWS[-1:]], {}),
    "malformed_with_stock_no": (
        [TEN, update_rows(TEN, 1, vin=None, **MALFORMED)],
        {"malformed_row": 1},
    ),
    "malformed_with_vin": (
        [TEN, update_rows(TEN, 1, stock_no=None, vin=make_vin(0).lower(), **MALFORMED)],
        {"malformed_row": 1},
    ),
    "malformed_with_longer_stock_no": (
        [TEN, update_rows(TEN, 1, stock_no="S00", vin=None, **MALFORMED)],
        {},
    ),
    "unprices_half": ([TEN, update_rows(TEN, 5, price=None)], {}),
    "unprices_over_half": ([TEN, update_rows(TEN, 6, price=None)], {"price_change": 6}),
    "unprices_all_of_four": ([FOUR, update_rows(FOUR, price=None)], {}),
    "unprices_all_of_five": ([FIVE, update_rows(FIVE, price="POA")], {"price_change": 5}),
    "adds_prices": ([update_rows(TEN, price=None), TEN], {}),
    "halves_prices": ([TEN, update_rows(TEN, price=PRICE // 2)], {}),
    "more_than_halves_prices": (
        [TEN, update_rows(TEN, price=PRICE // 2 - 1)],
        {"price_change": 10},
    ),
    "doubles_prices": ([TEN, update_rows(TEN, price=PRICE * 2)], {}),
    "more_than_doubles_prices": (
        [TEN, update_rows(TEN, price=PRICE * 2 + 1)],
        {"price_change": 10},
    ),
    "rekeys_half": ([COROLLAS, update_rows(COROLLAS, 5, redbook=HILUX)], {}),
    "rekeys_over_half": (
        [COROLLAS, update_rows(COROLLAS, 6, redbook=HILUX)],
        {"identifier_change": 6},
    ),
    "rekeys_all_of_four": ([COROLLAS[:4], HILUXES[:4]], {}),
    "rekeys_all_of_five": ([COROLLAS[:5], HILUXES[:5]], {"identifier_change": 5}),
    "contradicts_keys": (
        [COROLLAS, update_rows(COROLLAS, make="Ford", model="Ranger")],
        {"identifier_change": 10},
    ),
    "changes_key_format": ([HILUXES, update_rows(HILUXES, redbook=HILUX_LEGACY_KEY)], {}),
    "drops_key_column": ([TEN, drop_column(TEN, "redbook")], {}),
    # A second file arrives during the hold.
    "omits_again": ([TEN, TEN[6:], TEN[6:]], {"most_omitted": 6}),
    "omits_more": ([TEN, TEN[6:], TEN[8:]], {"most_omitted": 8}),
    "restores_all": ([TEN, [], TEN], {}),
    "restores_most": ([TEN, [], TEN[1:]], {}),
    "restores_few": ([TEN, [], TEN[8:]], {"most_omitted": 8}),
    "restores_unpriced": ([TEN, [], update_rows(TEN, price=None)], {"price_change": 10}),
    "cuts_earlier": ([ROWS, ROWS[:60], ROWS[:55]], {"truncated_file": 45}),
    "cuts_later": ([ROWS, ROWS[:60], ROWS[:70]], {"truncated_file": 30}),
    "cuts_resorted": ([ROWS, ROWS[:60], ROWS[:60] + ROWS[-5:]], {"truncated_file": 35}),
    "completes_cut_file": ([ROWS, ROWS[:60], ROWS[:70] + ROWS[72:]], {}),
    "malformed_again": (
        [TEN, update_rows(TEN, 3, **MALFORMED), update_rows(TEN, 1, **MALFORMED)],
        {"malformed_row": 1},
    ),
    "unprices_then_divides": (
        [TEN, update_rows(TEN, price=None), update_rows(TEN, price=PRICE // 10)],
        {"price_change": 10},
    ),
    "unprices_then_omits": ([TEN, update_rows(TEN, price=None), []], {"most_omitted": 10}),
    "unprices_then_shifts": (
        [TEN, update_rows(TEN, price=None), shift_column(ROWS[:12], "redbook")[:10]],
        {"identifier_change": 10},
    ),
    "restores_prices": ([TEN, update_rows(TEN, price=None), update_rows(TEN, price=19_000)], {}),
    "restores_most_prices": (
        [TEN, update_rows(TEN, price=None), update_rows(TEN, 2, price=None)],
        {"price_change": 2},
    ),
    "restores_keys": ([COROLLAS, HILUXES, COROLLAS], {}),
    "sells_held": ([TEN, [], update_rows(TEN[:2], status="Sold")], {"most_omitted": 8}),
}


@pytest.fixture(scope="module")
def case_driver():
    return publish_cases({case: files for case, (files, _) in CASES.items()})


@pytest.mark.parametrize("case", CASES)
def test_audit_file_sequence_holds_expected_listings(case_driver, case):
    assert case_driver.select_dealer(case).count_holds() == CASES[case][1]


@pytest.mark.parametrize(
    ("case", "expected_causes"),
    [
        ("omits_half", {"removed": 5}),
        ("omits_over_half", {}),
        ("sells_all", {"sold": 10}),
        ("sells_with_omissions", {"sold": 4}),
        ("sells_held", {"sold": 2}),
        ("cuts_tail_and_omits_first", {"removed": 1}),
        ("restores_most", {"removed": 1}),
        ("completes_cut_file", {"removed": 2}),
    ],
)
def test_audit_listings_that_are_not_held_are_delisted_at_once(case_driver, case, expected_causes):
    assert case_driver.select_dealer(case).count_causes() == expected_causes


def test_audit_rows_that_are_not_held_are_published(case_driver):
    assert case_driver.select_dealer("replaces_all").get_events("event") == [("listed",)] * 30


def test_audit_multi_dealer_file_counts_each_dealer_separately():
    small_dealer_rows = update_rows(FIVE, dealer_id="D2")
    driver = PublishingDriver().publish_rows(small_dealer_rows + ROWS).publish_rows(ROWS[5:])
    assert driver.select_dealer("D2").count_holds() == {"most_omitted": 5}
    assert driver.select_dealer("D1").count_causes() == {"removed": 5}


def test_audit_dealer_with_two_feeds_counts_each_feed_separately(driver):
    driver.publish_rows(ROWS[20:], "other.csv").publish_rows([])
    assert driver.count_holds() == {"most_omitted": 12}


def test_audit_hold_share_setting_is_exclusive_despite_rounding():
    driver = PublishingDriver()
    driver.update_settings("feeds", hold_share=0.29)
    publish_cases({"at": [ROWS, ROWS[29:]], "above": [ROWS, ROWS[30:]]}, driver)
    assert set(driver.state.stock.drop_nulls("held_since")["dealer_id"]) == {"above"}


def test_audit_overrides_change_most_keys_without_hold(driver):
    driver.overrides = [{"vin": row["vin"], "vehicle_key": HILUX} for row in ROWS[:12]]
    driver.publish_rows(shift_column(ROWS[:12], "redbook"))
    assert driver.count_holds() == {}
    assert set(driver.get_values("redbook_vehicle_key").values()) == {HILUX}


def test_audit_mapping_changes_most_keys_without_hold():
    rows = update_rows(HILUXES, redbook=HILUX_LEGACY_KEY)
    driver = PublishingDriver().publish_rows(rows)
    driver.legacy_map = {HILUX_LEGACY_KEY: COROLLA}
    driver.publish_rows(rows)
    assert driver.count_holds() == {}
    assert set(driver.get_values("redbook_vehicle_key").values()) == {COROLLA}


@pytest.mark.parametrize(
    ("file_price", "expected_price", "expected_holds"),
    [(3_000, 3_000, {}), (300, PRICE, {"price_change": 10})],
)
def test_audit_column_setting_with_new_file_holds_only_change_of_file(
    file_price, expected_price, expected_holds
):
    driver = PublishingDriver().publish_rows(update_rows(TEN, other=3_000))
    driver.set_provider_options(columns={"price": "other"})
    driver.publish_rows(update_rows(TEN, other=file_price))
    assert driver.count_holds() == expected_holds
    assert set(driver.get_values("price").values()) == {expected_price}


def test_audit_stock_no_setting_with_new_file_delists_without_hold_or_warning(driver):
    driver.set_provider_options(columns={"stock_no": "vin"})
    driver.publish_rows(ROWS[:12])
    assert driver.count_causes() == {"removed": 12}
    assert driver.get_failed_checks() == {}
