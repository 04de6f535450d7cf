"""Custom fields, attributes and confidential columns in an existing home and its replica."""

import json
from contextlib import closing

import pytest

from stock_pipeline.schemas.published_tables import STOCK_EVENTS, STOCK_INT, STOCK_REJECTED
from stock_pipeline.schemas.views import STOCK_HISTORY
from stock_pipeline.settings.errors import InvalidSettingError
from stock_pipeline_tests.support.harness import COROLLA
from stock_pipeline_tests.support.snowflake_replica import SnowflakeReplica, read_lake_tables
from stock_pipeline_tests.support.step_runner import StepRunner
from stock_pipeline_tests.unit.publishing.driver import PublishingDriver, make_rows

# `code` and `order` are an intermediate column's name and an SQL keyword.
FIELDS = {
    "code": {"type": "integer", "headers": ["Tare"]},
    "order": {"type": "money", "headers": ["Deposit"]},
    "towbar": {"type": "flag"},
}


def make_feed(count):
    rows = "".join(f"D1,S{number},{COROLLA},9000,1400,$500,x,north\n" for number in range(count))
    header = "dealer_id,stock_no,redbook_code,price,Tare,Deposit,Memo,Yard\n"
    return f"{header}{rows}D1,R,GONE0001,9000,1500,0,x,north\n"


@pytest.fixture
def publish_with(pipeline):
    """Return a function that publishes with `fields` as the `[fields]` setting."""
    with pipeline.open_state() as state:
        StepRunner(pipeline.settings, state).refresh_references()

        def publish_fields(fields):
            settings = pipeline.settings
            settings = settings.model_copy(update={"fields": type(settings)(fields=fields).fields})
            runner = StepRunner(settings, state)
            runner.publish_provider()
            return runner

        yield publish_fields


def test_custom_fields_added_and_removed_reach_every_table_and_the_replica(pipeline, publish_with):
    tables = (STOCK_INT, STOCK_REJECTED, STOCK_EVENTS, STOCK_HISTORY)
    with closing(SnowflakeReplica(pipeline)) as replica:
        pipeline.deliver_file(make_feed(1))
        publish_with({}).sync_provider(replica.connect)
        runner = publish_with(FIELDS)
        runner.sync_provider(replica.connect)
        query = 'select code, "ORDER", towbar from stock_int union all '
        query += 'select code, "ORDER", towbar from stock_rejected order by 1'
        expected = [(1400, 500, None), (1500, 0, None)]
        assert replica.run_query(query) == pipeline.run_query(query) == expected

        with pytest.raises(InvalidSettingError):
            publish_with({"code": {"headers": ["Tare"]}})
        publish_with({}).sync_provider(replica.connect)
        assert replica.read_tables(tables) == read_lake_tables(runner.lake, tables)
    assert pipeline.run_query(
        "select changed_columns, code from stock_events order by event_number"
    ) == [
        (None, None),
        ("code,order", 1400),
        ("code,order", None),
    ]
    assert pipeline.run_query(
        "select count(*) from (describe stock_int) where column_name = 'code'"
    ) == [(0,)]


def test_custom_field_survives_delta_and_hold_while_private_column_leaves_extra(
    pipeline, publish_with
):
    pipeline.deliver_file(make_feed(8))
    pipeline.deliver_file("action,dealer_id,stock_no,Deposit\nU,D1,S7,600\n", "update.csv")
    publish_with(FIELDS)
    pipeline.deliver_file(make_feed(1))
    publish_with(FIELDS)
    pipeline.update_settings("feeds", private_columns=["memo"])
    publish_with(FIELDS)
    rows = pipeline.run_query(
        'select code, "order", held_since is not null, extra from stock_int '
        "where stock_no in ('S0', 'S7') order by stock_no"
    )
    assert [row[:3] for row in rows] == [(1400, 500, False), (1400, 600, True)]
    assert [{"Memo", "Yard"} & json.loads(row[3]).keys() for row in rows] == [{"Yard"}] * 2


def test_delta_with_new_price_drops_typed_price_that_was_its_copy():
    driver = PublishingDriver().publish_rows(make_rows(1, price="$9,000 drive away"), "full.csv")
    change = {"action": "U", "dealer_id": "D1", "stock_no": "S0"}
    driver.publish_rows([change | {"odometer": 5}], "first.csv")
    assert driver.state.stock.select("price", "drive_away_price").rows() == [(9000, 9000)]
    driver.publish_rows([change | {"price": 8000}], "second.csv")
    assert driver.state.stock.select("price", "drive_away_price").rows() == [(8000, None)]


def test_schema_change_sparse_file_fails_for_core_field_but_not_for_attribute():
    driver, failed_checks = PublishingDriver(), []
    for columns in ({"odometer": 5, "colour": "Red"}, {"odometer": 5}, {}):
        driver.feeds.apply_file(json.dumps(make_rows(2, **columns)), "stock.json")
        failed_checks.append(driver.publish_changes().state.audit_failures["check"].to_list())
    assert failed_checks == [[], [], ["schema_change"]]
