"""The keys and text of a record: a dict of text, lists and dicts, decoded from JSON or XML."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from stock_pipeline.feeds.formats.typed_lists import convert_pairs

type Record = dict[str, Any]


def strip_namespace(key: str) -> str:
    """Return `key` without its `{namespace}` prefix."""
    return to_text(key.rpartition("}")[2] if key.startswith("{") else key)


@lru_cache(maxsize=4096)
def join_key_path(prefix: str, key: str) -> str:
    return ".".join(filter(None, (prefix, strip_namespace(key))))


def collect_key_paths(records: Sequence[Any], prefix: str = "") -> list[str]:
    """Return the distinct dotted paths of the values in `records`, in order of appearance."""
    key_paths: dict[str, None] = {}
    for record in records:
        for key, value in record.items() if type(record) is dict else ():
            key_path = join_key_path(prefix, key)
            if type(value) is dict or (type(value) is list and convert_pairs(value)):
                nested_records = [value, convert_pairs(value)]
                key_paths.update(dict.fromkeys(collect_key_paths(nested_records, key_path)))
            else:
                key_paths[key_path] = None
    return list(key_paths)


def to_text(value: object) -> str:
    """Return `value` as text or JSON. A lone surrogate, from a truncated emoji, becomes `?`."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()
