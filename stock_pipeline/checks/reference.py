"""Checks on the reference tables."""

from collections.abc import Sequence

import polars as pl

from stock_pipeline.checks.results import CheckResult, format_truncated_list
from stock_pipeline.resolution.codes import normalize_code
from stock_pipeline.resolution.overrides import TARGET_COLUMNS
from stock_pipeline.schemas.declarations import Table
from stock_pipeline.schemas.enums import CheckName
from stock_pipeline.schemas.reference_tables import VEHICLES


def check_reference_integrity(
    table: Table,
    source_error: str | None,
    conflicting_codes: list[str],
    undescribed_keys: Sequence[str] = (),
) -> CheckResult:
    """Fail as an error for a `source_error`, and as a warning for the listed codes or keys."""
    name = CheckName.REFERENCE_INTEGRITY
    if source_error:
        message = f"{source_error} The previous version stays active."
        return CheckResult(name, False, message, is_error=True)
    if undescribed_keys and not conflicting_codes:
        message = (
            f"{table.name}: these vehicles have no make or model, because VEMake or VEFamily has "
            f"no single description of their code: {format_truncated_list(undescribed_keys)}. "
            "Use the three tables of one delivery."
        )
        return CheckResult.from_count(name, "undescribed_key_count", len(undescribed_keys), message)
    effect = (
        "have rows that differ, and the first row of each is used"
        if table is VEHICLES
        else "map to several vehicle keys, so their listings are rejected as ambiguous_mapping"
    )
    message = (
        f"{table.name}: these codes {effect}: {format_truncated_list(conflicting_codes)}. "
        "Keep one row per code."
    )
    return CheckResult.from_count(name, "conflicting_code_count", len(conflicting_codes), message)


def check_unmatched_overrides(unmatched: pl.DataFrame) -> CheckResult:
    """Fail as a warning if `unmatched`, the overrides that never matched a listing, has rows."""
    targets, descriptions = [], []
    for row in unmatched.iter_rows(named=True):
        target = ", ".join(f"{name}={row[name]}" for name in TARGET_COLUMNS if row[name])
        targets.append(target)
        # Overrides that were stored in format version 1 have no row number.
        descriptions.append(f"row {row.get('source_row', '?')} ({target})")
    message = (
        f"These overrides have never matched a listing: {format_truncated_list(descriptions)}. "
        "Correct or delete them. A spreadsheet may have removed leading zeros from an id."
    )
    return CheckResult.from_count(
        CheckName.REFERENCE_INTEGRITY, "unmatched_override_count", len(targets), message, targets
    )


def check_keys_in_catalogue(
    table: Table, rows: pl.DataFrame, vehicles: pl.DataFrame
) -> CheckResult:
    """Fail if `rows` of `table` refer to a vehicle key that `vehicles` lacks."""
    key = normalize_code(pl.col("vehicle_key"))
    unknown = rows.select(key).drop_nulls().join(vehicles.select(key), on="vehicle_key", how="anti")
    keys = unknown["vehicle_key"].unique().sort().to_list()
    message = (
        f"{table.name} has vehicle keys that are not in {VEHICLES.name}: "
        f"{format_truncated_list(keys)}. Correct them, or update the catalogue."
    )
    return CheckResult.from_count(
        CheckName.KEYS_IN_CATALOGUE, "unknown_key_count", len(keys), message
    )
