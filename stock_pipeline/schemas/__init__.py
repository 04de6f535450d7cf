"""Declare the tables, views and enum values that the pipeline reads and publishes."""
