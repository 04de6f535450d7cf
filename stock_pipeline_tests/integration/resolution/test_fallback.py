"""Verify when a real run retries unresolved listings, and which requests the retries send."""

import pytest

from stock_pipeline.autograb.models import PendingCause
from stock_pipeline.scheduling.staleness import StaleCause
from stock_pipeline.schemas.datasets import RESOLVED_DATASET
from stock_pipeline_tests.support.harness import COROLLA, HILUX, RANGER, get_failed_checks
from stock_pipeline_tests.support.scripted_autograb import make_vin

FEED = f"""id,redbook,agvi,nvic,vin
mapped_nvic,GONE0001,,0ABC22,{make_vin(1)}
unmapped_nvic,GONE0001,,0NEW00,{make_vin(2)}
unknown_agvi,,404,,{make_vin(3)}
low_confidence,GONE0001,,,{make_vin(4)}
resolved,{COROLLA},,0ABC22,{make_vin(5)}
"""
RESULTS_QUERY = (
    "select stock_no, redbook_vehicle_key, recovered_by from stock_int "
    "union all select stock_no, reason, recovered_by from stock_rejected"
)


@pytest.fixture(autouse=True)
def _stub_vins(autograb):
    for index in (1, 2, 3, 5):
        autograb.stub_vin(make_vin(index), HILUX)
    autograb.stub_vin(make_vin(4), HILUX, confidence="reduced")


def test_fallback_default_settings_is_disabled(pipeline, autograb):
    pipeline.run_provider(FEED)
    recovered = pipeline.run_query("select stock_no, recovered_by from stock_int")
    assert recovered == [("resolved", None)]
    assert autograb.requested_codes == ["404"]


def test_fallback_enabled_tries_nvic_before_billed_vin_lookup(pipeline, autograb):
    pipeline.run_provider(FEED)
    pipeline.update_settings("resolve", recover=True)
    pipeline.run_provider()
    assert sorted(pipeline.run_query(RESULTS_QUERY)) == [
        ("low_confidence", "legacy_key_unmapped", None),
        ("mapped_nvic", RANGER, "nvic"),
        ("resolved", COROLLA, None),
        ("unknown_agvi", HILUX, "vin"),
        ("unmapped_nvic", HILUX, "vin"),
    ]
    assert sorted(autograb.requested_codes) == ["404", make_vin(2), make_vin(3), make_vin(4)]


def test_fallback_without_api_key_leaves_lookup_pending(pipeline):
    pipeline.update_settings("resolve", recover=True)
    pipeline.update_settings("autograb", api_key="")
    summary = pipeline.run_provider(f"id,redbook,vin\nA,GONE0001,{make_vin(1)}\n")
    assert pipeline.get_outcomes() == {"A": "lookup_pending"}
    assert get_failed_checks(summary)["pending_lookups"].metrics == {"pending_count": 1}
    metadata = pipeline.lake.read_dataset(RESOLVED_DATASET, "dms").metadata
    assert metadata.pending_cause == PendingCause.NO_API_KEY
    status = pipeline.get_stale_status()
    assert (status.causes, status.is_backing_off) == ([StaleCause.RETRY], True)
