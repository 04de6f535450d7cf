import json

import pytest

from stock_pipeline.cli.commands.inspect import print_inspection
from stock_pipeline.cli.output import ExitCode
from stock_pipeline.errors import UsageError
from stock_pipeline.settings.loader import load_settings
from stock_pipeline_tests.support.harness import COROLLA
from stock_pipeline_tests.support.scripted_autograb import make_vin

FEED = f"Stock #;RB;VIN;Price;Colour\nA;{COROLLA};;ring us;Red\nB;;{make_vin(1)};5;\nC;1\n"


def test_inspect_table_format_prints_inspection_and_writes_nothing(tmp_path, capsys):
    path = tmp_path / "D1_20260104.csv"
    path.write_text(FEED)
    assert print_inspection(load_settings(tmp_path), path, None, "table") == ExitCode.SUCCESS
    output = capsys.readouterr().out
    values = [
        path.name,
        "semicolon",
        "snapshot",
        "extra: RB",
        "VIN lookup 1",
        "ring us",
        "row_malformed",
    ]
    assert [value for value in values if value not in output] == []
    assert list(tmp_path.iterdir()) == [path]


def test_inspect_provider_option_applies_its_column_settings(pipeline, capsys):
    pipeline.update_settings("providers.dms.columns", supplied_key="RB")
    print_inspection(pipeline.settings, pipeline.write_file("D1.csv", FEED), "dms", "json")
    (file,) = json.loads(capsys.readouterr().out)["files"]
    assert file["columns"]["RB"] == "supplied_key"
    assert [row["branch"] for row in file["listings"]] == ["own key", "VIN lookup", None]


def test_inspect_json_format_oversized_file_prints_refusal_as_json(pipeline, capsys):
    pipeline.update_settings("feeds", max_file_bytes=10)
    path = pipeline.write_file("D1.csv", FEED)
    assert print_inspection(pipeline.settings, path, None, "json") == ExitCode.ACTION_REQUIRED
    (file,) = json.loads(capsys.readouterr().out)["files"]
    assert (file["status"], file["listings"]) == ("refused", [])
    assert "feeds.max_file_bytes=10" in file["detail"]


def test_inspect_missing_file_raises_usage_error_with_path(tmp_path):
    with pytest.raises(UsageError, match=r"missing\.csv"):
        print_inspection(load_settings(tmp_path), tmp_path / "missing.csv", None, "table")


def test_inspect_ascii_stdout_escapes_other_characters(pipeline):
    path = pipeline.write_file("D1.csv", "stock_no,make\nCafé,Citroën\n")
    table, document = (
        pipeline.run_command("inspect", str(path), "--format", name, PYTHONIOENCODING="ascii")
        for name in ("table", "json")
    )
    assert (table.returncode, document.returncode) == (0, 0)
    assert json.loads(document.stdout)["files"][0]["listings"][0]["make"] == "Citroën"
