import shlex
from datetime import timedelta

import pytest
import time_machine

from stock_pipeline.actions.override import change_override
from stock_pipeline.cli.commands.explain import print_explanation
from stock_pipeline.demo.catalogue import encrypt_key
from stock_pipeline.diagnostics.remediation import REMEDIATIONS
from stock_pipeline.diagnostics.search import find_listings
from stock_pipeline.errors import UsageError
from stock_pipeline.factories import create_planner
from stock_pipeline.reference.overrides_editor import OverrideTarget
from stock_pipeline.schemas.enums import RejectionReason
from stock_pipeline_tests.support.harness import (
    HILUX,
    OLD_CIPHER_KEY,
    PipelineHarness,
    make_feed_csv,
)
from stock_pipeline_tests.support.scripted_autograb import ScriptedAutograb, make_vin

VIN, AGVI = make_vin(1), "4800000000000001"


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """Return a read-only home with published, delisted, sold, malformed and refused input."""
    with ScriptedAutograb() as autograb:
        autograb.stub_vin(VIN, agvi=AGVI)
        autograb.stub_agvi(AGVI, encrypt_key("TOYO21BB", OLD_CIPHER_KEY))
        pipeline = PipelineHarness(tmp_path_factory.mktemp("home"), autograb)
        pipeline.update_settings("feeds", expire_days=36_500, late_hours=100_000)
        pipeline.deliver_file(make_feed_csv("AB"), "D1_20260101.csv")
        pipeline.run_provider(make_feed_csv("BC"), "D1_20260102.csv")
        pipeline.deliver_file("no header", "refused.csv")
        pipeline.deliver_file(f"id,vin,make\nV1,{VIN},Kia\n", "lookup.csv")
        malformed_feed = make_feed_csv("XY", dealer="D3") + "D3,U123,one,too many\n"
        pipeline.deliver_file(malformed_feed, "malformed.csv")
        pipeline.run_provider("dealer_id,id,status\nD1,C,Sold\n", "D1_20260103.csv")
    return pipeline


@pytest.fixture
def get_explanation(capsys):
    def get_output(pipeline, search_term, dealer_id=None):
        capsys.readouterr()
        print_explanation(pipeline.settings, search_term, dealer_id)
        return capsys.readouterr().out

    return get_output


def get_line(output, label):
    """Return the text of the only line of `output` that has `label`."""
    (line,) = (line for line in output.splitlines() if line.startswith(f"  {label} "))
    return line.removeprefix(f"  {label} ").strip()


def test_explain_published_listing_prints_each_step_in_order(published, get_explanation):
    output = get_explanation(published, "V1")
    values = [
        "lookup.csv, row 2",
        f"vin {VIN}",
        f"agvi {AGVI}",
        "October 2026",
        "TOYO21BB",
        "decrypt_legacy",
        "2021 Toyota HiLux",
        "make_mismatch",
    ]
    indexes = [output.index(value) for value in values]
    assert indexes == sorted(indexes)


@pytest.mark.parametrize("search_term", ["v1", VIN.lower(), HILUX])
def test_find_listings_any_identifier_in_any_case_matches(published, search_term):
    matches = find_listings(published.lake, search_term, None)
    assert [match.row["stock_no"] for match in matches] == ["V1"]


def test_explain_omitted_listing_reports_first_file_without_it(published, get_explanation):
    outcome = get_line(get_explanation(published, "A"), "Outcome")
    assert "D1_20260102.csv" in outcome
    assert "2026-01-02 00:00 AEDT" in outcome
    assert "D1_20260103.csv" in get_line(get_explanation(published, "B"), "Outcome")


def test_explain_sold_listing_reports_sold(published, get_explanation):
    assert get_line(get_explanation(published, "C"), "Outcome").startswith("Sold")


@pytest.mark.parametrize(("search_term", "dealer_id"), [("Z", None), ("C", "D9")])
def test_explain_no_match_prints_one_line_with_refused_files(
    published, get_explanation, search_term, dealer_id
):
    (line,) = get_explanation(published, search_term, dealer_id).splitlines()
    assert "dms/refused.csv" in line


def test_explain_malformed_row_is_found_through_raw_text(published, get_explanation):
    (match,) = find_listings(published.lake, "u123", None)
    assert (match.row["stock_no"], match.row["raw_text"]) == (None, "D3,U123,one,too many")
    output = get_explanation(published, "u123")
    assert "malformed.csv, row 4" in get_line(output, "File")
    assert RejectionReason.ROW_MALFORMED in get_line(output, "Outcome")


def test_find_listings_partial_word_of_raw_text_does_not_match(published):
    assert find_listings(published.lake, "U12", None) == []


def test_find_listings_word_of_error_detail_does_not_match(published):
    (match,) = find_listings(published.lake, "U123", None)
    assert find_listings(published.lake, match.row["detail"].split()[0], None) == []


def test_explain_rejected_listing_suggests_override_that_resolves_it(pipeline, get_explanation):
    pipeline.run_provider(make_feed_csv(['"A,1"'], "GONE0001"))
    output = get_explanation(pipeline, "A,1")
    assert RejectionReason.LEGACY_KEY_UNMAPPED in get_line(output, "Outcome")
    assert get_line(output, "Fix") == REMEDIATIONS[RejectionReason.LEGACY_KEY_UNMAPPED]
    provider, dealer_id, stock_no, _ = shlex.split(output.strip().splitlines()[-1])[3::2]
    with pipeline.open_state() as state:
        target = OverrideTarget(None, provider, dealer_id, stock_no)
        change_override(create_planner(pipeline.settings, state), target, HILUX, None, remove=False)
    pipeline.run_provider()
    assert pipeline.get_outcomes() == {"A,1": HILUX}
    assert HILUX in get_line(get_explanation(pipeline, "A,1"), "Override")


def test_explain_held_listing_reports_release_command_and_then_hold_expiry(
    pipeline, get_explanation
):
    pipeline.run_provider(make_feed_csv("ABCDEF"))
    pipeline.run_provider(make_feed_csv("A"))
    assert "stock-pipeline release" in get_line(get_explanation(pipeline, "B"), "Held")
    with time_machine.travel(timedelta(days=4)):
        pipeline.run_provider()
    outcome = get_line(get_explanation(pipeline, "B"), "Outcome")
    assert "hold" in outcome
    assert "stock.csv" in outcome


def test_explain_expired_feed_reports_expiry_even_after_feed_resumes(pipeline, get_explanation):
    pipeline.run_provider(make_feed_csv("A"))
    with time_machine.travel(timedelta(days=31)):
        pipeline.run_provider()
        expiry_outcome = get_line(get_explanation(pipeline, "A"), "Outcome")
        # With a later file in the feed, only `is_expired` distinguishes expiry from omission.
        pipeline.run_provider(make_feed_csv("B"))
    (match,) = find_listings(pipeline.lake, "A", None)
    files = match.listings.read_part("files").sort("file_id")
    assert files.select("feed", "is_expired").rows() == [("stock", True), ("stock", False)]
    assert "expired" in expiry_outcome
    assert get_line(get_explanation(pipeline, "A"), "Outcome") == expiry_outcome


def test_explain_without_published_data_raises_usage_error(pipeline, get_explanation):
    with pytest.raises(UsageError, match="stock-pipeline run"):
        get_explanation(pipeline, "A")
