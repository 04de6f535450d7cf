import re

import pytest

from stock_pipeline.storage.file_names import to_file_name

UNSAFE_NAMES = ["", ".", "..", "../up", "a/b", "a b", "A", "-a", "*", "é漢", "a\n", "x" * 300]


@pytest.mark.parametrize("name", ["dms", "0", "dealer-desk_2", "x" * 64])
def test_to_file_name_safe_name_is_unchanged(name):
    assert to_file_name(name) == name


@pytest.mark.parametrize("name", UNSAFE_NAMES)
def test_to_file_name_unsafe_name_is_short_slug_with_hash(name):
    assert re.fullmatch(r"[\w-]{0,64}\.[0-9a-f]{12}", to_file_name(name), re.ASCII)


def test_to_file_name_similar_names_are_unique_ignoring_case():
    names = [*UNSAFE_NAMES, "a", "a_b", "x" * 301, to_file_name("a/b")]
    assert len({to_file_name(name).casefold() for name in names}) == len(names)
