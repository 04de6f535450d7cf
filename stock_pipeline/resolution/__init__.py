"""Resolve listings to Redbook vehicle keys, with pure functions over Polars frames."""
