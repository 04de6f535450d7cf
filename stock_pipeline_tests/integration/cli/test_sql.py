import json

import pytest

from stock_pipeline.cli.commands.sql import print_query_result
from stock_pipeline.errors import UsageError
from stock_pipeline_tests.support.harness import COROLLA


@pytest.fixture
def run_sql(pipeline, capsys):
    def get_output(query, output_format):
        capsys.readouterr()
        print_query_result(pipeline.settings, query, output_format)
        return capsys.readouterr().out

    return get_output


def test_sql_csv_format_has_header_empty_nulls_and_escaped_formulas(run_sql):
    assert run_sql("select '=1+1' as a, null as b, -5 as c", "csv") == "a,b,c\n'=1+1,,-5\n"


def test_sql_json_format_preserves_text_numbers_and_utc_timestamps(pipeline, run_sql):
    pipeline.run_provider(f"stock_no,redbook,price\n007,{COROLLA},9990.50\n")
    (row,) = json.loads(run_sql("select stock_no, price, published_at from stock_int", "json"))
    assert (row["stock_no"], row["price"]) == ("007", 9990.5)
    assert row["published_at"].endswith("+00:00")


def test_sql_json_format_division_by_zero_is_null(run_sql):
    output = run_sql("select 1 / 0 as a, 0 / 0 as b, 1 / 2 as c", "json")
    assert json.loads(output) == [{"a": None, "b": None, "c": 0.5}]


def test_sql_table_format_prints_control_codes_and_markup_literally(run_sql):
    assert "\\x1b[2J[red]x" in run_sql("select chr(27) || '[2J[red]x' as a", "table")


@pytest.mark.parametrize(
    "query", ["delete from stock_int", "select 1; select 2", "copy (select 1) to 'out.csv'"]
)
def test_sql_other_than_one_select_raises_usage_error(run_sql, tmp_path, monkeypatch, query):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match="SELECT"):
        run_sql(query, "table")


def test_sql_reading_existing_file_raises_usage_error(pipeline, run_sql):
    with pytest.raises(UsageError, match="disabled by configuration"):  # DuckDB's message
        run_sql(f"from read_text('{pipeline.path}/stock.toml')", "table")


def test_sql_unknown_table_raises_usage_error_with_table_names(run_sql):
    with pytest.raises(UsageError, match="stock_int, stock_rejected"):
        run_sql("from stock", "table")
