"""The audit's warnings: when each fails, and how it clears. Each case is a dealer."""

import json

import pytest

from stock_pipeline_tests.unit.publishing.driver import (
    PublishingDriver,
    drop_column,
    make_row,
    make_rows,
    publish_cases,
    update_rows,
)
from stock_pipeline_tests.unit.resolution.builders import COROLLA, UNMAPPED_LEGACY_KEY

ROWS = make_rows(120)
TEN = ROWS[:10]
UNPRICED_ROWS = update_rows(drop_column(TEN, "price"), WebFigureAmount=9_000, yard="North")
COUNT_DROP, COVERAGE, OUTLIERS = "listing_count_drop", "price_coverage", "price_outliers"
INVALID, SCHEMA = "invalid_rows", "schema_change"

# Each value is the files, and the checks that fail after the last one.
CASES = {
    "removes_quarter": ([ROWS[:44], ROWS[11:44]], {COUNT_DROP}),
    "removes_under_quarter": ([ROWS[:45], ROWS[11:45]], set()),
    "removes_ten": ([ROWS[:20], ROWS[10:20]], {COUNT_DROP}),
    "removes_nine": ([ROWS[:20], ROWS[9:20]], set()),
    "sells_ten": ([TEN, update_rows(TEN, status="Sold")], {COUNT_DROP}),
    "unresolves_ten": ([TEN, update_rows(TEN, redbook=UNMAPPED_LEGACY_KEY)], {COUNT_DROP}),
    "unpriced_over_half": ([update_rows(TEN, 6, price=None)], {COVERAGE}),
    "unpriced_half": ([update_rows(TEN, 5, price=None)], set()),
    "unpriced_five": ([update_rows(TEN[:5], price=None)], {COVERAGE}),
    "unpriced_four": ([update_rows(TEN[:4], price=None)], set()),
    "unpriced_sold_rows": ([update_rows(TEN, 6, price=None, status="Sold")], set()),
    "unmapped_price": ([UNPRICED_ROWS], {COVERAGE}),
    "price_below_minimum": ([[make_row(0, price="499.99")]], {OUTLIERS}),
    "price_at_limits": ([[make_row(0, price=500), make_row(1, price=5_000_000)]], set()),
    "price_above_maximum": ([[make_row(0, price=5_000_001)]], {OUTLIERS}),
    "outlier_sold": ([[make_row(0, price=1, status="Sold")]], set()),
    "malformed_over_share": ([update_rows(ROWS[:119], 6, is_malformed=True)], {INVALID}),
    "malformed_at_share": ([update_rows(ROWS, 6, is_malformed=True)], set()),
    "duplicated_five": ([TEN + TEN[:5]], {INVALID}),
    "duplicated_four": ([TEN + TEN[:4]], set()),
    "unidentified_five": ([update_rows(TEN, 5, stock_no=None, vin=None)], {INVALID}),
    "drops_mapped_column": ([TEN, drop_column(TEN, "year")], {SCHEMA}),
    "drops_sparse_mapped_column": ([update_rows(TEN, 1, odometer=5), TEN], {SCHEMA}),
    "drops_unmapped_column": ([update_rows(TEN, yard="North"), TEN], set()),
    "inserts_column": ([TEN, [{"odometer": 5} | row for row in TEN]], set()),
}
FAILING_CASES = [case for case, (_, checks) in CASES.items() if checks]


@pytest.fixture(scope="module")
def case_driver():
    return publish_cases({case: files for case, (files, _) in CASES.items()})


@pytest.mark.parametrize("case", CASES)
def test_audit_failures_file_sequence_fails_expected_checks(case_driver, case):
    checks = case_driver.select_dealer(case).get_failed_checks()
    assert checks.keys() == CASES[case][1]
    for check in checks.values():
        assert (check.affected_ids, check.is_error) == ([case], False)
        assert f"{case}.csv" in check.message


