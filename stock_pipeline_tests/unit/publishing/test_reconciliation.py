from types import SimpleNamespace

import polars as pl
import pytest

from stock_pipeline.publishing.reconciliation import ReconciliationError, reconcile_row_counts
from stock_pipeline.schemas.datasets import RowCounts
from stock_pipeline.schemas.declarations import TEXT
from stock_pipeline.schemas.intermediate_tables import STOCK_LISTINGS

INPUTS = SimpleNamespace(
    files=pl.DataFrame({"status": ["taken", "superseded"], "rows": [10, 100], "kind": "snapshot"}),
    listings=pl.DataFrame({"sold": [True] + [False] * 9}).with_columns(action=pl.lit(None, TEXT)),
    merged_sources=STOCK_LISTINGS.create_empty_frame(),
)


def reconcile_counts(published_count, rejected_count, held_count=0, carried_count=0):
    """Reconcile these output counts with INPUTS, whose active file has 10 rows, 1 of them sold."""
    stock = pl.DataFrame({"held_since": [None] * published_count + [0] * carried_count})
    rejected = pl.DataFrame({"source_row": range(rejected_count)})
    return reconcile_row_counts(INPUTS, INPUTS.merged_sources, stock, rejected, held_count)


def test_reconcile_row_counts_matching_counts_cover_only_active_files():
    assert reconcile_counts(6, 3) == RowCounts(
        input_count=10, published_count=6, rejected_count=3, sold_count=1
    )


def test_reconcile_row_counts_held_rows_are_input_and_carried_listings_are_not():
    counts = reconcile_counts(4, 3, held_count=2, carried_count=7)
    assert (counts.published_count, counts.held_count, counts.carried_count) == (4, 2, 7)


@pytest.mark.parametrize("published_count", [5, 7], ids=["lost", "duplicated"])
def test_reconcile_row_counts_lost_or_duplicated_row_raises(published_count):
    with pytest.raises(ReconciliationError, match=f"published_count={published_count}"):
        reconcile_counts(published_count, 3)
