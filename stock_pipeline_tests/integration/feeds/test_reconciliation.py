"""Every input row is published, rejected or sold."""

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

VEHICLE_KEY = "AUVTOYO2020AAAA"
CATALOGUE_CSV = f"vehicle_key,make,model,year\n{VEHICLE_KEY},Toyota,Corolla,2020\n"
MALFORMED_KEY_CELL = "extra,cell"

feed_rows = st.lists(
    st.tuples(
        st.sampled_from(["A", "B", "C", "D", ""]),
        st.sampled_from([VEHICLE_KEY, "NONE0001", "", MALFORMED_KEY_CELL]),
        st.sampled_from(["sold", "available"]),
    ),
    min_size=4,
    max_size=12,
)


# Examples share one pipeline, so each uses its own provider.
@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(feed_rows, st.uuids().map(str))
def test_run_every_unsold_row_is_published_or_rejected_once(pipeline, rows, provider):
    pipeline.write_reference("redbook_vehicles", CATALOGUE_CSV)
    # Pad with valid rows, because a file in which most rows are malformed is refused.
    rows = rows + [("Z", VEHICLE_KEY, "available")] * len(rows)
    content = "\n".join(["id,redbook,status", *map(",".join, rows), ""])
    pipeline.run_provider(content, provider=provider)
    output_rows = pipeline.run_query(
        "select source_row from (from stock_int union all by name from stock_rejected) "
        f"where provider = '{provider}' order by source_row"
    )
    assert output_rows == [
        (row_number,)
        for row_number, (_, key, status) in enumerate(rows, start=2)
        if status != "sold" or key == MALFORMED_KEY_CELL
    ]
