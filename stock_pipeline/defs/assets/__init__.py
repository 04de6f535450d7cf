"""The assets, in one module per asset group."""
