"""The test harness, data builders and mock servers."""
