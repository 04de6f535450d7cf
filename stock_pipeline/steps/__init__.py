"""One module per asset. Each applies the rules to stored data, and does not import Dagster."""
