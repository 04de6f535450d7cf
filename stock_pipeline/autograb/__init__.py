"""Autograb lookups: cached, leased between runs, and within the rate limit and the budget."""
