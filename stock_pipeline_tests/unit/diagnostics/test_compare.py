import pytest

from stock_pipeline.diagnostics.compare import read_export
from stock_pipeline.errors import InvalidFileError
from stock_pipeline.reference.parsers import TableFile


def test_read_export_two_key_columns_returns_normalized_vehicle_key():
    content = b"DEALER_ID,STOCK_NO,REDBOOK_VEHICLE_KEY,VEHICLE_KEY\nD1,007,supplied,resolved\n"
    assert read_export(TableFile("old.csv", content)).to_dicts() == [
        {"dealer_id": "D1", "stock_no": "007", "old_key": "RESOLVED"}
    ]


@pytest.mark.parametrize("content", [b"a,b\n1,2\n", b"stock_no,vehicle_key\n1,2\n"])
def test_read_export_missing_columns_raises_with_required_columns(content):
    with pytest.raises(InvalidFileError, match=r"dealer_id.*stock_no.*vehicle_key"):
        read_export(TableFile("old.csv", content))
