import io
import zipfile

import pytest

from stock_pipeline.checks.audit import check_published_state
from stock_pipeline.cli.output import ExitCode
from stock_pipeline.errors import UsageError
from stock_pipeline.schemas.datasets import LISTINGS_DATASET
from stock_pipeline.steps.operator_actions import request_rollback
from stock_pipeline_tests.support.harness import COROLLA, HILUX, make_feed_csv

STOCK_NUMBERS = [f"S{index}" for index in range(12)]


@pytest.fixture
def roll_back_path(pipeline, publish):
    """Return a function that rolls back a path, publishes, and asserts that no check fails."""

    def roll_back_and_publish(*candidate_paths):
        with pipeline.open_state() as state:
            request_rollback("dms", candidate_paths, pipeline.lake, state)
        published_state = publish().state
        listings = pipeline.lake.require_dataset(LISTINGS_DATASET, "dms")
        results = check_published_state(
            "dms", published_state, listings.read_part("files"), pipeline.settings
        )
        assert [result.name for result in results if not result.passed] == []
        assert listings.read_part("refused").is_empty()

    return roll_back_and_publish


def make_feed(stock_numbers, price=20_000, key=COROLLA):
    return "id,redbook,price\n" + "".join(f"{name},{key},{price}\n" for name in stock_numbers)


def read_statuses(pipeline):
    rows = pipeline.run_query("select status from feed_files order by received_at, path")
    return [status for (status,) in rows]


def test_rollback_command_restores_previous_snapshot_and_logs_change(pipeline, publish):
    publish(make_feed(STOCK_NUMBERS))
    query = "select listing_id, stock_no, price, held_since from stock_int order by all"
    expected_rows = pipeline.run_query(query)
    faulty_content = make_feed([*STOCK_NUMBERS, *(f"X{index}" for index in range(20))], 15_000)
    last_event_number = publish(faulty_content).state.last_event_number

    result = pipeline.run_command("rollback", "--provider", "dms", "--file", "./stock.csv")
    assert result.returncode == ExitCode.SUCCESS, result.stdout + result.stderr
    assert "warning" not in result.stdout
    assert pipeline.run_query(query) == expected_rows
    assert pipeline.run_query(
        "select event, count(*) from stock_events "
        f"where event_number > {last_event_number} group by all order by all"
    ) == [("delisted", 20), ("updated", 12)]
    assert read_statuses(pipeline) == ["taken", "rolled_back"]
    assert (pipeline.path / "inbox/dms/stock.csv").read_text() == faulty_content
    assert pipeline.get_stale_status() is None


@pytest.mark.parametrize(
    "faulty_content",
    [
        make_feed(STOCK_NUMBERS[:1]),
        make_feed(STOCK_NUMBERS, 200),
        make_feed(STOCK_NUMBERS, key=HILUX),
        "no header",
    ],
    ids=["omissions", "prices", "identifiers", "refused"],
)
def test_rollback_held_or_refused_file_is_not_read_again_after_settings_change(
    pipeline, publish, roll_back_path, faulty_content
):
    publish(make_feed(STOCK_NUMBERS))
    publish(faulty_content)
    roll_back_path("stock.csv")
    pipeline.update_settings("providers.dms", sold_words=["gone"])
    published_state = publish().state
    assert published_state.last_event_number == len(STOCK_NUMBERS)
    assert published_state.stock["held_since"].count() == 0
    assert read_statuses(pipeline) == ["taken", "rolled_back"]


def test_rollback_repeated_delists_feed_and_later_delivery_is_published(
    pipeline, publish, roll_back_path
):
    for stock_numbers in (STOCK_NUMBERS, [*STOCK_NUMBERS, "X"]):
        publish(make_feed(stock_numbers))
    roll_back_path("stock.csv")
    assert set(pipeline.get_outcomes()) == set(STOCK_NUMBERS)
    roll_back_path("stock.csv")
    assert pipeline.get_outcomes() == {}
    assert pipeline.run_query(
        "select distinct cause from stock_events where event = 'delisted'"
    ) == [("removed",)]
    with pytest.raises(UsageError):
        roll_back_path("stock.csv")
    publish(make_feed("N"))
    assert pipeline.get_outcomes() == {"N": COROLLA}


def test_rollback_exhausted_path_does_not_fall_back_to_another_file(
    pipeline, publish, roll_back_path
):
    publish(make_feed_csv("A"), "dms/stock.csv")
    publish(make_feed_csv("B", dealer="D2"), "stock.csv")
    roll_back_path("dms/stock.csv", "stock.csv")
    with pytest.raises(UsageError):
        roll_back_path("dms/stock.csv", "stock.csv")
    assert list(pipeline.get_outcomes()) == ["B"]


def test_rollback_zip_withdraws_every_member(pipeline, publish, roll_back_path):
    for stock_no in "AB":
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for dealer in ("north", "south"):
                archive.writestr(f"{dealer}.csv", make_feed_csv([stock_no], dealer=dealer))
        publish(buffer.getvalue(), "stock.zip")
    roll_back_path("stock.zip")
    assert pipeline.run_query("select dealer_id, stock_no from stock_int order by all") == [
        ("north", "A"),
        ("south", "A"),
    ]
