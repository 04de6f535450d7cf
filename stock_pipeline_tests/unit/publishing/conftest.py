import pytest

from stock_pipeline_tests.unit.publishing.driver import PublishingDriver, make_rows


@pytest.fixture(scope="package")
def published_driver():
    return PublishingDriver().publish_rows(make_rows(12))


@pytest.fixture
def driver(published_driver):
    """Return a driver that has published `make_rows(12)`."""
    return published_driver.clone_driver()
