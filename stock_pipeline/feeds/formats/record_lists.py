"""The search for the lists of listings at any depth of a JSON or XML document."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

from stock_pipeline.feeds.column_samples import is_vin
from stock_pipeline.feeds.formats.record_inheritance import (
    INHERITED_FIELDS,
    extract_inherited_values,
)
from stock_pipeline.feeds.formats.record_keys import Record, collect_key_paths, strip_namespace
from stock_pipeline.feeds.formats.table_selection import (
    has_vehicle_field,
)
from stock_pipeline.feeds.header_words import is_other_vehicle_header
from stock_pipeline.feeds.headers import DEALER_FIELDS, HeaderMapper

_SAMPLE_SIZE = 200
_CONFIDENT_SCORE = 5  # no list of dealers has this many known fields
# A dealer may have these flags too, so they do not indicate a listing.
_PARENT_FLAG = re.compile(r"(?i)(?:is_?)?(?:(?:in)?active|available|in_?stock|for_?sale)")
_DEALER_NAME = re.compile(r"(?i)(?:dealer(?:ship)?|yard|store|branch|location|seller|site)(?:e?s)?")
_MEDIA_KEY = re.compile(r"(?i)media|gallery|attachments?|videos?")
_VEHICLE_LIST_NAME = re.compile(r"(?i).*(?:vehicles|cars|listings|stock_?items)|inventory")


class Batch(NamedTuple):
    """The items under one key of one parent record, and the values inherited from its ancestors."""

    inherited_values: dict[str, str]
    items: Sequence[Any]


class RecordList(NamedTuple):
    """All batches under the key `name` at one nesting level, and the header score of their keys."""

    name: str
    batches: list[Batch]
    score: int
    key_paths: list[str]

    @property
    def item_count(self) -> int:
        return sum(len(batch.items) for batch in self.batches)


def find_record_lists(
    name: str, batches: list[Batch], header_mapper: HeaderMapper, *, is_envelope: bool = False
) -> list[RecordList]:
    """Return the lists, at the level of `batches` or below, whose records have the best score.

    `is_envelope` is true for a document's root object, whose `id` need not be that of a listing.
    """
    records = [item for batch in batches for item in batch.items if type(item) is dict]
    sample_step = len(records) // _SAMPLE_SIZE + 1
    sample = records[::sample_step]
    key_paths = collect_key_paths(sample)
    if not header_mapper.score_header(key_paths) and _has_vin_values(sample):
        key_paths.append("vin")
    score = header_mapper.score_header(key_paths)
    current_lists = [RecordList(name, batches, score, key_paths)] if score else []
    is_parent = _is_parent(name, sample, header_mapper)
    if score >= _CONFIDENT_SCORE and len(records) > 1 and not is_parent:
        return current_lists

    may_be_listings = bool(score) and not is_parent
    lists_by_key = {
        key: find_record_lists(key, child_batches, header_mapper)
        for key, child_batches in _group_child_batches(name, batches, header_mapper).items()
        if not (may_be_listings and is_other_vehicle_header(key))
    }
    if may_be_listings and (not is_envelope or is_stock_list(current_lists[0], header_mapper)):
        lists_by_key = _drop_own_media(lists_by_key, header_mapper)
    nested_lists = list(chain.from_iterable(lists_by_key.values()))
    if len(records) > 1 and not is_parent:
        # A child that occurs at most once per record is a group of its fields, not a list.
        nested_lists = [
            record_list
            for record_list in nested_lists
            if any(len(batch.items) > 1 for batch in record_list.batches)
        ]
    elif "description" in key_paths:
        score -= 1  # the envelope of a single listing may have its own `description`
    if (is_parent or not has_vehicle_field(key_paths, header_mapper)) and any(
        has_vehicle_field(record_list.key_paths, header_mapper) for record_list in nested_lists
    ):
        return nested_lists
    if is_parent and any(is_stock_list(each, header_mapper) for each in nested_lists):
        return nested_lists
    nested_score = max((record_list.score for record_list in nested_lists), default=0)
    return nested_lists if nested_score > score or nested_score == score > 1 else current_lists


def is_stock_list(record_list: RecordList, header_mapper: HeaderMapper) -> bool:
    """Return whether `record_list` has a field that no error object has, unlike `id`."""
    key_paths = [path for path in record_list.key_paths if path.lower() != "id"]
    return has_vehicle_field(key_paths, header_mapper) or header_mapper.score_header(key_paths) > 0


def is_metadata(record_list: RecordList, header_mapper: HeaderMapper) -> bool:
    """Return whether `record_list` is a dealer or a single object with an `id`, not a table."""
    is_object = record_list.item_count == 1 or record_list.name.lower() == "dealer"
    return is_object and not is_stock_list(record_list, header_mapper)


def sample_key_paths(items: Sequence[Any]) -> list[str]:
    """Return the key paths of the likeliest listings in `items`, when no key is known."""
    if len(items) == 1 and type(items[0]) is dict and (children := _list_children(items[0])):
        return sample_key_paths(max((child_items for _, child_items in children), key=len))
    return collect_key_paths(items[:_SAMPLE_SIZE])


def _has_vin_values(records: list[Record]) -> bool:
    """Return whether most of `records` have a VIN, under whatever key."""
    vin_count = sum(
        any(is_vin(value) and not is_other_vehicle_header(key) for key, value in record.items())
        for record in records
    )
    return 2 * vin_count > len(records)


def _is_parent(name: str, records: list[Record], header_mapper: HeaderMapper) -> bool:
    """Return whether `records`, under the key `name`, enclose vehicles and are not vehicles."""
    values = {
        strip_namespace(key): value for record in records for key, value in record.items() if value
    }
    child_keys = [key for key, value in values.items() if type(value) in (dict, list)]
    if not child_keys or has_vehicle_field(list(values), header_mapper):
        return False
    if _DEALER_NAME.fullmatch(name) or any(map(_VEHICLE_LIST_NAME.fullmatch, child_keys)):
        return True
    # Under any other name, a parent has only an id, and a child has a more specific identifier.
    own_keys = [key for key in values if key.lower() != "id"]
    field_keys = [key for key in own_keys if not _PARENT_FLAG.fullmatch(key)]
    own_fields = header_mapper.map_known_columns(field_keys).keys() - DEALER_FIELDS
    has_id = len(own_keys) < len(values) or "dealer_id" in own_fields
    if not (has_id and own_fields <= set(INHERITED_FIELDS)):
        return False
    children = {key: values[key] for key in child_keys}
    return any(_has_listings(key, children, header_mapper) for key in child_keys)


def _has_listings(key: str, children: Record, header_mapper: HeaderMapper) -> bool:
    """Return whether `children[key]` has listings, and its siblings do not describe a listing."""
    child = children[key]
    siblings = {name: value for name, value in children.items() if name != key}
    objects = {name: value for name, value in siblings.items() if type(value) is dict}
    if (
        is_other_vehicle_header(key)
        or _is_media_key(key, header_mapper)
        or header_mapper.map_columns(collect_key_paths([objects])).keys() - DEALER_FIELDS
    ):
        return False
    if type(child) is list:
        return header_mapper.score_header(_list_specific_paths(child[:_SAMPLE_SIZE])) > 0
    # Under a key such as `details`, the stock number belongs to the enclosing record.
    key_paths = collect_key_paths([{key: child}])
    is_field_group = "stock_no" in header_mapper.map_known_columns(key_paths)
    has_stock_no = "stock_no" in header_mapper.map_columns(_list_specific_paths([child]))
    return has_stock_no and not (siblings and is_field_group)


def _drop_own_media(
    lists_by_key: dict[str, list[RecordList]], header_mapper: HeaderMapper
) -> dict[str, list[RecordList]]:
    """Drop the media among a record's children, unless they are beside a list of listings."""
    other_lists = {
        key: lists for key, lists in lists_by_key.items() if not _is_media_key(key, header_mapper)
    }
    siblings = chain.from_iterable(other_lists.values())
    has_listings = any(is_stock_list(sibling, header_mapper) for sibling in siblings)
    return lists_by_key if has_listings else other_lists


