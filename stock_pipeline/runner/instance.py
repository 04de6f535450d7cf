"""The Dagster instance that records a home's runs."""

import os
from pathlib import Path

import dagster as dg
import yaml

from stock_pipeline.dagster_internals.event_log import PooledEventLog
from stock_pipeline.dagster_internals.instance import load_instance
from stock_pipeline.dagster_internals.run_storage import PooledRunStorage
from stock_pipeline.settings.models import Settings
from stock_pipeline.storage.lake.object_store import ObjectStore
from stock_pipeline.storage.state.locks import Locks

_TEMPLATE_PATH = Path(__file__).with_name("dagster.yaml")
_STORAGE_TYPES = {"event_log_storage": PooledEventLog, "run_storage": PooledRunStorage}
_HEADER = "# stock-pipeline rewrites this file at each start. To use your own, set DAGSTER_HOME.\n"


def open_instance(settings: Settings, locks: Locks) -> dg.DagsterInstance:
    # Serialise this, because concurrent first opens corrupt a new instance.
    with locks.hold_lock("instance"):
        directory = get_instance_directory(settings)
        if not os.environ.get("DAGSTER_HOME"):
            _write_config(directory, settings.limits.max_concurrent_runs)
        return load_instance(directory)


def get_instance_directory(settings: Settings) -> Path:
    """Return DAGSTER_HOME if it is set, and otherwise the home's own instance directory."""
    if dagster_home := os.environ.get("DAGSTER_HOME"):
        return Path(dagster_home).expanduser().resolve()
    return settings.data_directory / "dagster"


def _write_config(directory: Path, max_concurrent_runs: int) -> None:
    config = yaml.safe_load(_TEMPLATE_PATH.read_text())
    config["concurrency"]["runs"]["max_concurrent_runs"] = max_concurrent_runs
    for name, storage_type in _STORAGE_TYPES.items():
        config[name] = {
            "module": storage_type.__module__,
            "class": storage_type.__name__,
            "config": {"base_dir": str(directory / "history")},
        }
    content, store = (_HEADER + yaml.safe_dump(config)).encode(), ObjectStore(str(directory))
    if store.read_object(_TEMPLATE_PATH.name) != content:
        store.write_object(_TEMPLATE_PATH.name, content)
