"""What `demo` prints after its runs: the outcome of each fault, and the commands to try next."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from stock_pipeline.cli.output import print_line
from stock_pipeline.demo.market import Market
from stock_pipeline.demo.mispriced_files import HELD_FILE, ROLLED_BACK_FILE
from stock_pipeline.factories import create_lake
from stock_pipeline.publishing.key_retention import PREVIOUS_KEY
from stock_pipeline.schemas.enums import RejectionReason
from stock_pipeline.settings.models import Settings
from stock_pipeline.storage.warehouse.duckdb_warehouse import execute_query


def print_fault_outcomes(settings: Settings) -> None:
    held_count, retained_count, retained_dealers, restored_count = _fetch_row(
        settings,
        f"""
        SELECT COUNT(held_since), COUNT(*) FILTER (recovered_by = '{PREVIOUS_KEY}'),
            STRING_AGG(DISTINCT dealer_id, ' and ' ORDER BY dealer_id)
                FILTER (recovered_by = '{PREVIOUS_KEY}'),
            (
                SELECT COUNT(*) FILTER (price > previous_price) FROM stock_events
                WHERE dealer_id = '{ROLLED_BACK_FILE.dealer_id}'
            )
        FROM stock_int
        """,
    )
    print_line(
        f"\nHeld prices:   {HELD_FILE.dealer_id} sent prices {HELD_FILE.price_factor} times too "
        f"high. {held_count} listings keep their last published price.\n"
        f"Retained keys: {retained_dealers} send no usable keys. {retained_count} listings keep "
        f"their previous key for {settings.resolve.retain_key_days:g} days.\n"
        f"Rollback:      {ROLLED_BACK_FILE.dealer_id} sent prices "
        f"{1 - ROLLED_BACK_FILE.price_factor:.0%} too low, which passed the audit. Rolling back "
        f"{ROLLED_BACK_FILE.path} restored {restored_count} prices."
    )


def print_next_commands(
    settings: Settings, market: Market, *, is_first_delivery: bool, suggest_ui: bool
) -> None:
    held_stock_no, retained_stock_no, repriced_stock_no = _fetch_row(
        settings,
        f"""
        SELECT MIN(stock_no) FILTER (held_since IS NOT NULL),
            MIN(stock_no) FILTER (recovered_by = '{PREVIOUS_KEY}'),
            MIN(stock_no) FILTER (dealer_id = '{ROLLED_BACK_FILE.dealer_id}')
        FROM stock_int
        """,
    )
    program = Path(sys.argv[0])
    is_on_path = shutil.which(program.name)
    command = program.name if is_on_path else shlex.quote(format_path(program.absolute()))
    option = f"--home {shlex.quote(format_path(settings.home))}"
    query = (
        "select event_at, price from stock_events "
        f"where stock_no = '{repriced_stock_no}' order by event_number"
    )
    print_line("\nTry next:")
    print_line(f"  {command} report {option} --out report.html")
    for subject, stock_no in (
        ("a rejected listing", _find_rejected_stock_no(market)),
        ("a retained key", retained_stock_no),
        ("a held price", held_stock_no),
    ):
        if stock_no:
            print_line(f"  {command} explain {option} {stock_no}   # {subject}")
    print_line(f'  {command} sql {option} "{query}"')
    if held_stock_no and is_first_delivery:
        arguments = f"--provider {HELD_FILE.provider} --file {HELD_FILE.path}"
        print_line(f"  {command} rollback {option} {arguments}   # ends the hold")
    print_line(
        f"  {command} demo {option}        # the next delivery; only new vehicles are billed"
    )
    if suggest_ui:
        print_line(f"  {command} demo {option} --ui   # the same, and then the Dagster UI")


def format_path(path: Path) -> str:
    """Return the absolute `path`, relative to the working directory if it is inside it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _find_rejected_stock_no(market: Market) -> str:
    return next(
        listing.fields["stock"]
        for dealer in market.dealers
        for listing in dealer.listings
        if not listing.is_sold and listing.expected_outcome == RejectionReason.LEGACY_KEY_UNMAPPED
    )


def _fetch_row(settings: Settings, sql: str) -> tuple[Any, ...]:
    with execute_query(create_lake(settings), sql) as cursor:
        return cursor.fetchall()[0]
