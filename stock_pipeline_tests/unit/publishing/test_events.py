import polars as pl
import pytest

from stock_pipeline.schemas.published_tables import DATA_COLUMNS
from stock_pipeline_tests.unit.publishing.driver import PRICE, make_row, make_rows, make_vin
from stock_pipeline_tests.unit.resolution.builders import UNMAPPED_LEGACY_KEY

ROWS = make_rows(12)
CHANGED_ROWS = [
    ROWS[1] | {"price": 18_000, "odometer": 5},
    ROWS[2] | {"status": "Sold", "price": 1},
    ROWS[3] | {"vin": make_vin(99)},
    ROWS[4] | {"redbook": UNMAPPED_LEGACY_KEY},
    ROWS[5] | {"make": "Toyota", "model": "Corolla"},
    *ROWS[6:],
    make_row(12),
]


@pytest.fixture(scope="module")
def changed_driver(published_driver):
    return published_driver.clone_driver().publish_rows(CHANGED_ROWS)


def test_events_each_change_is_logged_once_with_its_cause(changed_driver):
    assert sorted(changed_driver.get_events("stock_no", "event", "cause")) == [
        ("S0", "delisted", "removed"),
        ("S1", "updated", None),
        ("S12", "listed", None),
        ("S2", "delisted", "sold"),
        ("S3", "delisted", "replaced"),
        ("S3", "listed", None),
        ("S4", "delisted", "legacy_key_unmapped"),
        ("S5", "delisted", "make_mismatch"),
    ]
    assert changed_driver.get_reasons() == {"S4": "legacy_key_unmapped", "S5": "make_mismatch"}


def test_events_only_updated_has_changed_columns_and_previous_price(changed_driver):
    events = changed_driver.get_events("event", "changed_columns", "previous_price", "price")
    assert set(events) == {
        ("updated", "price,odometer_km", PRICE, 18_000),
        ("delisted", None, None, PRICE),
        ("listed", None, None, PRICE),
    }


def test_events_replaced_listing_is_delisted_before_its_successor_is_listed(
    published_driver, changed_driver
):
    assert changed_driver.get_events("event", "vin", "listing_id", stock_no="S3") == [
        ("delisted", make_vin(3), published_driver.get_listing("S3")["listing_id"]),
        ("listed", make_vin(99), changed_driver.get_listing("S3")["listing_id"]),
    ]


def test_events_are_numbered_without_gaps_and_have_commit_time(changed_driver):
    events = pl.concat(changed_driver.event_frames)
    assert events["event_number"].to_list() == list(range(1, 21))
    assert changed_driver.state.last_event_number == 20
    assert events["commit_id"].unique_counts().to_list() == [12, 8]
    assert set(changed_driver.get_events("provider", "event_at")) == {("dms", changed_driver.now)}


def test_events_replay_reproduces_data_columns_across_holds_and_retention(changed_driver):
    driver = changed_driver.clone_driver().publish_rows([ROWS[1] | {"redbook": None}, ROWS[4]])
    assert driver.count_holds() == {"most_omitted": 8}
    names = ["listing_id", *(column.name for column in DATA_COLUMNS)]
    latest_events = pl.concat(driver.event_frames).unique("listing_id", keep="last")
    replayed = latest_events.filter(pl.col("event") != "delisted").select(names)
    assert replayed.sort("listing_id").equals(driver.state.stock.select(names).sort("listing_id"))


def test_events_added_and_removed_catalogue_column_is_an_update(driver):
    vehicles = driver.vehicles
    driver.vehicles = vehicles.with_columns(body=pl.lit("Hatch"))
    columns = ("changed_columns", "redbook_body")
    assert driver.publish_changes().get_events(*columns) == [("redbook_body", "Hatch")] * 12
    driver.vehicles = vehicles
    assert driver.publish_changes().get_events(*columns) == [("redbook_body", None)] * 12
    assert "redbook_body" not in driver.state.stock
