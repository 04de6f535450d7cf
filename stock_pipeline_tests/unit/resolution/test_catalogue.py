import polars as pl
import pytest

from stock_pipeline.resolution.catalogue import join_catalogue
from stock_pipeline.schemas.intermediate_tables import RESOLVED
from stock_pipeline_tests.unit.resolution.builders import COROLLA, HILUX, RANGER, make_vehicles

CIPHERTEXT = "c2VhbGVkIHZlaGljbGUga2V5"
UNKNOWN_KEY = "AUVGONE1999ZZZZ"
LOOKUP_FAILURES = [
    "lookup_pending",
    "agvi_not_found",
    "vin_not_found",
    "vin_low_confidence",
    "vin_no_redbook_key",
    "vin_invalid",
    "nothing_to_resolve",
]


def join_listing(resolution_method, catalogue_keys=(COROLLA,), **columns):
    """Join one `resolved_keys` row with `columns` to a catalogue of `catalogue_keys`."""
    row = {"resolution_method": resolution_method, "decryptions_disagree": False} | columns
    resolved = pl.DataFrame([row], RESOLVED.schema)
    (joined,) = join_catalogue(resolved, make_vehicles(catalogue_keys)).to_dicts()
    return joined


def test_join_catalogue_key_in_other_case_returns_catalogue_spelling():
    row = join_listing("standard", ["AuvFord2022cccc"], resolved_key="auvford2022CCCC")
    assert (row["redbook_vehicle_key"], row["reason"], row["detail"]) == (
        "AuvFord2022cccc",
        None,
        None,
    )


def test_join_catalogue_duplicate_catalogue_key_uses_first_row():
    row = join_listing("standard", [COROLLA.lower(), COROLLA], resolved_key=COROLLA)
    assert row["redbook_vehicle_key"] == COROLLA.lower()


@pytest.mark.parametrize(
    ("method", "columns", "reason", "detail_value"),
    [
        ("standard", {"resolved_key": UNKNOWN_KEY}, "key_not_in_catalogue", UNKNOWN_KEY),
        ("override", {"override": "Written off"}, "excluded", "Written off"),
        ("decrypt", {"key": CIPHERTEXT}, "decrypt_failed", CIPHERTEXT),
        (
            "decrypt",
            {"key": CIPHERTEXT, "decryptions_disagree": True},
            "ambiguous_mapping",
            CIPHERTEXT,
        ),
        (
            "legacy",
            {"key": "DUPL0001", "conflict": f"{RANGER}, {HILUX}"},
            "ambiguous_mapping",
            f"{RANGER}, {HILUX}",
        ),
        ("legacy", {"key": "GONE0001"}, "legacy_key_unmapped", "GONE0001"),
        ("nvic", {"nvic_code": "0NEW00"}, "nvic_unmapped", "0NEW00"),
        ("none", {"key": "NINECHARS"}, "key_malformed", "NINECHARS"),
    ],
)
def test_join_catalogue_unresolved_listing_has_reason_and_value_in_detail(
    method, columns, reason, detail_value
):
    row = join_listing(method, **columns)
    assert row["reason"] == reason
    assert detail_value in row["detail"]


@pytest.mark.parametrize("lookup_failure", LOOKUP_FAILURES)
def test_join_catalogue_no_key_reports_lookup_failure_with_detail(lookup_failure):
    row = join_listing("none", lookup_failure=lookup_failure)
    assert row["reason"] == lookup_failure
    assert row["detail"]


def test_join_catalogue_same_unmapped_code_has_equal_detail():
    plain = join_listing("legacy", key="GONE0001", stock_no="A")
    encrypted = join_listing(
        "decrypt_legacy", key=CIPHERTEXT, decrypted_key="GONE0001", stock_no="B"
    )
    assert "GONE0001" in plain["detail"]
    assert encrypted["detail"] == plain["detail"]


def test_join_catalogue_pending_lookup_and_unmapped_nvic_reports_pending():
    row = join_listing("nvic", nvic_code="0NEW00", lookup_failure="lookup_pending")
    assert row["reason"] == "lookup_pending"


def test_join_catalogue_pending_lookup_and_mapped_nvic_resolves():
    row = join_listing("nvic", resolved_key=COROLLA, lookup_failure="lookup_pending")
    assert (row["redbook_vehicle_key"], row["reason"]) == (COROLLA, None)


def test_join_catalogue_code_in_scientific_notation_names_spreadsheet_as_cause():
    row = join_listing("nvic", nvic_code="1.20E+46")
    assert row["reason"] == "nvic_unmapped"
    assert "spreadsheet" in row["detail"]


def test_join_catalogue_non_ascii_vin_names_code_point():
    row = join_listing("none", vin="\u0425TDKB20U693456789", lookup_failure="vin_invalid")
    assert "U+0425" in row["detail"]
