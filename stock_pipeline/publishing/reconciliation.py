"""The row count reconciliation that must pass before a commit."""

import polars as pl

from stock_pipeline.errors import PipelineError
from stock_pipeline.feeds.file_kinds import is_supplement_row
from stock_pipeline.feeds.files import FileKind, FileStatus
from stock_pipeline.publishing.queries import find_indexes
from stock_pipeline.publishing.state import CommitInputs
from stock_pipeline.schemas.datasets import RowCounts
from stock_pipeline.schemas.enums import RowAction
from stock_pipeline.schemas.intermediate_tables import ROW_KEY


class ReconciliationError(PipelineError):
    """The input rows do not match the output rows, so nothing is published."""


def reconcile_row_counts(
    inputs: CommitInputs,
    supplement_matches: pl.DataFrame,
    stock: pl.DataFrame,
    rejected: pl.DataFrame,
    held_row_count: int,
) -> RowCounts:
    """Return the counts, or raise ReconciliationError if a row was lost or duplicated.

    The input count comes from `inputs.files`, which recorded it at parse time, independently of the
    frames that it is compared with. `held_row_count` is the input rows that a hold keeps out.
    """
    files, listings, sources = inputs.files, inputs.listings, inputs.merged_sources
    is_active = files["status"] == FileStatus.TAKEN
    carried_count = stock["held_since"].count()
    deleted_count = int((listings["action"] == RowAction.DELETE).sum())
    delta_row_count = int(files["rows"].filter(is_active & (files["kind"] == FileKind.DELTA)).sum())
    merged_count = supplement_matches[list(ROW_KEY)].n_unique()
    counts = RowCounts(
        input_count=int(files["rows"].filter(is_active).sum()),
        published_count=stock.height - carried_count,
        rejected_count=rejected.height,
        sold_count=int(listings["sold"].sum()) - deleted_count,
        held_count=held_row_count,
        carried_count=carried_count,
        deleted_count=deleted_count,
        superseded_count=delta_row_count
        - listings["action"].count()
        + sources["action"].null_count(),
        merged_count=merged_count,
        unmatched_count=len(find_indexes(sources, is_supplement_row())) - merged_count,
    )
    outputs = counts.model_dump(exclude={"input_count", "carried_count"})
    if counts.input_count != sum(outputs.values()):
        raise ReconciliationError(
            f"The row counts do not reconcile ({counts}), so nothing was published. "
            "Materialise stock_listings and its downstream assets."
        )
    return counts
