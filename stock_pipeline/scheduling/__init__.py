"""Deciding which runs are needed, for the sensor, `run` and `run --dry-run` alike."""
