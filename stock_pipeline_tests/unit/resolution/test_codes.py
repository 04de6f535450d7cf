import polars as pl
import pytest

from stock_pipeline.resolution.codes import clean_key, clean_key_text, is_valid_vin, normalize_code


def evaluate_expression(build_expression, value, *arguments):
    return pl.select(build_expression(pl.lit(value, pl.String), *arguments)).item()


@pytest.mark.parametrize(("code", "expected"), [(" 0abc22 ", "0ABC22"), (" ", None), (None, None)])
def test_normalize_code_any_text_returns_trimmed_upper_case_or_null(code, expected):
    assert evaluate_expression(normalize_code, code) == expected


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("(ABC123)", "ABC123"),
        (" [( ABC123 )] ", "ABC123"),
        ("(TOYO21BB)|sunroof|tow bar", "TOYO21BB"),
    ],
)
def test_clean_key_with_padding_brackets_or_suffix_strips_them(key, expected):
    assert evaluate_expression(clean_key, key) == clean_key_text(key) == expected


@pytest.mark.parametrize("key", ["AUVTOYO2025AEAC", "aB+c/9xYz==", "AB(C)D"])
def test_clean_key_already_clean_preserves_case_and_inner_brackets(key):
    assert evaluate_expression(clean_key, key) == clean_key_text(key) == key


@pytest.mark.parametrize("key", ["", None, " ", "()", "[ ]", "|sunroof"])
def test_clean_key_empty_after_stripping_returns_null(key):
    assert evaluate_expression(clean_key, key) is None
    assert clean_key_text(key or "") == ""


@pytest.mark.parametrize(
    "vin",
    ["JTDKB20U693456789", pytest.param("JTDKB20U600001234", id="run_of_four_wrong_check_digit")],
)
def test_is_valid_vin_well_formed_returns_true(vin):
    assert evaluate_expression(is_valid_vin, vin, ["6zz"]) is True


@pytest.mark.parametrize(
    "vin",
    [
        pytest.param("JTDKB20U000001234", id="run_of_five"),
        pytest.param("JTDKB20U69345678", id="too_short"),
        pytest.param("JTDKB20U6934567890", id="too_long"),
        pytest.param("JTDKB20U69345678I", id="letter_i"),
        pytest.param("JTDKB20U69345678O", id="letter_o"),
        pytest.param("JTDKB20U69345678Q", id="letter_q"),
        pytest.param("JTDKB20U69345678\n", id="newline_as_last_character"),
        pytest.param("JTDKB20U693456789\n", id="trailing_newline"),
        pytest.param("6ZZKB20U693456789", id="placeholder_prefix"),
        None,
    ],
)
def test_is_valid_vin_malformed_or_placeholder_returns_false(vin):
    assert evaluate_expression(is_valid_vin, vin, ["6zz"]) is False
