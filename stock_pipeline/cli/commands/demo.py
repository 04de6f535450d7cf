"""`demo`: create a home with a synthetic market, and run it against the mock Autograb."""

import os
from datetime import datetime, timedelta
from pathlib import Path

from stock_pipeline.cli.commands.backfill import backfill_history
from stock_pipeline.cli.commands.init import create_home_directory
from stock_pipeline.cli.commands.rollback import roll_back_file
from stock_pipeline.cli.commands.run import run_stale_providers
from stock_pipeline.cli.demo_summary import format_path, print_fault_outcomes, print_next_commands
from stock_pipeline.cli.output import ExitCode, console, error_console, print_line
from stock_pipeline.demo.market import Market
from stock_pipeline.demo.mispriced_files import HELD_FILE, ROLLED_BACK_FILE
from stock_pipeline.demo.mock_autograb import API_KEY, MockAutograb
from stock_pipeline.errors import UsageError
from stock_pipeline.settings.loader import load_settings, resolve_home_path
from stock_pipeline.settings.models import Settings
from stock_pipeline.settings.sources import ENV_PREFIX

HISTORY_DAYS = 21
_DEFAULT_DIRECTORY_NAME = "demo-home"
_DELIVERY_COUNT_FILE_NAME = ".demo-deliveries"  # also marks a home as a demo
_LATENCY_SECONDS = 0.02


def run_demo(home_option: Path | None, ui_port: int | None) -> int:
    """Deliver and publish the market's next files. The first call also creates its history."""
    home = _choose_home(home_option)
    home.mkdir(parents=True, exist_ok=True)
    count_path = home / _DELIVERY_COUNT_FILE_NAME
    delivery_count = int(count_path.read_text()) if count_path.exists() else 0
    count_path.write_text(str(delivery_count + 1))
    create_home_directory(home)
    market = Market()

    with MockAutograb(market.responses, _LATENCY_SECONDS) as autograb:
        _isolate_environment(autograb.url)
        settings = load_settings(home)
        now = datetime.now(settings.timezone)
        if not any((home / "reference").iterdir()):
            market.catalogue.write_tables(home / "reference", now.date())
        if delivery_count:
            for _ in range(HISTORY_DAYS + delivery_count):
                market.advance_day()
        else:
            _create_history(settings, market, now)
        market.write_feeds(home / "inbox", now)
        print_line(
            f"Delivery {delivery_count + 1} from {len(market.dealers)} dealers is in "
            f"{format_path(home)}."
        )
        exit_code = (
            run_stale_providers(settings)
            if delivery_count
            else _demonstrate_faults(settings, market)
        )
        if exit_code != ExitCode.FAILED:
            print_next_commands(
                settings, market, is_first_delivery=not delivery_count, suggest_ui=ui_port is None
            )
        if ui_port is None:
            return exit_code
        from stock_pipeline.runner.dev_server import serve_ui

        return serve_ui(settings, ui_port)


def _isolate_environment(autograb_url: str) -> None:
    """Replace the shell's settings, so that the demo cannot reach a real inbox or account."""
    for name in list(os.environ):
        # A proxy cannot reach the mock, which listens on loopback.
        if name.startswith((ENV_PREFIX, "DAGSTER_HOME")) or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ["STOCK_AUTOGRAB__BASE_URL"] = autograb_url
    os.environ["STOCK_AUTOGRAB__API_KEY"] = API_KEY


def _create_history(settings: Settings, market: Market, now: datetime) -> None:
    print_line(f"Creating {HISTORY_DAYS} days of history...")
    days = [now - timedelta(days=age) for age in range(HISTORY_DAYS, 0, -1)]
    with console.capture(), error_console.capture():
        for day in days:
            market.write_feeds(settings.home / "inbox", day)
            if day in (days[0], days[-1]):  # a backfill uses only the responses that runs cached
                run_stale_providers(settings)
            market.advance_day()
        backfill_history(settings, days[0].date(), days[-1].date())


def _demonstrate_faults(settings: Settings, market: Market) -> ExitCode:
    """Publish the inbox with two mispriced files, and roll back the one that passes the audit."""
    for file in (HELD_FILE, ROLLED_BACK_FILE):
        file.write_to_inbox(market, settings.home / "inbox")
    if run_stale_providers(settings) == ExitCode.FAILED:
        return ExitCode.FAILED
    with console.capture():
        exit_code = roll_back_file(settings, ROLLED_BACK_FILE.provider, ROLLED_BACK_FILE.path)
    if exit_code == ExitCode.FAILED:
        return exit_code
    print_fault_outcomes(settings)
    return ExitCode.SUCCESS  # both runs return ACTION_REQUIRED, for the deliberate hold


def _choose_home(home_option: Path | None) -> Path:
    """Return a new, empty or demo directory, so that synthetic data never enters a real home."""
    home = resolve_home_path(home_option)
    if not (_is_safe_for_demo(home) or home_option or os.environ.get("STOCK_HOME")):
        home /= _DEFAULT_DIRECTORY_NAME
    if not _is_safe_for_demo(home):
        raise UsageError(f"{home} is not empty. Pass a new directory with --home.")
    return home


def _is_safe_for_demo(home: Path) -> bool:
    is_demo = (home / _DELIVERY_COUNT_FILE_NAME).exists()
    return not home.exists() or is_demo or (home.is_dir() and not any(home.iterdir()))
