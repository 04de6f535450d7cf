import pytest

from stock_pipeline.autograb.key_probe import KeyProbe
from stock_pipeline.autograb.models import Lookup

LOOKUPS = [Lookup("agvi", str(index)) for index in range(10)]


@pytest.mark.parametrize(("started_count", "is_exhausted"), [(9, False), (10, True)])
def test_key_probe_without_key_is_exhausted_at_max_lookup_count(started_count, is_exhausted):
    probe = KeyProbe(10, renewals=[])
    probe.record_started(LOOKUPS[:started_count])
    assert probe.is_exhausted is is_exhausted


def test_key_probe_after_finding_key_has_no_limit():
    probe = KeyProbe(10, renewals=[])
    probe.record_started(LOOKUPS)
    probe.has_found_key = True
    assert not probe.is_exhausted
    assert probe.limit_batch_size(256, outstanding_count=10) == 256


def test_key_probe_renewals_are_not_counted():
    probe = KeyProbe(10, renewals=LOOKUPS[:1])
    probe.record_started(LOOKUPS)
    assert not probe.is_exhausted


def test_record_failed_new_lookup_is_discounted():
    probe = KeyProbe(10, renewals=[])
    probe.record_started(LOOKUPS)
    probe.record_failed(LOOKUPS[:3])
    assert probe.limit_batch_size(256, outstanding_count=0) == 3


def test_record_failed_renewal_is_not_discounted():
    probe = KeyProbe(9, renewals=LOOKUPS[:1])
    probe.record_started(LOOKUPS)
    probe.record_failed(LOOKUPS[:1])
    assert probe.is_exhausted


@pytest.mark.parametrize(
    ("max_lookup_count", "batch_size", "outstanding_count", "expected"),
    [(10, 256, 0, 5), (10, 256, 2, 3), (10, 4, 0, 4), (1, 256, 0, 1)],
)
def test_limit_batch_size_without_key_allows_half_of_limit_outstanding(
    max_lookup_count, batch_size, outstanding_count, expected
):
    probe = KeyProbe(max_lookup_count, renewals=[])
    assert probe.limit_batch_size(batch_size, outstanding_count) == expected
