"""The warehouses that serve the published tables."""
