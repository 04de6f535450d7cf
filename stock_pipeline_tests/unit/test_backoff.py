from stock_pipeline.backoff import compute_backoff_seconds


def test_compute_backoff_seconds_consecutive_failures_double_up_to_max_seconds():
    delays = [compute_backoff_seconds(failure_count, 5, 30) for failure_count in range(1, 6)]
    assert delays == [5, 10, 20, 30, 30]


def test_compute_backoff_seconds_large_failure_count_does_not_overflow():
    assert compute_backoff_seconds(10_000, 5, 30) == 30
