"""Cut a delivery at every byte, and compare what is published with the complete file."""

import random

import pytest

from stock_pipeline.errors import InvalidFileError
from stock_pipeline.feeds.formats.archives import unpack_file
from stock_pipeline.feeds.formats.detection import read_raw_tables
from stock_pipeline.feeds.headers import HeaderMapper
from stock_pipeline.settings.feeds import ProviderSettings
from stock_pipeline_tests.support.exports import export_table
from stock_pipeline_tests.unit.publishing.driver import PublishingDriver, make_vin
from stock_pipeline_tests.unit.resolution.builders import COROLLA

FIELDS = ["stock_no", "vin", "supplied_key", "price", "description"]
HEADERS = {"supplied_key": "redbook"}
MAX_BYTES = 2**20


def make_deliveries(rng):
    """Return the rows of two days. Day 2 has a changed price and a new listing."""
    rows = [
        {
            "stock_no": f"S1{number}",
            "vin": make_vin(number),
            "supplied_key": COROLLA,
            "price": rng.randrange(20_000, 30_000),
            "description": rng.choice(['18" rims', "café, A1", "tidy car"]),
        }
        for number in range(4)
    ]
    new_index, repriced_index = rng.sample(range(4), 2)
    previous_rows = [dict(row) for row in rows]
    previous_rows[repriced_index]["price"] += 1_111
    del previous_rows[new_index]
    return previous_rows, rows


def export_rows(rows, fields, extension, dealer_id):
    header = ["dealer_id", *(HEADERS.get(name, name) for name in fields)]
    cells = [[dealer_id, *(str(row[name]) for name in fields)] for row in rows]
    return export_table(header, cells, extension)


def is_readable(content):
    try:
        return [
            read_raw_tables(member.content, HeaderMapper(ProviderSettings()))
            for member in unpack_file("stock", content, MAX_BYTES)
            if not member.error
        ]
    except InvalidFileError:
        return False


@pytest.mark.parametrize(
    ("extension", "last_field"),
    [
        *(("csv", name) for name in FIELDS),
        *((name, "price") for name in ("tsv", "jsonl", "json", "xml", "xlsx", "csv.gz", "csv.zip")),
    ],
)
def test_publish_delivery_cut_at_any_byte_has_only_rows_of_complete_files(extension, last_field):
    previous_rows, rows = make_deliveries(random.Random(extension + last_field))
    fields = sorted(FIELDS, key=last_field.__eq__)
    content = export_rows(rows, fields, extension, "D00000")
    # Each readable prefix becomes the file of one dealer, so that two commits cover them all.
    sizes = {f"D{size:05}": size for size in range(len(content)) if is_readable(content[:size])}
    sizes["D99999"] = None
    driver = PublishingDriver()
    for day_rows, is_cut in ((previous_rows, False), (rows, True)):
        files = {
            name: export_rows(day_rows, fields, extension, name)[: size if is_cut else None]
            for name, size in sizes.items()
        }
        driver.feeds.apply_batch(files)
        driver.publish_changes()

    def to_values(rows):
        return {tuple(row[name] for name in FIELDS) for row in rows}

    stock = driver.state.stock
    assert to_values(stock.filter(dealer_id="D99999").to_dicts()) == to_values(rows)
    for row in stock.to_dicts():
        expected = to_values(previous_rows if row["held_since"] else rows)
        assert to_values([row]) <= expected, content[: sizes[row["dealer_id"]]]
