"""Deltas that name a listing which its snapshot omits, and which is therefore held."""

import pytest

from stock_pipeline.publishing.replay import replay_days
from stock_pipeline.schemas.datasets import LISTINGS_DATASET, PUBLISHED_DATASET, RAW_FILES_DATASET
from stock_pipeline.storage.lake.archive import Archive
from stock_pipeline_tests.support.harness import COROLLA, make_dated_path
from stock_pipeline_tests.support.step_runner import StepRunner
from stock_pipeline_tests.unit.publishing.driver import format_csv, make_row, make_vin

ROWS = [make_row(number, odometer=500, yard="north") for number in range(20)]
FIELD_SETTINGS = '\n[fields.yard]\nheaders = ["yard"]\n'
COLUMNS = ("vin", "redbook_vehicle_key", "price", "odometer_km", "yard")


@pytest.fixture
def runner(pipeline):
    pipeline.write_file("stock.toml", (pipeline.path / "stock.toml").read_text() + FIELD_SETTINGS)
    with pipeline.open_state() as state:
        runner = StepRunner(pipeline.settings, state)
        runner.refresh_references()
        yield runner


@pytest.fixture
def publish_file(pipeline, runner):
    """Return a function that publishes rows, and returns the listings that are not held."""

    def publish_file(rows, path):
        pipeline.deliver_file(format_csv(rows), path)
        runner.publish_provider()
        stock = read_stock(runner)
        listings = stock.filter(stock["held_since"].is_null()).select("stock_no", *COLUMNS)
        return listings.rows_by_key("stock_no", unique=True)

    return publish_file


def read_stock(runner):
    return runner.lake.require_dataset(PUBLISHED_DATASET, "dms").read_part("stock_int")


def make_price_changes(numbers):
    change = {"action": "U", "dealer_id": "D1", "price": 19_000}
    return [change | {"stock_no": f"S{number}"} for number in numbers]


def test_build_listings_partial_deltas_update_published_rows_of_held_listings(publish_file):
    publish_file(ROWS, "full.csv")
    assert publish_file(ROWS[:1], "full.csv").keys() == {"S0"}

    change = {"action": "U", "dealer_id": "D1", "price": 19_000}
    changes = [
        change | {"stock_no": "S1", "vin": make_vin(1)},
        change | {"vin": make_vin(2)},
        change | {"stock_no": "S3", "vin": make_vin(99)},  # another vehicle, which has no key
        change | {"stock_no": "S4", "action": "D"},
    ]
    listings = publish_file(changes, "changes.csv")
    assert listings.keys() == {"S0", "S1", "S2"}
    assert listings["S2"] == (make_vin(2), COROLLA, 19_000, 500, "north")

    # The hold has ended, so only the listings' own dataset still has the omitted row.
    change = {"action": "U", "dealer_id": "D1", "stock_no": "S1", "odometer": 600}
    listings = publish_file([change], "changes.csv")
    assert listings["S1"] == (make_vin(1), COROLLA, 19_000, 600, "north")


@pytest.mark.parametrize(
    ("snapshot_rows", "updated_numbers", "hold_cause"),
    [
        (ROWS[-1:], range(16), "most_omitted"),
        (ROWS[:10], [18, 19], "truncated_file"),
    ],
)
def test_publish_stock_delta_in_run_of_faulty_snapshot_keeps_columns_and_hold(
    pipeline, runner, publish_file, snapshot_rows, updated_numbers, hold_cause
):
    publish_file(ROWS, "full.csv")
    pipeline.deliver_file(format_csv(snapshot_rows), "full.csv")
    listings = publish_file(make_price_changes(updated_numbers), "changes.csv")

    for number in updated_numbers:
        assert listings[f"S{number}"] == (make_vin(number), COROLLA, 19_000, 500, "north")
    held_count = len(ROWS) - len(snapshot_rows) - len(updated_numbers)
    assert read_stock(runner)["hold_cause"].drop_nulls().to_list() == [hold_cause] * held_count


def test_build_listings_faulty_snapshot_after_newer_delta_keeps_columns(publish_file):
    publish_file(ROWS, make_dated_path("010000"))
    publish_file(make_price_changes([1]), f"changes_{make_dated_path('030000')}")
    listings = publish_file(ROWS[:1], make_dated_path("020000"))
    assert listings["S1"] == (make_vin(1), COROLLA, 19_000, 500, "north")


def test_build_listings_delta_in_run_of_accepted_removal_is_new_listing(pipeline, publish_file):
    publish_file(ROWS, "full.csv")
    pipeline.deliver_file(format_csv(ROWS[1:]), "full.csv")
    listings = publish_file([make_row(0, action="A")], "changes.csv")
    assert listings["S0"][-2:] == (None, None)


def test_replay_days_delta_updates_held_listing_as_published(runner, publish_file):
    publish_file(ROWS, "full.csv")
    publish_file(ROWS[:1], "full.csv")
    publish_file(make_price_changes([1]), "changes.csv")

    settings, lake = runner.settings, runner.lake
    files = lake.require_dataset(LISTINGS_DATASET, "dms").read_part("files")
    archive = Archive(lake.store, lake.require_dataset(RAW_FILES_DATASET, "dms").rows)
    days = [settings.get_today()]
    [(_, rows)] = replay_days("dms", settings, files, archive.read_files, days, lambda _: {})
    columns = ["stock_no", "vin", "price", "odometer_km"]
    assert sorted(rows[columns].rows()) == sorted(read_stock(runner)[columns].rows())
