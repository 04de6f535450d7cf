import pytest

from stock_pipeline.feeds.formats import json_format
from stock_pipeline.feeds.formats.errors import FileLimitError
from stock_pipeline.feeds.formats.flat_json_lines import read_flat_lines
from stock_pipeline.feeds.headers import HeaderMapper
from stock_pipeline.settings.feeds import ProviderSettings

SAMPLE_LINES = [
    '{"stock_no": "007", "kms": 1, "price": 2.5, "new": true, "date": "2027-01-01", "note": null}',
    '{"price": 3, "stock_no": "Škoda \\"1\\"\\n"}',
]
FLAT_LINES = [
    '{"kms": 9007199254740993, "price": 16.093, "new": false}',
    '{"price": 2.49905e4, "note": "\\ud83d\\ude00", "date": ""}',
    "{}",
]
OTHER_LINES = [
    '{"colour": "red"}',
    '{"note": ["a"]}',
    '{"stock_no": 12}',
    '{"kms": 1.5}',
    '{"kms": -0}',
    '{"kms": 12345678901234567890}',
    '{"price": 9007199254740993}',
    '{"price": NaN}',
    '{"note": "a", "note": "b"}',
    '{"note": "\\ud83d"}',
    '{"note": "\\ude00"}',
    '{"note": "a\tb"}',
    '{"note": "a"} {"note": "b"}',
    '{"note": "a"} {"note":\n"b"}',
    'null {"note": "a"}',
    '{"note": }',
    "",
]


def build_text(line):
    return "\n".join([*SAMPLE_LINES * 4, line, *SAMPLE_LINES, ""])


def read_table(text, monkeypatch, chunk_length):
    """Read `text`, which is decoded record by record unless it has more than two chunks."""
    monkeypatch.setattr(json_format, "_CHUNK_LENGTH", chunk_length)
    table = json_format.read_json(text, HeaderMapper(ProviderSettings()), {})
    cells = table.cells[: text.count("\n")]  # omits the blank row after the last newline
    return table.header, cells.to_pydict(), table.malformed, table.properties


@pytest.mark.parametrize("line", FLAT_LINES + OTHER_LINES)
def test_read_json_lines_in_columns_equal_lines_decoded_individually(line, monkeypatch):
    text = build_text(line)
    cells = read_flat_lines(text, text.count("\n"), "\n".join(SAMPLE_LINES))
    assert (cells is not None) == (line in FLAT_LINES)
    assert read_table(text, monkeypatch, 150) == read_table(text, monkeypatch, len(text))


def test_read_json_lines_deep_nesting_after_sample_raises_limit_error(monkeypatch):
    with pytest.raises(FileLimitError):
        read_table(build_text(f'{{"note": {"[" * 100}{"]" * 100}}}'), monkeypatch, 150)
