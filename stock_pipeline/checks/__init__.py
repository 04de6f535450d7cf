"""Data quality checks, as pure functions that return a CheckResult."""
