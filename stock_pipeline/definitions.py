"""The code location: the definitions for the home in STOCK_HOME, or else the current directory."""

from stock_pipeline.defs.builder import build_definitions
from stock_pipeline.settings.loader import load_settings

__all__ = ["build_definitions", "defs"]

defs = build_definitions(load_settings())
