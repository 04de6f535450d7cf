"""Benchmarks on the synthetic market. `make bench` runs them."""
