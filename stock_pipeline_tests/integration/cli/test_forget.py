import pytest

from stock_pipeline.cli.commands.forget import forget_responses
from stock_pipeline.errors import UsageError
from stock_pipeline.scheduling.staleness import StaleCause
from stock_pipeline_tests.support.harness import COROLLA
from stock_pipeline_tests.support.scripted_autograb import make_vin

KNOWN_VIN, UNKNOWN_VIN = make_vin(1), make_vin(2)


@pytest.fixture(autouse=True)
def _cache_responses(pipeline, autograb):
    autograb.stub_vin(KNOWN_VIN, COROLLA)
    pipeline.run_provider(f"id,vin\nA,{KNOWN_VIN}\nB,{UNKNOWN_VIN}\n")
    autograb.requests.clear()


@pytest.mark.parametrize(
    ("search_term", "expected_code"),
    [(None, UNKNOWN_VIN), ("A", KNOWN_VIN), (UNKNOWN_VIN.lower(), UNKNOWN_VIN)],
    ids=["not_found", "stock_no", "vin"],
)
def test_forget_next_run_requests_only_deleted_response(
    pipeline, autograb, search_term, expected_code
):
    forget_responses(pipeline.settings, search_term, not_found=search_term is None)
    assert pipeline.get_stale_status().causes == [StaleCause.INVALIDATED]
    pipeline.run_provider()
    assert autograb.requested_codes == [expected_code]


def test_forget_uncached_search_term_raises_usage_error(pipeline):
    with pytest.raises(UsageError, match="Z999"):
        forget_responses(pipeline.settings, "Z999", not_found=False)
    assert pipeline.get_stale_status() is None
