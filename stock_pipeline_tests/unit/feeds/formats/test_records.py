import json

import pytest

from stock_pipeline_tests.support.feed_builders import parse_feed, read_warnings

WIDE_RECORD = {
    "stock_no": "S1",
    "vin": "V",
    "price": 1,
    "make": "Kia",
    "model": "Rio",
    "year": 2021,
}
NARROW_RECORD = {"stock_no": "S2", "price": 2}


def test_flatten_records_narrow_second_list_is_read():
    content = json.dumps({"new": [WIDE_RECORD], "used": [NARROW_RECORD]})
    assert parse_feed(content, "stock_no") == [("S1",), ("S2",)]


def test_flatten_records_list_without_vehicle_field_is_named_in_warning():
    content = json.dumps({"meta": {"id": 1}, "cars": [WIDE_RECORD], "notes": [{"stock_no": "S9"}]})
    (warning,) = read_warnings(content)
    assert parse_feed(content, "stock_no") == [("S1",)]
    assert "'notes'" in warning


@pytest.mark.parametrize("dealer_count", [1, 2])
@pytest.mark.parametrize(
    "template",
    [
        '<Dealer id="D{0}"><Vehicle>{1}</Vehicle></Dealer>',
        "<Dealer><DealerID>D{0}</DealerID><Car>{1}</Car></Dealer>",
        '<Dealer id="D{0}"><Vehicles><Vehicle>{1}</Vehicle></Vehicles></Dealer>',
    ],
)
def test_flatten_records_xml_parent_with_one_vehicle_is_parent(template, dealer_count):
    fields = "<StockNo>S1</StockNo><Price>1</Price><Make>Kia</Make><Model>Rio</Model><VIN>V</VIN>"
    dealers = "".join(template.format(index, fields) for index in range(dealer_count))
    assert parse_feed(f"<Dealers>{dealers}</Dealers>", "dealer_id", "stock_no", "price") == [
        (f"D{index}", "S1", 1) for index in range(dealer_count)
    ]


def test_flatten_records_json_parent_with_one_vehicle_is_parent():
    dealers = [
        {"dealer_id": "D1", "id": 8, "vehicles": [WIDE_RECORD]},
        {"dealer_id": "D2", "id": 9, "vehicles": [NARROW_RECORD]},
    ]
    assert parse_feed(json.dumps(dealers), "dealer_id", "stock_no") == [("D1", "S1"), ("D2", "S2")]


def test_flatten_records_list_inside_vehicle_is_not_read():
    content = json.dumps([WIDE_RECORD | {"similar_vehicles": [NARROW_RECORD]}])
    assert parse_feed(content, "stock_no") == [("S1",)]


def test_flatten_records_parent_with_unknown_name_is_not_vehicle():
    groups = [{"id": 8, "vehicle": WIDE_RECORD}, {"id": 9, "vehicle": NARROW_RECORD}]
    assert parse_feed(json.dumps(groups), "stock_no") == [("S1",), ("S2",)]


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        ({"unit": [{"stock_no": "A"}]}, "A"),
        ({"unit": {"stock_no": "A"}, "address": {"street": "High St"}}, "A"),
        ({"unit": [{"vin": "JTDBR32E720123456"}], "tags": ["used"]}, "JTDBR32E720123456"),
        ({"trade_ins": [{"vin": "JTDBR32E720123456"}]}, "1"),
        ({"history": [{"stock_no": "A"}], "pricing": {"price": 5000}}, "1"),
        ({"options": [{"id": "2"}]}, "1"),
    ],
)
def test_flatten_records_specific_identifier_of_child_outranks_bare_id(members, expected):
    content = json.dumps({"groups": [{"id": "1", **members}]})
    assert parse_feed(content, "stock_no") == [(expected,)]


PHOTOS = [{"stock_no": f"P{index}", "url": f"https://a.example/{index}.jpg"} for index in (1, 2)]


@pytest.mark.parametrize(
    "members",
    [
        {"photos": PHOTOS},
        {"photos": PHOTOS, "price": 5000},
        {"images": {"image": PHOTOS}},
        {"photos": PHOTOS, "options": [{"id": "1"}, {"id": "2"}]},
        {"media": PHOTOS[0]},
        {"attachments": [{"stock_no": "P1"}, {"stock_no": "P2"}]},
    ],
)
@pytest.mark.parametrize(("key", "identifiers"), [("id", "A"), ("id", "AB"), ("stock_no", "AB")])
def test_flatten_records_photos_with_identifiers_are_not_listings(key, identifiers, members):
    records = [{key: identifier, **members} for identifier in identifiers]
    assert parse_feed(json.dumps(records), "stock_no") == [(value,) for value in identifiers]


def test_flatten_records_root_object_with_id_is_envelope_of_photo_list():
    assert parse_feed(json.dumps({"id": 7, "photos": PHOTOS}), "stock_no") == [("P1",), ("P2",)]


def test_flatten_records_root_object_with_price_is_listing():
    content = json.dumps({"id": 7, "price": 5000, "photos": PHOTOS})
    assert parse_feed(content, "stock_no") == [("7",)]
