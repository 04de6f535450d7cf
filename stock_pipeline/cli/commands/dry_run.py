"""`run --dry-run`: show the stale providers and the requests that a run would make."""

from stock_pipeline.autograb.models import Lookup
from stock_pipeline.cli.output import print_line, print_table
from stock_pipeline.errors import PipelineError
from stock_pipeline.factories import create_planner, open_state_database
from stock_pipeline.scheduling.cost_estimate import estimate_lookups
from stock_pipeline.scheduling.reference_preview import (
    ReferencePreview,
    count_affected_listings,
    preview_references,
)
from stock_pipeline.schemas.declarations import Table
from stock_pipeline.schemas.enums import LookupKind
from stock_pipeline.settings.models import Settings
from stock_pipeline.storage.sources.inbox import describe_misplaced_file


def preview_run(settings: Settings, provider_filter: str | None) -> None:
    with open_state_database(settings) as state:
        planner = create_planner(settings, state)
        providers, preview = planner.list_providers(provider_filter), preview_references(planner)
        versions = planner.get_reference_versions() or {}
        versions |= {table.name: "changed" for table in preview.changed_tables}
        plan = planner.plan_providers(providers, versions)
        if plan.errors:
            raise PipelineError(" ".join(map(str, plan.errors.values())))
        _print_reference_changes(preview, count_affected_listings(preview, providers, planner))
        for path in planner.inbox.find_misplaced_files():
            print_line(describe_misplaced_file(path))
        if not plan.stale:
            print_line("No provider is stale, so a run would make 0 calls.")
            return
        rows, all_lookups = [], set[Lookup]()
        for status in sorted(plan.stale, key=lambda status: status.provider):
            lookups = estimate_lookups(
                status.provider,
                settings,
                planner.inbox,
                preview.overrides,
                planner.lake,
                state,
            )
            rows.append([status.provider, status.describe_causes(), len(lookups)])
            all_lookups |= lookups
    print_table(["provider", "stale because of", "lookups"], rows)
    _print_cost(all_lookups, settings)


def _print_reference_changes(preview: ReferencePreview, listing_counts: dict[Table, int]) -> None:
    for error in preview.errors:
        print_line(error)
    for table in preview.changed_tables:
        if (count := listing_counts.get(table)) is not None:
            listings = f"{count:,} listing{'s' * (count != 1)}"
            print_line(f"The table {table.name} has changed, which would affect {listings}.")
        elif row_count := preview.tables[table].rows.height:
            print_line(f"The table {table.name} would be loaded, with {row_count:,} rows.")


def _print_cost(lookups: set[Lookup], settings: Settings) -> None:
    vin_count = sum(lookup.kind == LookupKind.VIN for lookup in lookups)
    follow_ups = f", and at most {vin_count:,} more for VIN responses without a key"
    print_line(f"\nA run would make {len(lookups):,} calls{follow_ups if vin_count else ''}.")
    if settings.resolve.recover:
        print_line("resolve.recover can add up to two calls per unresolved listing.")
    budget = settings.autograb.max_calls_per_day
    if lookups and not settings.autograb.api_key:
        print_line("Without an API key, they would stay pending. Set STOCK_AUTOGRAB__API_KEY.")
    elif len(lookups) > budget:
        print_line(f"Calls beyond autograb.max_calls_per_day={budget:,} would stay pending.")
