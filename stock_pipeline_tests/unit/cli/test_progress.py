from stock_pipeline.cli.progress import execute_with_progress
from stock_pipeline.runner.messages import ProgressUpdate, RunError, RunSummary
from stock_pipeline.scheduling.run_spec import RunSpec


class StubWorkerPool:
    """Reports `updates` for each run, and then ends it with `errors`."""

    def __init__(self, updates=(), errors=()):
        self._updates, self._errors = updates, errors

    def execute_runs(self, specs, handle_update):
        for spec in specs:
            for update in self._updates:
                handle_update(spec, update)
            yield RunSummary(spec, list(self._errors))


def test_execute_with_progress_log_message_without_space_is_printed(capsys):
    pool = StubWorkerPool([ProgressUpdate("reconnecting", is_step_name=False)])
    execute_with_progress(pool, [RunSpec.from_provider("dms")])
    assert "dms: reconnecting" in capsys.readouterr().err.splitlines()


def test_execute_with_progress_step_name_without_terminal_is_not_printed(capsys):
    pool = StubWorkerPool([ProgressUpdate("stock_listings", is_step_name=True)])
    execute_with_progress(pool, [RunSpec.from_provider("dms")])
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("[1/1] dms")


def test_execute_with_progress_failed_runs_are_all_counted_and_returned(capsys):
    specs = [RunSpec.from_provider("one"), RunSpec.from_provider("two")]
    summaries = execute_with_progress(StubWorkerPool(errors=[RunError("message")]), specs)
    assert [summary.spec for summary in summaries] == specs
    lines = capsys.readouterr().err.splitlines()
    assert [line.split()[:2] for line in lines] == [["[1/2]", "one"], ["[2/2]", "two"]]
