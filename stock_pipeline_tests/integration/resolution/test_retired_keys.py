"""Overrides with `replaces_key`, from the file to the published rows."""

from stock_pipeline import factories
from stock_pipeline.cli.commands.dry_run import preview_run
from stock_pipeline.cli.commands.explain import print_explanation
from stock_pipeline.demo.catalogue import encrypt_key
from stock_pipeline.scheduling.reference_preview import count_affected_listings, preview_references
from stock_pipeline.schemas.reference_tables import CIPHER_KEYS, LEGACY_MAP, OVERRIDES, VEHICLES
from stock_pipeline_tests.support.harness import (
    COROLLA,
    HILUX,
    NEW_CIPHER_KEY,
    RANGER,
    REFERENCE_CSV,
    get_failed_checks,
    make_feed_csv,
)
from stock_pipeline_tests.support.scripted_autograb import make_vin

SUCCESSOR = "AUVTOYO2021BBBZ"
HEADER = "replaces_key,vehicle_key\n"


def retire_hilux(pipeline, successor=SUCCESSOR):
    pipeline.write_reference(VEHICLES.name, REFERENCE_CSV[VEHICLES.name].replace(HILUX, SUCCESSOR))
    pipeline.write_file("overrides.csv", f"{HEADER}{HILUX},{successor}\n")


def publish_stock(pipeline, runner, content=None):
    if content:
        pipeline.deliver_file(content)
    runner.refresh_references([VEHICLES, OVERRIDES])
    return runner.publish_provider().state.stock.sort("stock_no")


def test_run_retired_key_in_cached_response_is_replaced_without_request_or_failed_check(
    pipeline, autograb, runner, capsys
):
    autograb.stub_vin(make_vin(1), HILUX)
    publish_stock(pipeline, runner, f"stock_no,vin\nA,{make_vin(1)}\n")
    retire_hilux(pipeline)
    assert get_failed_checks(pipeline.execute_reference_job()) == {}  # the legacy map has HILUX
    assert get_failed_checks(pipeline.execute_provider_job()) == {}
    assert pipeline.get_outcomes() == {"A": SUCCESSOR}
    assert autograb.requested_codes == [make_vin(1)]
    print_explanation(pipeline.settings, "A", None)
    lines = capsys.readouterr().out.splitlines()
    assert any(HILUX in line and SUCCESSOR in line for line in lines)


def test_publish_replacement_with_changed_identifiers_is_not_held(pipeline, runner):
    stock_numbers = "ABCDEFGHIJKL"
    publish_stock(pipeline, runner, make_feed_csv(stock_numbers, HILUX))
    retire_hilux(pipeline)
    feed = make_feed_csv(stock_numbers, encrypt_key(HILUX, NEW_CIPHER_KEY))
    stock = publish_stock(pipeline, runner, feed)
    assert stock.select("redbook_vehicle_key", "held_since").rows() == [(SUCCESSOR, None)] * 12


def test_publish_held_and_retained_rows_follow_a_corrected_replacement(pipeline, runner):
    header = "dealer_id,stock_no,vin,redbook\n"
    rows = "".join(f"D1,S{index:02},{make_vin(index + 1)},{HILUX}\n" for index in range(12))
    publish_stock(pipeline, runner, header + rows)
    pipeline.deliver_file(f"{header}D1,S00,{make_vin(1)},{encrypt_key(HILUX, 'NotSent!')}\n")
    for successor, model in ((COROLLA, "Corolla"), (SUCCESSOR, "HiLux")):
        retire_hilux(pipeline, successor)
        stock = publish_stock(pipeline, runner)
        assert (
            stock.select("redbook_vehicle_key", "redbook_model").rows() == [(successor, model)] * 12
        )
        assert (stock["recovered_by"][0], stock["held_since"].count()) == ("previous_key", 11)


def test_count_affected_listings_counts_each_changed_table_and_writes_nothing(pipeline, runner):
    keys = [COROLLA, COROLLA, HILUX, RANGER, "FORD22CC", encrypt_key(RANGER, "January$")]
    rows = "".join(f"S{index},{key}\n" for index, key in enumerate(keys))
    publish_stock(pipeline, runner, f"stock_no,redbook\n{rows}")
    for table, row in ((LEGACY_MAP, f"FORD22CC,{RANGER}"), (CIPHER_KEYS, "January$,1/1/2027")):
        pipeline.write_reference(table.name, f"{REFERENCE_CSV[table.name]}{row}\n")
    pipeline.write_reference(VEHICLES.name, REFERENCE_CSV[VEHICLES.name].replace("Hatch", "Sedan"))
    pipeline.write_file("overrides.csv", f"{HEADER}AUVUNUSED2000AA,{HILUX}\n")
    paths = set(pipeline.path.rglob("*.parquet"))

    planner = factories.create_planner(pipeline.settings, runner.state)
    counts = count_affected_listings(preview_references(planner), ["dms"], planner)
    assert counts == {VEHICLES: 2, LEGACY_MAP: 1, CIPHER_KEYS: 1, OVERRIDES: 0}
    assert set(pipeline.path.rglob("*.parquet")) == paths


def test_preview_run_prints_count_for_valid_table_and_error_for_shrunken_one(
    pipeline, runner, capsys
):
    publish_stock(pipeline, runner, make_feed_csv("ABCDEFG"))
    pipeline.write_file("overrides.csv", f"{HEADER}{COROLLA},{HILUX}\n")
    pipeline.write_reference(VEHICLES.name, f"vehicle_key,make,model,year\n{RANGER},F,R,2022\n")
    preview_run(pipeline.settings, None)
    error_line, count_line, *_ = capsys.readouterr().out.splitlines()
    assert "row_count=1" in error_line
    assert {OVERRIDES.name, "7"} <= set(count_line.split())
