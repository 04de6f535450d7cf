import csv

import pytest

from stock_pipeline.cli.commands.compare import print_comparison
from stock_pipeline.cli.output import ExitCode
from stock_pipeline.errors import UsageError
from stock_pipeline_tests.support.harness import COROLLA, HILUX, REFERENCE_CSV, PipelineHarness
from stock_pipeline_tests.support.scripted_autograb import ScriptedAutograb

NVIC_MAP = "redbook_vehicle_key_nvic_mappings"
FEED = f"""dealer_id,id,redbook,nvic
D,same,{COROLLA},
D,duplicated,TOYO21BB,
D,bracketed,({COROLLA}),
D,ambiguous,,0TWO00
D,unmapped,GONE0001,
D,keyless,,
D,different,{HILUX},
"""
EXPORT = f"""DEALER_ID,STOCK_NO,REDBOOK_VEHICLE_KEY
D,same,{COROLLA.lower()}
D,duplicated,{HILUX}
D,duplicated,{HILUX}
D,bracketed,
D,ambiguous,{COROLLA}
D,ambiguous,{HILUX}
D,unmapped,{HILUX}
D,delisted,{HILUX}
"""
CONFLICTING_EXPORT = f"{EXPORT}D,different,{COROLLA}\n"


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    with ScriptedAutograb() as autograb:
        pipeline = PipelineHarness(tmp_path_factory.mktemp("home"), autograb)
        conflicting_rows = f"0TWO00,{COROLLA}\n0TWO00,{HILUX}\n"
        pipeline.write_reference(NVIC_MAP, REFERENCE_CSV[NVIC_MAP] + conflicting_rows)
        pipeline.run_provider(FEED)
    return pipeline


def compare_export(pipeline, content, output_path=None):
    return print_comparison(pipeline.settings, pipeline.write_file("old.csv", content), output_path)


def test_compare_without_different_keys_exits_with_0(published):
    assert compare_export(published, EXPORT) == ExitCode.SUCCESS


def test_compare_different_keys_exits_with_3(published):
    assert compare_export(published, CONFLICTING_EXPORT) == ExitCode.ACTION_REQUIRED


def test_compare_output_path_receives_each_difference_with_its_cause(published, tmp_path):
    output_path = tmp_path / "differences.csv"
    compare_export(published, CONFLICTING_EXPORT, output_path)
    rows = csv.DictReader(output_path.read_text().splitlines())
    # The causes are values of the released CSV output.
    assert {row["stock_no"]: row["cause"] for row in rows} == {
        "different": "DIFFERENT KEYS",
        "bracketed": "gained, by design: brackets or options are stripped from the key",
        "ambiguous": "lost, by design: a map or cipher gives two keys",
        "delisted": "lost: not in today's files, or sold",
        "unmapped": "lost: rejected as legacy_key_unmapped",
        "duplicated": "same key, by design once: a repeated row doubled it",
    }


def test_compare_output_path_in_missing_directory_raises_usage_error(published, tmp_path):
    with pytest.raises(UsageError, match="--out"):
        compare_export(published, EXPORT, tmp_path / "missing/differences.csv")


def test_compare_export_without_required_columns_raises_usage_error(published):
    with pytest.raises(UsageError, match=r"old\.csv.*dealer_id"):
        compare_export(published, "stock_no,vehicle_key\n1,2\n")


def test_compare_dealer_id_in_other_case_matches_listing(published):
    export = f"dealer_id,stock_no,vehicle_key\nd,different,{COROLLA}\n"
    assert compare_export(published, export) == ExitCode.ACTION_REQUIRED
