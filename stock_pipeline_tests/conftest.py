import gc
import os
from pathlib import Path

import hypothesis

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
hypothesis.settings.register_profile("long", deadline=None, max_examples=3_000, database=None)
hypothesis.settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))

# Ignore the shell's settings, so that no test can reach a real inbox, instance, account or proxy.
for name in list(os.environ):
    if name.startswith(("STOCK_", "DAGSTER_", "AWS_")) or name.lower().endswith("_proxy"):
        del os.environ[name]
os.environ |= {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
}

_UNIT_DIRECTORY = Path(__file__).with_name("unit")


def pytest_configure(config):
    # The shared fixtures import Dagster, moto and fakesnow, which a run of unit tests must not.
    paths = [Path(argument.partition("::")[0]).resolve() for argument in config.args]
    if not all(path.is_relative_to(_UNIT_DIRECTORY) for path in paths):
        config.pluginmanager.import_plugin("stock_pipeline_tests.support.fixtures")


def pytest_collection_finish():
    gc.freeze()  # otherwise each collection traverses every imported module
