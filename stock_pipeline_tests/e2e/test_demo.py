"""Run the `demo` command in a subprocess."""

import re
import shlex
import shutil

from stock_pipeline.cli.commands.demo import HISTORY_DAYS
from stock_pipeline.demo.market import Market
from stock_pipeline.demo.mispriced_files import HELD_FILE, ROLLED_BACK_FILE
from stock_pipeline.schemas.enums import RejectionReason, ResolutionMethod

FAULT_REASONS = {RejectionReason.DECRYPT_FAILED, RejectionReason.VIN_INVALID}


def simulate_listings(day_count):
    """Return the unsold listings after `day_count` days, by stock number."""
    market = Market()
    for _ in range(day_count):
        market.advance_day()
    return {
        listing.fields["stock"]: listing
        for dealer in market.dealers
        for listing in dealer.listings
        if not listing.is_sold
    }


def compute_retained_keys(listings):
    """Return the keys that the demo's first run published, and that a fault has since broken."""
    return {
        stock_no: first.vehicle.key
        for stock_no, first in simulate_listings(0).items()
        if "key" in first.fields
        and first.expected_outcome == first.vehicle.key
        and stock_no in listings
        and listings[stock_no].expected_outcome in FAULT_REASONS
    }


def find_wrong_prices(pipeline, listings, condition):
    """Return the stock numbers that match `condition` and lack their price in `listings`."""
    prices = dict(pipeline.run_query(f"select stock_no, price from stock_int where {condition}"))
    assert len(prices) > 100
    return [
        stock_no
        for stock_no, price in prices.items()
        if price != int(listings[stock_no].fields["price"])
    ]


def assert_first_delivery(pipeline, stdout):
    listings = simulate_listings(HISTORY_DAYS)
    retained_keys = compute_retained_keys(listings)
    outcomes = {stock_no: listing.expected_outcome for stock_no, listing in listings.items()}
    assert pipeline.get_outcomes() == outcomes | retained_keys
    for table in ("stock_daily", "stock_changes"):
        assert pipeline.run_query(f"select count(distinct day) from {table}") == [(HISTORY_DAYS,)]

    query = """
        select provider, count(image_urls) = count(*), count(colour) = count(*),
            count(price) = count(*)
        from stock_int where extra is null or extra not ilike '%wholesale%'
        group by all order by all
    """
    assert pipeline.run_query(query) == [
        ("carsales", False, False, True),
        ("cox", True, True, True),
        ("dealersolutions", False, True, True),
        ("easycars", False, True, True),
    ]

    query = "select stock_no from stock_int where recovered_by = 'previous_key'"
    assert {stock_no for (stock_no,) in pipeline.run_query(query)} == set(retained_keys)
    query = "select dealer_id, held_count from stock_dealers where held_count > 0"
    [(held_dealer, held_count)] = pipeline.run_query(query)
    assert held_dealer == HELD_FILE.dealer_id
    previous_listings = simulate_listings(HISTORY_DAYS - 1)
    assert find_wrong_prices(pipeline, previous_listings, "held_since is not null") == []

    query = "select path from feed_files where status = 'rolled_back'"
    assert pipeline.run_query(query) == [(ROLLED_BACK_FILE.path,)]
    condition = f"dealer_id = '{ROLLED_BACK_FILE.dealer_id}'"
    assert find_wrong_prices(pipeline, listings, condition) == []
    [(restored_count,)] = pipeline.run_query(f"select count(*) from stock_int where {condition}")

    # Match whole words, because "decrypt" and "legacy" are substrings of "decrypt_legacy".
    methods = set(ResolutionMethod) - {ResolutionMethod.NONE, ResolutionMethod.OVERRIDE}
    assert methods <= set(re.findall(r"\w+", stdout))
    line_words = [set(re.findall(r"[\w-]+", line)) for line in stdout.splitlines()]
    for expected_words in (
        {HELD_FILE.dealer_id, str(held_count)},
        {"dubbo-autos", "geelong-motors", str(len(retained_keys))},
        {ROLLED_BACK_FILE.dealer_id, str(restored_count)},
    ):
        assert any(expected_words <= words for words in line_words), expected_words


def test_demo_new_home_publishes_expected_outcomes_and_suggests_working_commands(
    pipeline, webhook, tmp_path, monkeypatch
):
    shutil.rmtree(pipeline.path)
    monkeypatch.chdir(tmp_path)
    # The demo must ignore the caller's variables. It would fail with this inbox or this proxy.
    result = pipeline.run_command(
        "demo",
        STOCK_INBOX__URL=str(tmp_path / "missing"),
        http_proxy=f"http://127.0.0.1:{webhook.server_port}",
        no_proxy="",
    )
    assert result.returncode == 0, result.stderr
    assert_first_delivery(pipeline, result.stdout)

    lines = [line for line in result.stdout.splitlines() if " --home " in line]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if "--ui" not in line]
    assert {name for name, *_ in commands} == {"report", "explain", "sql", "rollback", "demo"}
    for arguments in commands:
        result = pipeline.run_command(*arguments)
        assert result.returncode == 0, (arguments, result.stdout, result.stderr)
    assert find_wrong_prices(pipeline, simulate_listings(HISTORY_DAYS + 1), "true") == []


def test_demo_non_empty_home_exits_with_usage_error_and_writes_nothing(pipeline):
    paths_before = set(pipeline.path.rglob("*"))
    result = pipeline.run_command("demo")
    assert result.returncode == 2
    assert set(pipeline.path.rglob("*")) == paths_before
