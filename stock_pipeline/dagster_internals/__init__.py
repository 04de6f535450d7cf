"""Every call to a Dagster API that is private or missing from its reference.

Each has a contract test, so a Dagster upgrade that changes one fails in one known place.
"""
