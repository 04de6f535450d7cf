"""The SQL in docs/consumers.md, run on a home with known events in both warehouses."""

import json
import re
import shlex
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
import time_machine

from stock_pipeline_tests.support.backends import ProductionBackends
from stock_pipeline_tests.support.harness import CHECKOUT, COROLLA, PipelineHarness
from stock_pipeline_tests.support.scripted_autograb import ScriptedAutograb

START = datetime.now(UTC) - timedelta(days=10, hours=12)
# Time after START -> D1's rows, as stock number, price, IsDAP and status.
DELIVERIES = {
    timedelta(0): ["A,20000,N,", "B,30000,Y,", "C,15000,N,", "D,9000,N,"],
    timedelta(days=2, hours=1): ["A,19000,N,", "B,30000,Y,", "C,15000,N,", "E,40000,N,"],
    timedelta(days=9, hours=1): ["A,17100,N,", "B,28000,N,", "C,15000,N,Sold", "E,41000,N,"],
}


def read_code_block(heading, language="sql", **parameters):
    """Return the first `language` block under `heading`, with `parameters` as SQL literals."""
    page = (CHECKOUT / "docs/consumers.md").read_text()
    section = re.search(rf"(?ms)^#+ {heading}\n(.*?)(?=^#|\Z)", page)[1]
    code = re.search(rf"(?s)```{language}\n(.*?)```", section)[1]
    return re.sub(r"(?<=[ (]):(\w+)", lambda match: repr(parameters[match[1]]), code)


@pytest.fixture(scope="module")
def home(tmp_path_factory, request):
    """Publish DELIVERIES. Dealer D2 delivers only at START, so it is late."""
    with ScriptedAutograb() as autograb:
        pipeline = PipelineHarness(tmp_path_factory.mktemp("consumers"), autograb)
        ProductionBackends(pipeline, request.getfixturevalue).use_snowflake_warehouse()
        pipeline.deliver_file(f"dealer_id,stock_no,redbook,price\nD2,Z,{COROLLA},5000\n", "D2.csv")
        for offset, rows in DELIVERIES.items():
            lines = "".join(f"D1,{COROLLA},{row}\n" for row in rows)
            with time_machine.travel(START + offset):
                pipeline.run_provider(f"dealer_id,redbook,stock_no,price,IsDAP,status\n{lines}")
    return pipeline


@pytest.fixture(params=["duckdb", "snowflake"])
def run_query(request, home):
    is_snowflake = request.param == "snowflake"
    return home.run_query if is_snowflake else partial(PipelineHarness.run_query, home)


def test_incremental_read_after_first_commit_returns_later_events_in_order(run_query):
    rows = run_query(read_code_block("Incremental reads", provider="dms", event_number=5))
    assert [(row[0], row[2], row[3], row[5], row[6]) for row in rows] == [
        (6, "delisted", "removed", "D", 9000),
        (7, "updated", None, "A", 19000),
        (8, "listed", None, "E", 40000),
        (9, "delisted", "sold", "C", 15000),
        (10, "updated", None, "A", 17100),
        (11, "updated", None, "B", 28000),
        (12, "updated", None, "E", 41000),
    ]


@pytest.mark.parametrize(("event_number", "expected"), [(8, True), (9, False), (13, False)])
def test_cursor_validation_accepts_only_an_event_of_that_commit(run_query, event_number, expected):
    [(commit_id,)] = run_query("select commit_id from stock_events where event_number = 8")
    cursor = {"provider": "dms", "event_number": event_number, "commit_id": commit_id}
    assert run_query(read_code_block("Validate the cursor", **cursor)) == [(expected,)]


def test_changes_command_run_twice_prints_each_event_once(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _, *arguments = shlex.split(read_code_block("Without SQL", "sh").partition(">")[0])
    first, second = (home.run_command(*arguments) for _ in range(2))
    events = map(json.loads, first.stdout.splitlines())
    assert [event["event_number"] for event in events] == list(range(1, 13))
    assert (second.returncode, second.stdout) == (0, "")


def test_stream_merge_after_initial_rows_and_reload_mirrors_the_log(home):
    create_stream, create_table, _ = read_code_block("Snowflake stream").split(";")
    # fakesnow and sqlglot lack CREATE STREAM, so match a subset of the documented grammar.
    stream, table = re.fullmatch(
        r"CREATE STREAM (\w+) ON TABLE (\w+) SHOW_INITIAL_ROWS = TRUE", create_stream
    ).groups()
    home.run_query(create_table)

    def consume_changes(query):
        home.run_query(f"create or replace view {stream} as {query}")
        home.run_query(read_code_block("Consume the stream"))
        return dict(home.run_query("select event_number, price from listing_prices"))

    def select_changes(action, price="price", last_number=12):
        return (
            f"select provider, event_number, listing_id, {price} as price, "
            f"'{action}' as METADATA$ACTION from {table} where event_number <= {last_number}"
        )

    prices = dict(home.run_query(f"select event_number, price from {table}"))
    assert len(prices) == 12
    assert consume_changes(select_changes("INSERT")) == prices
    reload = f"{select_changes('DELETE')} union all {select_changes('INSERT', 'price + 1', 8)}"
    assert consume_changes(reload) == {number: prices[number] + 1 for number in range(1, 9)}


def test_days_on_market_after_price_changes_counts_from_first_publication(run_query):
    rows = run_query(read_code_block("Days on market"))
    assert [row[2:] for row in rows] == [("A", 10), ("B", 10), ("Z", 10), ("E", 8)]


def test_days_to_sell_with_sold_and_removed_listings_returns_the_sold_one(run_query):
    assert run_query(read_code_block("Days to sell")) == [("dms", "D1", "C", 15000, 9)]


def test_price_drops_with_old_drop_rise_and_type_change_returns_the_recent_drop(run_query):
    assert run_query(read_code_block("Price drops")) == [("dms", "D1", "A", 19000, 17100, 10)]


@pytest.mark.parametrize(
    ("day_count", "expected"),
    [
        (-1, {}),
        (1, {"A": 20000, "B": 30000, "C": 15000, "D": 9000, "Z": 5000}),
        (5, {"A": 19000, "B": 30000, "C": 15000, "E": 40000, "Z": 5000}),
        (10, {"A": 17100, "B": 28000, "E": 41000, "Z": 5000}),
    ],
)
def test_point_in_time_query_between_commits_returns_that_stock(run_query, day_count, expected):
    as_of = (START + timedelta(days=day_count)).isoformat()
    rows = run_query(read_code_block("Point-in-time queries", as_of=as_of))
    assert [(row[2], row[4]) for row in rows] == list(expected.items())


def test_point_in_time_query_at_a_commit_returns_only_the_new_version(run_query):
    [(event_at,)] = run_query("select event_at from stock_events where event_number = 7")
    rows = run_query(read_code_block("Point-in-time queries", as_of=event_at.isoformat()))
    assert [row[4] for row in rows if row[2] in {"A", "D"}] == [19000]


def test_freshness_query_with_one_stopped_dealer_returns_it(run_query):
    assert run_query(read_code_block("Freshness")) == [("dms", "D2", "late", 1)]
