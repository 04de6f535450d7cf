import pytest
import time_machine


@pytest.fixture
def clock():
    """Freeze `time.time()`, so that only `clock.shift` advances it."""
    with time_machine.travel(1_800_000_000, tick=False) as traveller:
        yield traveller
