import pytest

from stock_pipeline.storage.snowflake_connection import normalize_identifier, quote_identifier


@pytest.mark.parametrize(
    ("name", "expected"),
    [("stock_int", "STOCK_INT"), ("Stock2", "STOCK2"), ("_a$b", "_A$B"), ("rows", "ROWS")],
)
def test_normalize_identifier_valid_without_quotes_is_upper_case(name, expected):
    assert normalize_identifier(name) == expected


@pytest.mark.parametrize("name", ["2wd", "body type", "stock-int", "$a", "a.b"])
def test_normalize_identifier_requiring_quotes_is_unchanged(name):
    assert normalize_identifier(name) == name


def test_quote_identifier_qualified_name_quotes_each_part():
    assert quote_identifier("analytics", "my schema", "a.b") == '"ANALYTICS"."my schema"."a.b"'


def test_quote_identifier_embedded_quote_is_doubled():
    assert quote_identifier('17" wheels') == '"17"" wheels"'