def test_audit_failures_outlast_commit_with_file_of_other_feed(case_driver):
    driver = case_driver.clone_driver().publish_rows([make_row(500)])
    assert driver.state.audit_failures.equals(case_driver.state.audit_failures)


def test_audit_failures_later_valid_file_clears_each(case_driver):
    rows = update_rows(ROWS, status="Available")
    driver = case_driver.clone_driver().publish_dealers(dict.fromkeys(FAILING_CASES, rows))
    assert driver.get_failed_checks() == {}


def test_audit_failures_release_clears_only_its_dealer_until_next_faulty_file(case_driver):
    driver = case_driver.clone_driver()
    driver.release_holds("unpriced_five")
    dealer_ids = set(driver.publish_changes().state.audit_failures["dealer_id"])
    assert dealer_ids == set(FAILING_CASES) - {"unpriced_five"}
    driver.release_holds()
    driver.publish_dealers({"unmapped_price": UNPRICED_ROWS})
    assert driver.state.audit_failures["dealer_id"].to_list() == ["unmapped_price"]


def test_price_coverage_names_only_unmapped_columns_that_look_like_prices(case_driver):
    message = case_driver.select_dealer("unmapped_price").get_failed_checks()[COVERAGE].message
    assert "WebFigureAmount" in message
    assert "yard" not in message


def test_price_outliers_row_is_published_with_warning(case_driver):
    warnings = case_driver.select_dealer("price_above_maximum").get_values("warnings")
    assert warnings["S0"].startswith("price_outlier")
    assert set(case_driver.get_values("warnings", dealer_id="price_at_limits").values()) == {None}


def test_schema_change_names_missing_column(case_driver):
    checks = case_driver.select_dealer("drops_mapped_column").get_failed_checks()
    assert "year" in checks[SCHEMA].message


def test_schema_change_optional_json_key_and_empty_file_pass():
    driver = PublishingDriver()
    for records in (update_rows(TEN[:4], 1, odometer=5), TEN[:4], []):
        driver.feeds.apply_file(json.dumps(records), "stock.json")
        assert driver.publish_changes().get_failed_checks() == {}
    assert driver.count_causes() == {"removed": 4}


def test_listing_count_drop_reference_change_fails():
    driver = PublishingDriver().publish_rows([make_row(n, redbook="TOYO21BB") for n in range(10)])
    driver.legacy_map = {"OTHER001": COROLLA}
    assert driver.publish_changes().get_failed_checks().keys() == {COUNT_DROP}


def test_listing_count_drop_removed_overrides_passes():
    driver = PublishingDriver()
    driver.overrides = [{"vin": row["vin"], "vehicle_key": COROLLA} for row in TEN]
    driver.publish_rows(update_rows(TEN, redbook=UNMAPPED_LEGACY_KEY))
    driver.overrides = []
    assert driver.publish_changes().count_causes() == {"legacy_key_unmapped": 10}
    assert driver.get_failed_checks() == {}


def test_listing_count_drop_expired_feed_of_one_listing_is_error_until_new_file():
    driver = PublishingDriver().publish_rows([make_row(0)])
    driver.advance_clock(days=30)
    check = driver.publish_changes().get_failed_checks()[COUNT_DROP]
    assert check.is_error
    driver.advance_clock(days=1)
    assert driver.publish_changes().get_failed_checks()[COUNT_DROP] == check
    assert driver.publish_rows([make_row(0)]).get_failed_checks() == {}
    driver.advance_clock(days=30)
    assert (
        driver.publish_changes().get_failed_checks()[COUNT_DROP].affected_ids != check.affected_ids
    )


def test_listing_count_drop_expired_feed_of_excluded_dealer_passes(driver):
    driver.set_provider_options(exclude_dealers=["D1"])
    driver.advance_clock(days=30)
    assert driver.publish_changes().count_causes() == {"excluded": 12}
    assert driver.get_failed_checks() == {}
