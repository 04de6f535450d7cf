import pytest

from stock_pipeline_tests.support.feed_builders import SnapshotBuilder


@pytest.fixture
def builder():
    return SnapshotBuilder()
