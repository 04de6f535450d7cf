"""Recognition of confidential columns, and their removal from JSON that is stored as text."""

import json
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

import polars as pl

from stock_pipeline.feeds.header_words import split_header

# These two match a header's lower-case words, separated by spaces. `COSTPRICE` is one word.
_PUBLIC_PHRASES = re.compile(
    r"(?:on ?road|running|fuel|delivery|shipping) ?costs?"
    r"|\b(?:one|single|is ?one|(?:number|num|no) ?(?:of ?)?(?:previous ?)?) ?owners?"
    r"|(?:previous ?)?owners$|owners? ?(?:s ?)?(?:manual|count)|pre ?owne\w+"
)
_PRIVATE_WORDS = re.compile(
    r"\bcost|costs?\b|cost(?:price|amount|value)|whole ?sale|\bw ?sale|\bwh?sl|\bws ?price"
    r"|purchas|\bpurch\b|\bbuy(?:er|\b(?! now)|price|in)|bought|\bpaid\b|(?:price|amount)paid"
    r"|acquisition|invoice|profit|margin|mark ?up|\bgp\b|^(?:total |front |back )?gross$|holdback"
    r"|commission|floor ?plan|\brecon(?:\b|dition)|stand ?in\b|\bsiv\b|\bacv\b|payout|apprais"
    r"|\b(?:trade|trade ?in|book|floor|reserve|min|minimum) ?(?:price|value|amount)|^trade$"
    r"|creditor|depreciation|^bonus$|\blogin\b|\buser$"
    r"|customer|\bcust\b|\bcust(?:name|no|id|phone|email)|client|owner|consignor|supplier"
    r"|staff|employee|sales ?(?:person|people|m[ae]n|woman|rep|exec|agent)|consultant|manager"
    r"|\b(?:sold|traded|acquired|created|entered|modified|updated) ?(?:to|by|from)\b"
    r"|\b(?:first|last|given|family|contact|user|driver) ?name|surname|date ?of ?birth|\bdob\b"
    r"|driver ?s? ?licen|\b(?:internal|private|confidential) ?(?:note|comment|memo)"
)
# In a pair such as {"Type": "Wholesale", "Amount": 17000}, the value of this key names the object.
_LABEL_KEY = r"(?i:type|name|key|label|kind|role|category)"
# The quotes are escaped in JSON inside a JSON string, and doubled in an unparsed CSV row.
_KEY_END_PATTERN = r'\\*"+\s*:\s*\\*"*'
# Matches a label with its value, or a key.
_NAME_PATTERN = rf'[^"\\]*{_LABEL_KEY}{_KEY_END_PATTERN}[^"\\,]*|[^"\\]+{_KEY_END_PATTERN}'


class PrivateColumns:
    """The built-in confidential headers, and `patterns` from `feeds.private_columns`."""

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        self._patterns = [re.sub(r"[^\w*]|_", "", pattern.casefold()) for pattern in patterns]
        self.is_private = cache(self._is_private)

    def is_configured(self, header: str) -> bool:
        """Return whether a pattern matches `header`, or consecutive segments of its dotted path."""
        if not self._patterns:
            return False
        segments = [re.sub(r"[\W_]", "", segment) for segment in header.casefold().split(".")]
        return any(
            fnmatchcase("".join(segments[start:end]), pattern)
            for start in range(len(segments))
            for end in range(start + 1, len(segments) + 1)
            for pattern in self._patterns
        )

    def find_private_json(self, texts: pl.Series) -> pl.Series:
        """Return whether each of `texts` has a confidential JSON key or label."""
        tokens = texts.str.extract_all(_NAME_PATTERN).explode(empty_as_null=True).drop_nulls()
        private_tokens = [
            token
            for token in tokens.unique()
            if any(map(self._is_private, re.split(_KEY_END_PATTERN, token)))
        ]
        patterns = pl.lit(private_tokens, pl.List(pl.String))
        return texts.str.contains_any(patterns).fill_null(False)

    def redact_json(self, texts: pl.Series) -> pl.Series:
        """Return `texts` without the confidential members of those that are JSON."""
        documents = texts.filter(texts.str.contains(r"^[\[{]")).unique()
        if documents.is_empty():
            return texts
        documents = documents.filter(self.find_private_json(documents))
        redacted = pl.Series([self._redact_text(text) for text in documents], dtype=pl.String)
        return texts.replace(documents, redacted)

    def _is_private(self, header: str) -> bool:
        words = _PUBLIC_PHRASES.sub("-", " ".join(split_header(header)))
        return bool(_PRIVATE_WORDS.search(words)) or self.is_configured(header)

    def _redact_text(self, text: str) -> str | None:
        try:
            value = json.loads(text)
            value = None if self._has_private_label(value) else self._redact_value(value)
        except ValueError, RecursionError:
            return None  # the confidential member cannot be separated from the rest
        encoded = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        return encoded.encode(errors="replace").decode() if value else None

    def _redact_value(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._redact_value(item) for item in value if not self._has_private_label(item)]
        if isinstance(value, dict):
            return {
                key: self._redact_value(member)
                for key, member in value.items()
                if not (self.is_private(key) or self._has_private_label(member))
            }
        if isinstance(value, str) and re.match(r'[\[{][\s\[{]*"', value):
            return self._redact_text(value)
        return value

    def _has_private_label(self, value: Any) -> bool:
        return isinstance(value, dict) and any(
            isinstance(label, str) and re.search(f"{_LABEL_KEY}$", key) and self.is_private(label)
            for key, label in value.items()
        )


def has_quoted_json(texts: pl.Expr) -> pl.Expr:
    """Return whether any of `texts` may be JSON with a key, and so needs `redact_json`."""
    documents = texts.filter(texts.str.starts_with("[") | texts.str.starts_with("{"))
    return documents.str.contains('"', literal=True).any()
