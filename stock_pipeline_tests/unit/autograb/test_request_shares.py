"""Dividing the limit on concurrent requests between runs."""

import resource

import pytest

from stock_pipeline.autograb.request_shares import RequestShares
from stock_pipeline.settings.models import Settings
from stock_pipeline.storage.state.locks import FileLocks


@pytest.fixture
def create_shares(tmp_path, monkeypatch):
    def create_request_shares(descriptor_limit=1024, **autograb):
        monkeypatch.setattr(resource, "getrlimit", lambda _: (descriptor_limit, descriptor_limit))
        return RequestShares(FileLocks(tmp_path), Settings(home=tmp_path, autograb=autograb))

    return create_request_shares


def acquire_shares(shares, requested_count=10_000):
    shares.rebalance_shares(requested_count, 0)
    return shares.max_in_flight


@pytest.mark.parametrize(
    ("options", "requested_count", "expected"),
    [
        ({}, 10_000, 320),
        ({}, 65, 128),
        ({"max_in_flight": 64}, 10_000, 64),
        ({"descriptor_limit": 256}, 10_000, 128),
    ],
)
def test_request_shares_only_run_borrows_within_limits(
    create_shares, options, requested_count, expected
):
    with create_shares(**options) as shares:
        assert acquire_shares(shares, requested_count) == expected


def test_request_shares_waiting_run_gets_share_after_borrowed_requests_end(create_shares):
    with create_shares() as borrower, create_shares() as waiter:
        acquire_shares(borrower)
        assert acquire_shares(waiter) == 0
        borrower.rebalance_shares(10_000, 320)
        assert (borrower.max_in_flight, acquire_shares(waiter)) == (256, 0)
        borrower.rebalance_shares(10_000, 257)
        assert acquire_shares(waiter) == 0
        borrower.rebalance_shares(10_000, 256)
        assert acquire_shares(waiter) == 64
        assert acquire_shares(borrower) == 256


def test_request_shares_ended_run_frees_all_shares(create_shares):
    with create_shares() as first:
        acquire_shares(first)
    with create_shares() as second:
        assert acquire_shares(second) == 320
