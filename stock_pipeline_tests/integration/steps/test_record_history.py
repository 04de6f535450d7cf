"""Backfills of stock_daily, and the views over the published tables."""

from datetime import UTC, date, datetime, timedelta

import time_machine

from stock_pipeline.publishing.daily import NO_LISTINGS_REASON
from stock_pipeline.scheduling.run_spec import RunSpec
from stock_pipeline.schemas.published_tables import MONITORING
from stock_pipeline.storage.state.releases import record_release
from stock_pipeline_tests.support.backends import read_published_tables
from stock_pipeline_tests.support.harness import COROLLA, HILUX, make_dated_path, make_feed_csv
from stock_pipeline_tests.support.scripted_autograb import make_vin

START_TIME = datetime(2026, 6, 1, tzinfo=UTC)  # 10:00 in Sydney
COLUMNS = "dealer_id, stock_no, vin, price, odometer_km, redbook_vehicle_key, resolution_method"
LIVE_LISTINGS_QUERY = (
    f"select {COLUMNS}, null from stock_int union all "
    f"select {COLUMNS}, reason from stock_rejected where resolution_method is not null order by all"
)


def run_backfill(pipeline, first_day, last_day, *, overwrite=False):
    """Record the days of June 2026 from `first_day` to `last_day`, inclusive."""
    day_range = date(2026, 6, first_day), date(2026, 6, last_day)
    assert (
        pipeline.execute_spec(RunSpec.from_day_range(*day_range, overwrite=overwrite)).errors == []
    )


def make_feed(stock_numbers, price=100):
    """Return a feed that cycles through a valid key, an unmapped key and a VIN."""
    identifiers = [f"{COROLLA},", "GONE0001,", f",{make_vin(1)}"]
    rows = "".join(f"{number},{identifiers[number % 3]},{price}\n" for number in stock_numbers)
    return f"id,redbook,vin,price\n{rows}"


def test_backfill_any_range_reproduces_end_of_day_listings_without_side_effects(pipeline, autograb):
    autograb.stub_vin(make_vin(1), HILUX)
    pipeline.update_settings("feeds", expire_days=5.5)
    deliveries_by_day = {
        1: {"a_{}0900.csv": make_feed(range(12)), "expiring_{}.csv": make_feed(range(50, 53))},
        # The second file starts a hold, which expires on day 5.
        2: {"a_{}0900.csv": make_feed(range(2, 14), 90), "a_{}0930.csv": make_feed([13, 13])},
        3: {"a_{}0900.csv": make_feed([])},
        4: {"a_{}0900.csv": make_feed([13, 14])},
        6: {"a_{}0900.csv": make_feed(range(13, 25))},
        7: {"a_{}0900.csv": make_feed([13])},  # starts a hold, which is released on day 8
    }
    expected_by_day = {}
    for day in range(1, 9):
        with time_machine.travel(START_TIME + timedelta(days=day - 1)) as clock:
            for name_template, content in deliveries_by_day.get(day, {}).items():
                pipeline.run_provider(content, name_template.format(f"202606{day:02}"))
            if day == 8:
                with pipeline.open_state() as state:
                    record_release(state, "dms", None)
            clock.shift(timedelta(hours=13))
            if pipeline.get_stale_status():
                pipeline.run_provider()
        expected_by_day[day] = pipeline.run_query(LIVE_LISTINGS_QUERY)
    # A hold keeps only published listings, and a third of each feed is rejected.
    assert [len(rows) for rows in expected_by_day.values()] == [15, 12, 11, 13, 5, 12, 9, 1]

    tables_before = read_published_tables(pipeline)
    autograb.requests.clear()
    for first_day, last_day in [(1, 8), (4, 5), (7, 7)]:
        run_backfill(pipeline, first_day, last_day)
        daily_rows = pipeline.run_query(
            f"select day(day), {COLUMNS}, reason from stock_daily order by all"
        )
        assert daily_rows == [(day, *row) for day, rows in expected_by_day.items() for row in rows]
    for day in expected_by_day:
        end = pipeline.settings.get_day_end(date(2026, 6, day))
        assert pipeline.run_query(
            "select listing_id, price from stock_history "
            f"where valid_from < '{end}' and coalesce(valid_to >= '{end}', true) order by all"
        ) == pipeline.run_query(
            "select listing_id, price from stock_daily "
            f"where day(day) = {day} and reason is null order by all"
        )
    assert read_published_tables(pipeline) == tables_before
    assert autograb.requests == []


def test_backfill_days_before_log_replay_holds_and_expiry_from_cache(pipeline, autograb):
    autograb.stub_vin(make_vin(1), HILUX)
    pipeline.update_settings("feeds", expire_days=5.5)
    pipeline.deliver_file(make_feed(range(50, 53)), "expiring_20260601.csv")
    # The second file of day 2 starts a hold on the listings of the first, which expires on day 5.
    pipeline.deliver_file(make_feed(range(13)), "a_202606020800.csv")
    for day, stock_numbers in {1: range(12), 2: [0], 4: [0, 14], 6: range(14, 20)}.items():
        pipeline.deliver_file(make_feed(stock_numbers), f"a_202606{day:02}0900.csv")
    with time_machine.travel(START_TIME + timedelta(days=8)):
        pipeline.run_provider()
    autograb.requests.clear()
    for first_day, last_day in [(1, 7), (4, 5)]:
        run_backfill(pipeline, first_day, last_day, overwrite=True)
        counts = pipeline.run_query("select count(*) from stock_daily group by day order by day")
        assert [count for (count,) in counts] == [15, 16, 16, 17, 5, 6, 6]
    assert pipeline.run_query(
        "select distinct redbook_vehicle_key from stock_daily where vin is not null"
    ) == [(HILUX,)]
    assert autograb.requests == []


