from stock_pipeline_tests.unit.publishing.driver import PRICE, make_rows, update_rows

ROWS = make_rows(12)
DIVIDED_ROWS = update_rows(ROWS, price=PRICE // 10)


def get_prices(driver):
    return set(driver.get_values("price").values())


def test_rollback_accepted_file_is_logged_and_not_held(driver):
    driver.publish_rows(DIVIDED_ROWS).release_holds()
    driver.publish_changes().roll_back_file()
    events = driver.publish_changes().get_events("event", "previous_price", "price")
    assert events == [("updated", PRICE // 10, PRICE)] * 12
    assert driver.state.files["status"].to_list() == ["taken", "rolled_back"]
    assert driver.get_failed_checks() == {}


def test_rollback_file_that_added_most_listings_delists_them_without_warning(driver):
    driver.publish_rows(make_rows(40)).roll_back_file()
    assert driver.publish_changes().count_causes() == {"removed": 28}
    assert driver.get_failed_checks() == {}


def test_rollback_only_file_delists_feed_without_warning(driver):
    driver.roll_back_file()
    assert driver.publish_changes().count_causes() == {"removed": 12}
    assert driver.get_failed_checks() == {}


def test_rollback_two_faulty_files_ends_hold_with_the_second_rollback(driver):
    driver.publish_rows(DIVIDED_ROWS).publish_rows(DIVIDED_ROWS).roll_back_file()
    assert driver.publish_changes().count_holds() == {"price_change": 12}
    driver.roll_back_file()
    assert driver.publish_changes().get_failed_checks() == {}
    assert get_prices(driver) == {PRICE}


def test_rollback_superseded_file_keeps_hold_on_active_faulty_file(driver):
    driver.publish_rows(DIVIDED_ROWS, "stock_20270130.csv")
    driver.publish_rows(DIVIDED_ROWS, "stock_20270131.csv").roll_back_file("stock_20270130.csv")
    assert driver.publish_changes().count_holds() == {"price_change": 12}
    assert get_prices(driver) == {PRICE}


def test_rollback_in_same_commit_as_new_faulty_file_audits_that_file(driver):
    driver.publish_rows(update_rows(ROWS, price=19_000)).roll_back_file()
    assert driver.publish_rows([]).count_holds() == {"most_omitted": 12}


def test_rollback_file_that_supplied_keys_does_not_retain_them(driver):
    driver.deliver_rows(update_rows(ROWS, redbook=None))
    driver.publish_rows(ROWS).roll_back_file()
    assert driver.publish_changes().count_causes() == {"lookup_pending": 12}


def test_rollback_latest_file_restores_newest_remaining_file(driver):
    for price in (19_000, 18_000):
        driver.deliver_rows(update_rows(ROWS, price=price))
    driver.roll_back_file()
    assert get_prices(driver.publish_changes()) == {19_000}
    assert driver.state.files["status"].to_list() == ["superseded", "taken", "rolled_back"]
