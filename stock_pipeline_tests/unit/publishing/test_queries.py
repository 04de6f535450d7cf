from datetime import datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from stock_pipeline.publishing.queries import build_time_literal, flag_rows, is_among

ROWS = pl.DataFrame({"number": [1, 2, 3, None], "text": ["a", "a", None, "a"]})


def test_build_time_literal_local_time_keeps_instant_and_microseconds():
    time = datetime(2027, 2, 1, 1, 2, 3, 456_789, tzinfo=ZoneInfo("Australia/Sydney"))
    assert pl.select(build_time_literal(time)).item() == time


def test_flag_rows_null_precondition_or_condition_is_false():
    flags = flag_rows(ROWS, pl.col("number") > 1, lambda: pl.col("text") == "a")
    assert flags.to_list() == [False, True, False, False]


@pytest.mark.parametrize(("members", "count"), [([], 0), ([2, 3], 2)])
def test_is_among_null_value_is_false(members, count):
    assert ROWS.filter(~is_among(pl.col("number"), members)).height == ROWS.height - count
