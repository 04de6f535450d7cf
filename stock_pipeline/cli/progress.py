"""Progress on standard error: a live display in a terminal, and plain lines in a log."""

from contextlib import nullcontext

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from stock_pipeline.cli.output import error_console, escape_text, print_line
from stock_pipeline.runner.messages import ProgressUpdate, RunSummary
from stock_pipeline.runner.pool import WorkerPool
from stock_pipeline.scheduling.run_spec import RunSpec


def execute_with_progress(pool: WorkerPool, specs: list[RunSpec]) -> list[RunSummary]:
    if not specs:
        return []
    activities: dict[str, str] = {}  # by run label
    bar = Progress(BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    task_id = bar.add_task("", total=len(specs))

    def render_progress() -> RenderableType:
        items = activities.copy().items()  # rich renders from another thread
        return Group(bar, *(escape_text(f"  {label}: {text}", "dim") for label, text in items))

    def handle_update(spec: RunSpec, update: ProgressUpdate) -> None:
        activities[spec.label] = update.text
        if not (error_console.is_terminal or update.is_step_name):
            print_line(f"{spec.label}: {update.text}", "", error_console)

    summaries = []
    live = Live(console=error_console, get_renderable=render_progress, transient=True)
    with live if error_console.is_terminal else nullcontext():
        for summary in pool.execute_runs(specs, handle_update):
            summaries.append(summary)
            activities.pop(summary.spec.label, None)
            bar.advance(task_id)
            outcome = "failed" if summary.errors else "done"
            line = f"[{len(summaries)}/{len(specs)}] {summary.spec.label} {outcome}"
            print_line(line, "dim", error_console)
    return summaries
