"""`explain` and `report` for held listings, retained keys and contradicted keys."""

import pytest
from python_calamine import CalamineWorkbook

from stock_pipeline.autograb.response_cache import ResponseCache
from stock_pipeline.cli.commands.report import write_report
from stock_pipeline.diagnostics.listing_explainer import ListingExplainer
from stock_pipeline.diagnostics.remediation import REMEDIATIONS
from stock_pipeline.diagnostics.search import find_listings
from stock_pipeline.reporting.reader import read_report_data
from stock_pipeline.schemas.enums import RejectionReason
from stock_pipeline_tests.support.harness import COROLLA, HILUX, RANGER, PipelineHarness
from stock_pipeline_tests.support.scripted_autograb import ScriptedAutograb
from stock_pipeline_tests.support.step_runner import StepRunner


def make_feed(prefix, row_count, key=COROLLA, price=20_000, vehicle="Toyota,Corolla"):
    rows = "".join(f"{prefix}{index},{key},{price},{vehicle},2020\n" for index in range(row_count))
    return f"id,redbook,price,make,model,year\n{rows}"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Return a read-only home in which each dealer is named after its second file's fault."""
    deliveries = {
        "omitted": (make_feed("O", 6), make_feed("O", 1)),
        "repriced": (make_feed("P", 6), make_feed("P", 6, price=2_000)),
        "keyless": (make_feed("K", 1, HILUX), make_feed("K", 1, "")),
        "mismatched": (make_feed("M", 1), make_feed("M", 1, RANGER)),
    }
    with ScriptedAutograb() as autograb:
        pipeline = PipelineHarness(tmp_path_factory.mktemp("home"), autograb)
        with pipeline.open_state() as state:
            runner = StepRunner(pipeline.settings, state)
            runner.refresh_references()
            for index in range(2):
                for dealer, contents in deliveries.items():
                    pipeline.deliver_file(contents[index], f"{dealer}.csv")
                runner.publish_provider()
    return pipeline


def explain_listing(home, search_term):
    (match,) = find_listings(home.lake, search_term, None)
    with home.open_state() as state:
        explainer = ListingExplainer(match, home.settings, home.lake, ResponseCache(state))
        return dict(explainer.explain_listing())


@pytest.mark.parametrize(("stock_no", "dealer_id"), [("O5", "omitted"), ("P5", "repriced")])
def test_explain_held_listing_names_file_and_dealer_to_release(home, stock_no, dealer_id):
    lines = explain_listing(home, stock_no)
    assert COROLLA in lines["Outcome"]
    assert f"{dealer_id}.csv" in lines["Held"]
    assert lines["Held"].endswith(f"release --provider dms --dealer {dealer_id}")


@pytest.mark.parametrize("search_term", ["K0", HILUX])
def test_explain_retained_key_gives_cause_and_fix(home, search_term):
    lines = explain_listing(home, search_term)
    assert HILUX in lines["Outcome"]
    assert RejectionReason.NOTHING_TO_RESOLVE in lines["Retained"]
    assert lines["Fix"] == REMEDIATIONS[RejectionReason.NOTHING_TO_RESOLVE]


def test_explain_contradicted_key_gives_reason_and_override(home):
    lines = explain_listing(home, "M0")
    assert RejectionReason.MAKE_MISMATCH in lines["Outcome"]
    assert lines["Fix"] == REMEDIATIONS[RejectionReason.MAKE_MISMATCH]
    assert "--provider dms --dealer mismatched --stock-no M0" in lines["Or"]


def test_report_data_counts_held_retained_and_contradicted_listings(home):
    data = read_report_data(home.settings, home.lake, None, None)
    assert data.rank_risks().select("dealer_id", "reason", "listing_count").rows() == [
        ("repriced", "price_change", 6),
        ("omitted", "most_omitted", 5),
        ("keyless", "nothing_to_resolve", 1),
    ]
    assert data.rank_fixes().select("reason", "listing_count").rows() == [("make_mismatch", 1)]


@pytest.mark.parametrize(("dealer_id", "expected_count"), [("omitted", 5), ("keyless", 1)])
def test_report_dealer_without_rejections_lists_held_and_retained_listings(
    home, tmp_path, dealer_id, expected_count
):
    for name in ("report.html", "report.xlsx"):
        write_report(home.settings, None, dealer_id, tmp_path / name)
    page = (tmp_path / "report.html").read_text()
    assert [name for name in ("listings", "no-fixes") if f' id="{name}"' in page] == ["listings"]
    workbook = CalamineWorkbook.from_path(tmp_path / "report.xlsx")
    _, *rows = workbook.get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert [row[1] for row in rows] == [dealer_id] * expected_count
