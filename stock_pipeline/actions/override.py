"""Setting or removing an override in the overrides file."""

from collections.abc import Callable

import polars as pl

from stock_pipeline.actions.result import ActionResult
from stock_pipeline.diagnostics.published import scan_all_listings
from stock_pipeline.errors import InvalidFileError, StorageError, UsageError
from stock_pipeline.factories import create_overrides_file
from stock_pipeline.ids import find_matching_ids, is_dealer
from stock_pipeline.reference.override_parser import read_overrides
from stock_pipeline.reference.overrides_editor import (
    EMPTY_CONTENT,
    OverrideTarget,
    remove_override_rows,
    set_override_row,
)
from stock_pipeline.reference.parsers import InvalidRowError, TableFile
from stock_pipeline.resolution.codes import is_valid_vin
from stock_pipeline.resolution.overrides import apply_overrides
from stock_pipeline.scheduling.planner import RunPlanner
from stock_pipeline.schemas.datasets import PUBLISHED_DATASET, REFERENCE_DATASETS, ReferenceMetadata
from stock_pipeline.schemas.declarations import Table
from stock_pipeline.schemas.intermediate_tables import STOCK_LISTINGS
from stock_pipeline.schemas.reference_tables import OVERRIDES, VEHICLES
from stock_pipeline.steps.load_reference import load_reference_table
from stock_pipeline.storage.lake.dataset import Dataset

_MAX_WRITE_ATTEMPTS = 3
_LISTING_COLUMNS = ("dealer_id", "stock_no", "vin")


def change_override(
    planner: RunPlanner, target: OverrideTarget, key: str | None, note: str | None, *, remove: bool
) -> ActionResult:
    """Assign `key` to `target`, which is a VIN or a listing, or `remove` its override."""
    target = _normalize_target(target)
    if remove:
        return _remove_override(planner, target)
    if not (key and key.strip()):
        raise UsageError("Pass --key, or --remove. In the job's config, set `key` or `remove`.")
    return _set_override(planner, target, key.strip(), note and note.strip())


def _set_override(
    planner: RunPlanner, target: OverrideTarget, key: str, note: str | None
) -> ActionResult:
    key, vehicle = _find_vehicle(planner, key)
    listings = _find_listings(planner, planner.list_providers(target.provider), target)
    if target.provider:
        # Dealers reuse stock numbers, so restrict the override to the vehicle that has it now.
        is_valid = is_valid_vin(pl.col("vin"), planner.settings.autograb.placeholder_vin_prefixes)
        vins = {vin for rows in listings.values() for vin in rows.filter(is_valid)["vin"]}
        target = target._replace(vin=vins.pop() if len(vins) == 1 else None)

    def set_row(content: bytes) -> bytes:
        try:
            return set_override_row(content, target, key, note)
        except InvalidRowError:  # the other rows are already validated
            raise UsageError(
                f"{_describe_target(target)} is a placeholder, and does not identify one vehicle. "
                "Pass a complete VIN, or the provider, dealer and stock number of a listing."
            ) from None

    content = _edit_file(planner, set_row)
    overrides = read_overrides(TableFile("", content))
    listing_count = sum(rows.height for rows in listings.values())
    applied_count = sum(
        apply_overrides(rows, provider, overrides).filter(override_key=key).height
        for provider, rows in listings.items()
    )
    message = f"{_describe_target(target)} is overridden to {key}, a {vehicle}."
    if not listing_count:
        message += " No current listing matches it, so check it for a typing error."
    elif shadowed_count := listing_count - applied_count:
        message += f" {shadowed_count:,} of its listings keep an override by stock number."
    values: dict[str, int | str] = {"vehicle_key": key, "vehicle": vehicle}
    return ActionResult(message, values | {"listing_count": applied_count}, list(listings))


def _remove_override(planner: RunPlanner, target: OverrideTarget) -> ActionResult:
    def remove_rows(content: bytes) -> bytes:
        if (edited := remove_override_rows(content, target)) is None:
            raise UsageError(
                f"{_describe_target(target)} has no override. Pass the VIN, or the provider, "
                "dealer and stock number, that the override was set with."
            )
        return edited

    # The provider may no longer exist, and its override must still be removable.
    providers = planner.list_providers()
    if target.provider:
        providers = find_matching_ids(target.provider, providers)
    listings = _find_listings(planner, providers, target)
    _edit_file(planner, remove_rows)
    return ActionResult(
        f"{_describe_target(target)} no longer has an override.",
        {"listing_count": sum(rows.height for rows in listings.values())},
        list(listings),
    )


