"""`doctor`: print the result of each health check."""

from stock_pipeline.cli.output import ExitCode, print_line
from stock_pipeline.diagnostics.health_checks import run_health_checks
from stock_pipeline.settings.models import Settings


def print_health_checks(settings: Settings) -> ExitCode:
    exit_code = ExitCode.SUCCESS
    for name, passed, message in run_health_checks(settings):
        print_line(f"{'ok' if passed else 'FAILED':7} {name:10} {message}", "" if passed else "red")
        if not passed:
            exit_code = ExitCode.FAILED
    return exit_code
