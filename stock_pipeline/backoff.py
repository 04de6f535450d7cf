"""Exponential backoff, for failed runs, pending lookups, failed requests and busy locks."""

_MAX_EXPONENT = 40  # prevents a float overflow after many failures


def compute_backoff_seconds(
    failure_count: int, initial_seconds: float, max_seconds: float
) -> float:
    """Return the delay after `failure_count` consecutive failures.

    The delay starts at `initial_seconds` and doubles with each failure, up to `max_seconds`.
    """
    return min(initial_seconds * 2.0 ** min(failure_count - 1, _MAX_EXPONENT), max_seconds)
