"""The names of the two sources of settings: the file, and the environment variables."""

import os

SETTINGS_FILE_NAME = "stock.toml"
ENV_PREFIX = "STOCK_"
ENV_DELIMITER = "__"


def get_source(key_path: list[str]) -> str:
    """Return the environment variable that sets `key_path`, or else the settings file's name."""
    variable = ENV_PREFIX + ENV_DELIMITER.join(key_path).upper()
    return variable if variable in os.environ else SETTINGS_FILE_NAME
