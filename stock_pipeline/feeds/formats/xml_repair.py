"""Repair of the characters that exporters fail to escape in XML. Tags are never changed."""

import re
from collections.abc import Iterator
from html.entities import html5

_CHUNK_LENGTH = 2**14  # the elements of one chunk fit in the CPU cache
_CONTROL_BYTES = bytes({*range(1, 0x20)} - {*b"\t\n\r"})
_BLANK_CONTROL_BYTES = bytes.maketrans(_CONTROL_BYTES, b" " * len(_CONTROL_BYTES))
_AMPERSAND = r"&(?!(?:amp|lt|gt|quot|apos);)"
_CDATA_OR_REFERENCE = re.compile(
    r"(?s)<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)|"
    rf"{_AMPERSAND}(?:#(?P<decimal>[0-9]{{1,8}});|#[xX](?P<hex>[0-9a-fA-F]{{1,8}});|(?P<name>\w+;))?"
)


def iter_repaired_chunks(text: str) -> Iterator[bytes]:
    """Yield `text` in UTF-8, with bare `&` escaped, HTML entities resolved and controls blank."""
    if re.search(_AMPERSAND, text):
        text = _CDATA_OR_REFERENCE.sub(_repair_reference, text)
    text = text.replace("\ufffe", " ").replace("\uffff", " ")
    for offset in range(0, len(text), _CHUNK_LENGTH):
        yield text[offset : offset + _CHUNK_LENGTH].encode().translate(_BLANK_CONTROL_BYTES)


def _repair_reference(match: re.Match[str]) -> str:
    if match[0].startswith("<"):
        return match[0]
    if match["decimal"] or match["hex"]:
        code_point = int(match["decimal"]) if match["decimal"] else int(match["hex"], 16)
        return f"&#{code_point};" if _is_xml_character(code_point) else " "
    if characters := html5.get(match["name"] or ""):
        return "".join(f"&#{ord(character)};" for character in characters)
    return "&amp;" + match[0][1:]


def _is_xml_character(code_point: int) -> bool:
    return (
        code_point in (0x9, 0xA, 0xD)
        or 0x20 <= code_point <= 0xD7FF
        or 0xE000 <= code_point <= 0xFFFD
        or 0x10000 <= code_point <= 0x10FFFF
    )
