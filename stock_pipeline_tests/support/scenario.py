"""Two deliveries, for tests that inject a fault into the run of the second."""

from datetime import UTC, datetime, timedelta

from stock_pipeline_tests.support.backends import read_published_tables
from stock_pipeline_tests.support.harness import COROLLA, HILUX, PipelineHarness
from stock_pipeline_tests.support.scripted_autograb import make_vin

# A file that is dated before feeds.expire_days would not be published.
_TODAY = datetime.now(UTC)
_FIRST_NAME, _SECOND_NAME = (f"D1_{day:%Y%m%d}.csv" for day in (_TODAY - timedelta(days=1), _TODAY))


def publish_first_delivery(pipeline, autograb):
    """Publish the first delivery, leave the second in the inbox, and return the tables."""
    autograb.stub_vin(make_vin(1), HILUX)
    pipeline.run_provider(f"id,redbook\nA,{COROLLA}\nB,GONE0001\n", _FIRST_NAME)
    second = f"id,redbook,vin\nA,{HILUX},\nC,,{make_vin(1)}\nD,,{make_vin(2)}\n"
    pipeline.deliver_file(second, _SECOND_NAME)
    return read_published_tables(pipeline)


def get_expected_tables(directory, autograb):
    """Return the tables after both deliveries without a fault, from a new home in `directory`."""
    pipeline = PipelineHarness(directory / "expected", autograb)
    publish_first_delivery(pipeline, autograb)
    pipeline.run_provider()
    return read_published_tables(pipeline)
