"""The `stock-pipeline` command."""
