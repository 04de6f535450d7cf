import pytest

from stock_pipeline_tests.unit.publishing.driver import (
    PRICE,
    PublishingDriver,
    format_csv,
    make_row,
    make_rows,
)


def deliver_cut_file(driver, rows, removed_digit_count):
    """Publish `rows` without the final line terminator and the end of the last price."""
    driver.feeds.apply_file(format_csv(rows)[: -2 - removed_digit_count])
    return driver.publish_changes()


def test_audit_cut_last_cell_holds_listing_and_its_successors(driver):
    deliver_cut_file(driver, make_rows(10)[1:], 3)
    assert driver.count_holds() == {"truncated_cell": 1, "truncated_file": 2}
    assert driver.get_events("stock_no", "event") == [("S0", "delisted")]
    assert driver.get_listing("S9")["price"] == PRICE
    assert driver.get_failed_checks()["held_removals"].metrics == {"held_count": 3}

    deliver_cut_file(driver, make_rows(12), 0)
    assert driver.count_holds() == {}


def test_audit_cut_last_cell_stays_held_until_release(driver):
    deliver_cut_file(driver, make_rows(12), 1).publish_changes()
    assert driver.get_listing("S11")["price"] == PRICE
    driver.release_holds()
    assert driver.publish_changes().get_listing("S11")["price"] == PRICE // 10


def test_audit_cut_new_listing_is_rejected(driver):
    deliver_cut_file(driver, make_rows(13), 3)
    assert driver.get_reasons() == {"S12": "row_malformed"}


@pytest.mark.parametrize(("price", "is_held"), [(9_990, False), (2_000, True)])
def test_audit_feed_without_terminators_holds_only_prefixes(price, is_held):
    driver = deliver_cut_file(PublishingDriver(), [make_row(0)], 0)
    deliver_cut_file(driver, [make_row(0, price=price)], 0)
    assert driver.get_listing("S0")["price"] == (PRICE if is_held else price)


def test_audit_missing_part_is_held_as_truncated():
    driver, rows = PublishingDriver(), make_rows(30)
    driver.deliver_rows(rows[:20], "stock_20270130_031501.csv")
    driver.publish_rows(rows[20:], "stock_20270130_031502.csv")
    driver.publish_rows(rows[:20], "stock_20270131_031501.csv")
    assert driver.count_holds() == {"truncated_file": 10}
    driver.publish_rows(rows[20:], "stock_20270131_031502.csv")
    assert (driver.count_holds(), driver.state.stock.height) == ({}, 30)


@pytest.mark.parametrize(("description", "is_held"), [("One own", True), ("No tow", False)])
def test_audit_description_as_last_cell_holds_only_prefixes(description, is_held):
    driver = deliver_cut_file(PublishingDriver(), [make_row(0, description="One owner")], 0)
    assert driver.get_listing("S0")["last_cell"] != "One owner"
    deliver_cut_file(driver, [make_row(0, description=description)], 0)
    assert driver.get_listing("S0")["description"] == ("One owner" if is_held else description)
