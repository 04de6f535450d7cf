"""The commands and their options. Each imports its module on use, so that `--help` is fast."""

import gc
import io
import os
import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from stock_pipeline.errors import PipelineError, UsageError

if TYPE_CHECKING:
    from stock_pipeline.settings.models import Settings

app = typer.Typer(
    help="Ingest dealers' stock files, resolve Redbook vehicle keys, and publish the listings.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    epilog="Exit status: 0 success, 1 run failed, 2 invalid usage or settings, 3 action required.",
)

_DATE_FORMATS = ["%Y-%m-%d"]

HomeOption = Annotated[
    Path | None,
    typer.Option("--home", help="The home directory. Default: STOCK_HOME, or the current one."),
]
ProviderOption = Annotated[str | None, typer.Option(help="Only this provider.")]
DealerOption = Annotated[str | None, typer.Option(help="Only this dealer.")]
PortOption = Annotated[int, typer.Option(min=1, max=65535, help="The UI's port, on loopback.")]


@app.callback()
def _set_default_home(home: HomeOption = None) -> None:
    if home:
        os.environ["STOCK_HOME"] = str(home)


@app.command()
def demo(
    home: HomeOption = None,
    ui: Annotated[bool, typer.Option("--ui", help="Then start the Dagster UI.")] = False,
    port: PortOption = 3000,
) -> None:
    """Run a synthetic market against a mock Autograb. Needs no account."""
    from stock_pipeline.cli.commands.demo import run_demo

    raise typer.Exit(run_demo(home, port if ui else None))


@app.command()
def init(home: HomeOption = None) -> None:
    """Create an empty home with a commented stock.toml."""
    from stock_pipeline.cli.commands.init import initialize_home

    initialize_home(home)


@app.command()
def run(
    home: HomeOption = None,
    provider: ProviderOption = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show the stale providers and their cost.")
    ] = False,
    first_day: Annotated[
        datetime | None,
        typer.Option("--from", formats=_DATE_FORMATS, help="Backfill stock_daily from this day."),
    ] = None,
    last_day: Annotated[
        datetime | None,
        typer.Option("--to", formats=_DATE_FORMATS, help="The last day of the backfill."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replay days that a backfill already recorded.")
    ] = False,
) -> None:
    """Run each stale provider once."""
    if first_day or last_day or overwrite:
        if not (first_day and last_day) or provider or dry_run:
            raise UsageError(
                "A backfill needs both --from and --to, and accepts only --overwrite and --home."
            )
        from stock_pipeline.cli.commands.backfill import backfill_history

        days = first_day.date(), last_day.date()
        raise typer.Exit(backfill_history(_load_settings(home), *days, overwrite=overwrite))
    if dry_run:
        from stock_pipeline.cli.commands.dry_run import preview_run

        preview_run(_load_settings(home), provider)
        return
    from stock_pipeline.runner.forkserver import start_forkserver

    start_forkserver()  # first, so that its imports overlap with this process's
    from stock_pipeline.cli.commands.run import run_stale_providers

    raise typer.Exit(run_stale_providers(_load_settings(home), provider))


@app.command()
def inspect(
    file: Annotated[Path, typer.Argument(help="A feed file, in any format.")],
    home: HomeOption = None,
    provider: Annotated[str | None, typer.Option(help="Use this provider's settings.")] = None,
    output_format: Annotated[Literal["table", "json"], typer.Option("--format")] = "table",
) -> None:
    """Show how one file would be parsed. Changes nothing, and needs no home."""
    from stock_pipeline.cli.commands.inspect import print_inspection

    raise typer.Exit(print_inspection(_load_settings(home), file, provider, output_format))


@app.command()
def release(
    home: HomeOption = None,
    provider: ProviderOption = None,
    dealer: DealerOption = None,
    reference: Annotated[
        bool, typer.Option("--reference", help="Accept a shrunken reference table instead.")
    ] = False,
    retained_keys: Annotated[
        bool, typer.Option("--retained-keys", help="End key retention instead.")
    ] = False,
) -> None:
    """Accept held changes and clear the audit's warnings, and publish."""
    from stock_pipeline.cli.commands.release import release_holds

    options = {"reference": reference, "retained_keys": retained_keys}
    raise typer.Exit(release_holds(_load_settings(home), provider, dealer, **options))


@app.command()
def rollback(
    provider: Annotated[str, typer.Option(help="The provider that delivered the file.")],
    file: Annotated[str, typer.Option(help="Its path in feed_files, or in the inbox.")],
    home: HomeOption = None,
) -> None:
    """Withdraw the latest delivery of a file, and publish its feed's previous one."""
    from stock_pipeline.cli.commands.rollback import roll_back_file

    raise typer.Exit(roll_back_file(_load_settings(home), provider, file))