def test_backfill_overwrite_replays_only_recorded_days_before_log(pipeline):
    with time_machine.travel(START_TIME + timedelta(days=1)):
        pipeline.run_provider(make_feed_csv("A", "TOYO21BB"), "a_20260601.csv")
    run_backfill(pipeline, 1, 2)
    pipeline.write_reference(
        "redbook_legacy_map_int", f"legacy_vehicle_key,vehicle_key\nTOYO21BB,{COROLLA}\n"
    )
    pipeline.execute_reference_job()
    query = "select redbook_vehicle_key from stock_daily order by day"
    run_backfill(pipeline, 1, 2)
    assert pipeline.run_query(query) == [(HILUX,), (HILUX,)]
    run_backfill(pipeline, 1, 2, overwrite=True)
    assert pipeline.run_query(query) == [(COROLLA,), (HILUX,)]


def test_stock_changes_logged_days_ignore_rejections_and_price_type_and_see_empty_day(
    any_warehouse,
):
    deliveries = [
        f"id,redbook,price\nA,{COROLLA},9000\nB,{COROLLA},9000\nR,GONE0001,9000\n",
        f"id,redbook,price,drive away price\nA,{COROLLA},8000,\nB,{COROLLA},,9900\n"
        "R,GONE0001,1000,\n",
        "id,redbook,status\nA,,sold\nB,,sold\n",
        f"id,redbook,price\nA,{COROLLA},8000\n",
    ]
    for index, content in enumerate(deliveries):
        with time_machine.travel(START_TIME + timedelta(days=index)):
            any_warehouse.run_provider(content)
    # The second run starts from a checkpoint on the empty day.
    run_backfill(any_warehouse, 1, 3)
    run_backfill(any_warehouse, 4, 4)
    assert any_warehouse.run_query(
        "select day(day), event, stock_no, price from stock_changes order by 1, 2, 3"
    ) == [
        (1, "listed", "A", 9000),
        (1, "listed", "B", 9000),
        (2, "repriced", "A", 8000),
        (3, "delisted", "A", None),
        (3, "delisted", "B", None),
        (4, "listed", "A", 8000),
    ]
    assert any_warehouse.run_query(
        "select day(day), stock_no, reason from stock_daily where day(day) > 2 order by 1"
    ) == [(3, None, NO_LISTINGS_REASON), (4, "A", None)]


def test_backfill_overlapping_ranges_fill_monitoring_and_stock_changes_once(any_warehouse):
    listings_by_day = {
        1: [("A", 1, 100), ("B", 2, 100)],
        2: [("A", 1, 90), ("B", 3, 100)],
        3: [("B", 3, 100)],
    }
    with time_machine.travel(START_TIME + timedelta(days=2)):
        for day, listings in listings_by_day.items():
            rows = "".join(
                f"{stock_no},{make_vin(vin_index)},{price},{COROLLA}\n"
                for stock_no, vin_index, price in listings
            )
            any_warehouse.deliver_file(f"id,vin,price,redbook\n{rows}", f"a_2026060{day}.csv")
        any_warehouse.run_provider()
    run_backfill(any_warehouse, 1, 3)
    run_backfill(any_warehouse, 2, 3)
    assert any_warehouse.run_query(f"select day, listings from {MONITORING.name} order by day") == [
        (date(2026, 6, day), len(listings)) for day, listings in listings_by_day.items()
    ]
    assert any_warehouse.run_query(
        "select day(day), event, vin, price, previous_price from stock_changes order by 1, 2, 3"
    ) == [
        (1, "listed", make_vin(1), 100, None),
        (1, "listed", make_vin(2), 100, None),
        (2, "delisted", make_vin(2), None, 100),
        (2, "listed", make_vin(3), 100, None),
        (2, "repriced", make_vin(1), 90, 100),
        (3, "delisted", make_vin(1), None, 90),
    ]


def test_stock_vehicles_view_merges_only_listings_with_same_valid_vin(any_warehouse):
    any_warehouse.run_provider(
        f"id,vin,redbook\nA,{make_vin(1)},{COROLLA}\nB,UNKNOWN,{COROLLA}\nC,UNKNOWN,{COROLLA}\n"
    )
    # This file arrives later, but its name dates it earlier.
    older_feed = f"id,vin,redbook\nZ,{make_vin(1)},{HILUX}\n"
    any_warehouse.run_provider(older_feed, make_dated_path("000001"), provider="another")
    assert any_warehouse.run_query(
        "select stock_no from stock_vehicles join stock_int on primary_listing_id = listing_id "
        "order by stock_no"
    ) == [("A",), ("B",), ("C",)]
    assert any_warehouse.run_query(
        "select vin, redbook_vehicle_key, keys_disagree, listings from stock_vehicles order by vin"
    ) == [
        (make_vin(1), None, True, 2),
        ("UNKNOWN", COROLLA, False, 1),
        ("UNKNOWN", COROLLA, False, 1),
    ]
