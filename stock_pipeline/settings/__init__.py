"""Define the operator's settings: the typed models, the loader and the stock.toml template."""