def _normalize_target(target: OverrideTarget) -> OverrideTarget:
    vin, *listing = (value and value.strip() for value in target)
    if vin and listing == [None] * len(listing):
        return OverrideTarget(vin.upper())
    if vin is None and all(listing):
        return OverrideTarget(None, *listing)
    raise UsageError(
        "Pass either --vin, or all of --provider, --dealer and --stock-no. In the job's config, "
        "set either `vin`, or all of `provider`, `dealer` and `stock_no`."
    )


def _describe_target(target: OverrideTarget) -> str:
    if not target.provider:
        return f"VIN {target.vin}"
    condition = f", while its VIN is {target.vin}," if target.vin else ""
    return f"Stock {target.stock_no} of {target.dealer_id} from {target.provider}{condition}"


def _find_vehicle(planner: RunPlanner, key: str) -> tuple[str, str]:
    """Return the catalogue's spelling of `key`, and the year, make and model of its vehicle."""
    replacements = _preview_reference(planner, OVERRIDES).rows.filter(replaces_key=key.upper())
    if successor := replacements["vehicle_key"].first():
        raise UsageError(f"The key {key!r} is retired by `replaces_key`. Pass {successor!r}.")
    catalogue = _preview_reference(planner, VEHICLES).scan_part("rows")
    matches = catalogue.filter(pl.col("vehicle_key").str.to_uppercase() == key.upper())
    vehicle = pl.concat_str("year", "make", "model", separator=" ", ignore_nulls=True)
    if not (rows := matches.select("vehicle_key", vehicle).collect().rows()):
        raise UsageError(
            f"The key {key!r} is not in the catalogue. Pass a `vehicle_key` of {VEHICLES.name}."
        )
    return rows[0][0], rows[0][1]


def _preview_reference(planner: RunPlanner, table: Table) -> Dataset[ReferenceMetadata]:
    """Return `table` as the next run will use it, without committing it."""
    if table not in planner.find_changed_references():
        return planner.lake.require_dataset(REFERENCE_DATASETS[table])
    return load_reference_table(
        table, planner.reference_sources, planner.lake, planner.state, accept_shrunken=False
    )


def _find_listings(
    planner: RunPlanner, providers: list[str], target: OverrideTarget
) -> dict[str, pl.DataFrame]:
    """Return the published and rejected listings of `target`, for the `providers` that have any."""
    is_match = (
        is_dealer(target.dealer_id) & (pl.col("stock_no") == target.stock_no)
        if target.provider
        else pl.col("vin") == target.vin
    )
    listings = {}
    for provider in providers:
        if published := planner.lake.read_dataset(PUBLISHED_DATASET, provider):
            rows = scan_all_listings(published).filter(is_match).select(_LISTING_COLUMNS).unique()
            listings[provider] = pl.concat(
                [STOCK_LISTINGS.create_empty_frame(), rows.collect()], how="diagonal"
            )
    return {provider: rows for provider, rows in listings.items() if rows.height}


def _edit_file(planner: RunPlanner, edit_content: Callable[[bytes], bytes]) -> bytes:
    """Apply `edit_content` to the overrides file, again after a concurrent edit, and return it."""
    file = create_overrides_file(planner.settings)
    if TableFile(file.url, b"").text_content is None:
        raise UsageError(f"{file.url} cannot be edited. Set resolve.overrides to a CSV file.")
    with planner.state.locks.hold_lock("overrides-file"):
        for _ in range(_MAX_WRITE_ATTEMPTS):
            revision = file.read_revision()
            # An appended row would make a truncated file look complete.
            if source_error := _preview_reference(planner, OVERRIDES).metadata.error:
                raise UsageError(f"{source_error} Correct the file first. It was not changed.")
            try:
                content = edit_content(revision.content if revision else EMPTY_CONTENT)
            except InvalidFileError as error:
                raise UsageError(f"{file.url} was not changed: {error}.") from None
            if file.replace_revision(revision, content):
                return content
    raise StorageError(
        f"{file.url} was not changed, because another program is writing it. Try again."
    )
