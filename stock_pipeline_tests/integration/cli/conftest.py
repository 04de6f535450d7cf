import pytest

from stock_pipeline_tests.support.step_runner import StepRunner


@pytest.fixture
def publish(pipeline):
    """Return a function that delivers a file, if given one, and publishes without Dagster."""
    with pipeline.open_state() as state:
        StepRunner(pipeline.settings, state).refresh_references()

        def publish_file(content=None, name="stock.csv", provider="dms"):
            if content is not None:
                pipeline.deliver_file(content, name, provider)
            return StepRunner(pipeline.settings, state).publish_provider(provider)

        yield publish_file
