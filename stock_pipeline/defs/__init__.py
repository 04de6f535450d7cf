"""Dagster definitions. They only wire resources and datasets to the steps and the checks."""
