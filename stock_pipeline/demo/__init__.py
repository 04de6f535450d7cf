"""Provide synthetic feeds and a mock Autograb server, so the pipeline runs without an account."""