@app.command()
def override(
    home: HomeOption = None,
    vin: Annotated[str | None, typer.Option(help="Every listing with this VIN.")] = None,
    provider: Annotated[str | None, typer.Option(help="One listing's provider.")] = None,
    dealer: Annotated[str | None, typer.Option(help="That listing's dealer.")] = None,
    stock_no: Annotated[str | None, typer.Option(help="That listing's stock number.")] = None,
    key: Annotated[str | None, typer.Option(help="A vehicle key in the catalogue.")] = None,
    note: Annotated[str | None, typer.Option(help="The reason, which `explain` shows.")] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Remove the override instead.")] = False,
) -> None:
    """Assign a vehicle key to a VIN or to one listing in the overrides file, and publish."""
    from stock_pipeline.cli.commands.override import override_key
    from stock_pipeline.reference.overrides_editor import OverrideTarget

    target = OverrideTarget(vin, provider, dealer, stock_no)
    raise typer.Exit(override_key(_load_settings(home), target, key, note, remove=remove))


@app.command()
def changes(
    cursor_file: Annotated[Path, typer.Option(help="Stores the position. Missing: the start.")],
    home: HomeOption = None,
) -> None:
    """Print the events after the cursor as JSON Lines, and then advance the cursor."""
    from stock_pipeline.cli.commands.changes import print_changes

    raise typer.Exit(print_changes(_load_settings(home), cursor_file))


@app.command()
def dev(home: HomeOption = None, port: PortOption = 3000) -> None:
    """Start the Dagster UI and daemon, with the sensor and the schedules running."""
    from stock_pipeline.runner.dev_server import serve_ui

    raise typer.Exit(serve_ui(_load_settings(home), port))


@app.command()
def sql(
    query: Annotated[str, typer.Argument(help="One SELECT statement, in DuckDB's dialect.")],
    home: HomeOption = None,
    output_format: Annotated[Literal["table", "csv", "json"], typer.Option("--format")] = "table",
) -> None:
    """Query the published tables, read-only."""
    from stock_pipeline.cli.commands.sql import print_query_result

    print_query_result(_load_settings(home), query, output_format)


@app.command()
def explain(
    search_term: Annotated[
        str,
        typer.Argument(metavar="ID", help="A stock number, VIN, registration, key or listing_id."),
    ],
    home: HomeOption = None,
    provider: ProviderOption = None,
    dealer: DealerOption = None,
) -> None:
    """Show how a listing was resolved, and how to fix it if it was rejected."""
    from stock_pipeline.cli.commands.explain import print_explanation

    print_explanation(_load_settings(home), search_term, dealer, provider)


@app.command()
def report(
    out: Annotated[Path, typer.Option(help="A .html page, or a .xlsx list of fixes.")],
    home: HomeOption = None,
    provider: ProviderOption = None,
    dealer: DealerOption = None,
) -> None:
    """Write a report on stock problems. With --dealer, it is written for that dealer to read."""
    from stock_pipeline.cli.commands.report import write_report

    write_report(_load_settings(home), provider, dealer, out)


@app.command()
def forget(
    search_term: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="A stock number, VIN or agvi.")
    ] = None,
    home: HomeOption = None,
    not_found: Annotated[
        bool, typer.Option("--not-found", help="Delete every not-found response.")
    ] = False,
) -> None:
    """Delete cached Autograb responses, so that the next run requests them again."""
    from stock_pipeline.cli.commands.forget import forget_responses

    forget_responses(_load_settings(home), search_term, not_found=not_found)


@app.command()
def compare(
    old: Annotated[
        Path, typer.Argument(help="The old system's dealer_id, stock_no and vehicle_key.")
    ],
    home: HomeOption = None,
    out: Annotated[
        Path | None, typer.Option(help="Write every difference to this CSV file.")
    ] = None,
) -> None:
    """Compare the old system's keys with the published ones, grouped by cause."""
    from stock_pipeline.cli.commands.compare import print_comparison

    raise typer.Exit(print_comparison(_load_settings(home), old, out))


@app.command()
def import_keys(
    file: Annotated[Path, typer.Argument(help="The old system's vin or agvi, and vehicle_key.")],
    home: HomeOption = None,
) -> None:
    """Load the old system's keys into the response cache, so that they are not billed again."""
    from stock_pipeline.cli.commands.import_keys import import_key_file

    import_key_file(_load_settings(home), file)


@app.command()
def doctor(home: HomeOption = None) -> None:
    """Test each configured service, and show how to fix a failure. Sends a test alert."""
    from stock_pipeline.cli.commands.doctor import print_health_checks

    raise typer.Exit(print_health_checks(_load_settings(home)))


def _load_settings(home: Path | None) -> Settings:
    from stock_pipeline.settings.loader import load_settings

    return load_settings(home)


def main() -> None:
    # Arrow's default allocator reserves so much address space that threads fail under a
    # `ulimit -v` of 2 GiB.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Escape the characters that the encoding lacks, as stderr does by default.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Imports and runs allocate many objects and few cycles, so collect less often than the default.
    gc.set_threshold(50_000)
    try:
        app()
    except (PipelineError, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    finally:
        gc.freeze()  # otherwise the interpreter's exit traverses every imported object