def _is_media_key(key: str, header_mapper: HeaderMapper) -> bool:
    """Return whether `key` holds a listing's photos or files, which may have their own ids."""
    return bool(_MEDIA_KEY.fullmatch(key)) or "image_urls" in header_mapper.map_columns([key])


def _list_specific_paths(records: Sequence[Any]) -> list[str]:
    """Return the key paths of `records` except `id`, which any kind of record may have."""
    return [path for path in collect_key_paths(records) if path.lower() != "id"]


def _group_child_batches(
    name: str, batches: list[Batch], header_mapper: HeaderMapper
) -> dict[str, list[Batch]]:
    """Group the nested dicts and lists of every record in `batches` by their key."""
    batches_by_key: dict[str, list[Batch]] = {}
    for batch in batches:
        for record in batch.items:
            if type(record) is dict and (children := _list_children(record)):
                own_values = extract_inherited_values(name, record, header_mapper)
                inherited_values = batch.inherited_values | own_values
                for key, items in children:
                    child_batch = Batch(inherited_values, items)
                    batches_by_key.setdefault(strip_namespace(key), []).append(child_batch)
    return batches_by_key


def _list_children(record: Record) -> list[tuple[str, Sequence[Any]]]:
    """Return the key and items of each list in `record`, treating a dict as a list of one."""
    return [
        (key, [value] if type(value) is dict else value)
        for key, value in record.items()
        if type(value) in (dict, list)
    ]
