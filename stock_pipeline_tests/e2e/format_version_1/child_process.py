"""Entry points for the upgrade tests that need another process, on the home in STOCK_HOME.

Each function imports what it needs, because only one of them has to wait for Dagster's import.
"""

import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

_ALTER_STATEMENTS_BEFORE_KILL = 5


def start_child_process(pipeline, function, *arguments):
    """Call `function` with the strings `arguments` in a new process, and return its Popen."""
    return subprocess.Popen(
        [sys.executable, "-m", __name__, function.__name__, *arguments],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"STOCK_HOME": str(pipeline.path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def kill_during_state_migration():
    """Open the state database, and send SIGKILL to this process between two ALTER statements."""
    import sqlalchemy as sa

    from stock_pipeline.settings.loader import load_settings
    from stock_pipeline.storage.state.database import StateDatabase

    alter_counter = itertools.count(1)

    @sa.event.listens_for(sa.Engine, "after_cursor_execute", named=True)
    def kill_after_statement(statement, **_):
        if statement.startswith("ALTER") and next(alter_counter) == _ALTER_STATEMENTS_BEFORE_KILL:
            signal.raise_signal(signal.SIGKILL)

    settings = load_settings(None)
    StateDatabase(settings.data_directory, settings.state.url.get_secret_value())


def kill_before_lake_write(fatal_key, epoch_seconds):
    """Run `dms` at `epoch_seconds`, and send SIGKILL to this process before writing `fatal_key`."""
    import time_machine

    from stock_pipeline.storage.lake.object_store import ObjectStore
    from stock_pipeline_tests.support.harness import PipelineHarness

    write_object = ObjectStore.write_object

    def write_or_kill(store, key, data):
        if key == fatal_key:
            signal.raise_signal(signal.SIGKILL)
        write_object(store, key, data)

    ObjectStore.write_object = write_or_kill
    with time_machine.travel(float(epoch_seconds)):
        PipelineHarness(Path(os.environ["STOCK_HOME"])).execute_provider_job("dms")


def explain_after_barrier(search_term):
    """Finish the imports, print a line, and run `explain` as soon as stdin is closed."""
    from stock_pipeline.cli.commands.explain import print_explanation
    from stock_pipeline.settings.loader import load_settings

    settings = load_settings(None)
    print("ready", flush=True)
    sys.stdin.read()
    print_explanation(settings, search_term, None)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
