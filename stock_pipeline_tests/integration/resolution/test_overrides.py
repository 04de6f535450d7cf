"""Verify how real runs load overrides.csv and react to changes in it."""

from stock_pipeline.scheduling.staleness import StaleCause
from stock_pipeline_tests.support.harness import (
    COROLLA,
    HILUX,
    RANGER,
    get_failed_checks,
    make_feed_csv,
)
from stock_pipeline_tests.support.scripted_autograb import make_vin

HEADER = "vin,provider,dealer_id,stock_no,vehicle_key,note\n"
VALID_OVERRIDES = f"{HEADER},dms,D1,A,{HILUX},\n"
INVALID_OVERRIDES = f"{HEADER},dms,D1,A,{RANGER},\n,dms,,B,{RANGER},\n"


def test_run_overridden_listings_publishes_overrides_without_requests(pipeline, autograb):
    pipeline.write_file(
        "overrides.csv",
        f"{HEADER}{make_vin(1).lower()},,,,{HILUX},\n"
        f",dms,D1,B,{RANGER.lower()},Checked\n"
        ",dms,D1,C,,Written off\n",
    )
    pipeline.run_provider(
        "dealer_id,id,vin,redbook\n"
        f"D1,A,{make_vin(1)},\n"
        f"D1,B,{make_vin(1)},{COROLLA}\n"
        f"D1,C,{make_vin(2)},\n"
        f"D2,D,,{COROLLA}\n"
    )
    assert autograb.requested_codes == []
    assert pipeline.get_outcomes() == {"A": HILUX, "B": RANGER, "C": "excluded", "D": COROLLA}
    assert pipeline.run_query(
        "select vin, resolution_method from stock_int where stock_no = 'A'"
    ) == [(make_vin(1), "override")]


def test_overrides_file_added_marks_provider_stale(pipeline):
    pipeline.run_provider(make_feed_csv("A"))
    assert pipeline.get_stale_status() is None
    pipeline.write_file("overrides.csv", VALID_OVERRIDES)
    pipeline.execute_reference_job()
    assert pipeline.get_stale_status().causes == [StaleCause.REFERENCE_CHANGED]


def test_overrides_file_added_applies_without_new_feed_file(pipeline):
    pipeline.run_provider(make_feed_csv("A"))
    content = f"Provider;Dealer ID;Stock No;Vehicle Key\r\ndms;D1;A;{HILUX}"
    pipeline.write_file("overrides.csv", content.encode("utf-16"))
    pipeline.run_provider()
    assert pipeline.get_outcomes() == {"A": HILUX}


def test_overrides_file_deleted_restores_supplied_key(pipeline):
    path = pipeline.write_file("overrides.csv", VALID_OVERRIDES)
    pipeline.run_provider(make_feed_csv("A"))
    assert pipeline.get_outcomes() == {"A": HILUX}
    path.unlink()
    pipeline.run_provider()
    assert pipeline.get_outcomes() == {"A": COROLLA}


def test_overrides_file_invalid_fails_check_and_keeps_previous_version(pipeline):
    pipeline.write_file("overrides.csv", VALID_OVERRIDES)
    pipeline.run_provider(make_feed_csv("A"))
    pipeline.write_file("overrides.csv", INVALID_OVERRIDES)
    check = get_failed_checks(pipeline.execute_reference_job())["reference_integrity"]
    assert (check.is_error, check.requires_action) == (True, True)
    assert "overrides.csv" in check.message
    assert pipeline.get_stale_status() is None
    pipeline.run_provider()
    assert pipeline.get_outcomes() == {"A": HILUX}
