"""Mapping of a file's columns to listing fields: by settings, known headers and then inference."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import pyarrow as pa

from stock_pipeline.feeds.column_inference import PRICE_FIELDS, LayoutInference
from stock_pipeline.schemas.fields import (
    AVAILABILITY_FLAG_HEADERS,
    FIELDS,
    FIELDS_BY_NAME,
    SOLD_FLAG_HEADERS,
    Field,
)
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY
from stock_pipeline.settings.feeds import ProviderSettings

_SOLD_VALUES_BY_HEADER = {
    header.lower(): header in SOLD_FLAG_HEADERS
    for header in (*SOLD_FLAG_HEADERS, *AVAILABILITY_FLAG_HEADERS)
}
# A wrapper prefix, as in `vehicle.vin`, or a unit suffix, as in `Price (AUD)`. An unknown header is
# matched again without them, and then ranks below every exact match.
_HEADER_AFFIXES = re.compile(
    r"(?i)^(?:(?:vehicle|listing|car|item|details|attributes|fields|specs|pricing)\.)+"
    r"|\((?:\$|(?:AU|NZ|US|CA)[D$]|kms?|mi|miles)\)\s*$"
)
_AFFIX_RANK_PENALTY = 100
# Each mapped column adds dozens of expressions to the query. Further columns stay in `extra`.
MAX_COLUMNS_PER_FIELD = 16
MAX_IMAGE_COLUMNS = 100
IDENTIFIER_FIELDS = frozenset({"stock_no", "vin"})
# A configured header supplies no other known field, except for these.
_PRICE_TYPE_FIELDS = ("drive_away_price", "excl_govt_charges_price")
# A list of dealers has these fields too, so they do not indicate a table of listings.
DEALER_FIELDS = frozenset({"dealer_name", "state", "postcode"})
_LISTING_FIELDS = frozenset({*PRICE_FIELDS, "make", "model", "supplied_key", "image_urls"})

# Each field's name and its headers, in order of precedence.
type _HeadersByField = tuple[tuple[str, tuple[str, ...]], ...]
# A field and a header's rank for it. The lowest rank has the highest precedence.
type _FieldMatch = tuple[str, int]


@dataclass(frozen=True)
class ColumnMapping:
    """The columns that supply each field of one table."""

    indexes_by_field: Mapping[str, tuple[int, ...]]  # in order of precedence
    inferred_indexes: frozenset[int]
    conflicts: Mapping[str, tuple[int, ...]]  # inferred columns that fit their field equally
    warnings: tuple[str, ...]  # lower-case clauses about important fields that are uncertain
    inferred_ids: tuple[str, ...]  # those of `dealer_id` and `stock_no` that were inferred

    def __hash__(self) -> int:
        return hash(frozenset(self.indexes_by_field.items()))


@lru_cache(maxsize=4096)
def normalize_header(header: str) -> str:
    """Return `header` case-folded, without whitespace or punctuation."""
    return re.sub(r"[\W_]+", "", header.casefold())


def get_sold_flag_value(header: str) -> bool | None:
    """Return the boolean that means sold in the column `header`, or None if it is not a flag."""
    return _SOLD_VALUES_BY_HEADER.get(normalize_header(_HEADER_AFFIXES.sub("", header)))


class HeaderMapper:
    """Maps columns to fields. The analysis of each header layout is cached."""

    def __init__(
        self, provider_settings: ProviderSettings, custom_fields: Sequence[Field] = ()
    ) -> None:
        configured = tuple(provider_settings.columns.items())
        custom = tuple((field.name, field.headers) for field in custom_fields)
        self._index = _build_header_index(configured, custom)
        self._has_configured_dealer = bool(provider_settings.dealer)

    def map_table(self, header: Sequence[str], cells: pa.Table) -> ColumnMapping:
        """Return the mapping of `header`, in which the values in `cells` confirm inferences."""
        layout = _analyze_layout(self._index, tuple(header))
        if not layout.inference.reads_values:
            return layout.known_mapping
        inferred = layout.inference.infer_columns(cells)
        if not self._has_configured_dealer:
            inferred.warnings.extend(layout.inference.describe_unread_dealers(cells, inferred))
        return ColumnMapping(
            {
                field: tuple(indexes)
                for field, indexes in _merge_indexes(
                    layout.known, inferred.indexes_by_field
                ).items()
            },
            frozenset(i for indexes in inferred.indexes_by_field.values() for i in indexes),
            {field: tied[:MAX_COLUMNS_PER_FIELD] for field, tied in inferred.conflicts.items()},
            tuple(inferred.warnings),
            tuple(field for field in LISTING_KEY if field in inferred.indexes_by_field),
        )

    def map_known_columns(self, header: Sequence[str]) -> Mapping[str, list[int]]:
        """Return the column indexes that settings and known headers give each field."""
        return _analyze_layout(self._index, tuple(header)).known

    def map_columns(self, header: Sequence[str]) -> Mapping[str, list[int]]:
        """Return each field's column indexes by `header` alone, so inferences are unconfirmed."""
        return _analyze_layout(self._index, tuple(header)).unconfirmed

    def score_header(self, cells: Sequence[str]) -> int:
        """Return the number of fields that `cells` map to, or 0 without `stock_no` or `vin`."""
        return _analyze_layout(self._index, tuple(cells)).score


class _HeaderIndex:
    """The fields of each configured, custom and known header."""

    def __init__(self, configured: _HeadersByField, custom: _HeadersByField) -> None:
        self._matches_by_header: dict[str, list[_FieldMatch]] = {}
        for field, headers in configured:
            for rank, header in enumerate(headers, start=-len(headers)):
                self._add_header(header, field, rank)
        configured_headers = {
            normalize_header(header)
            for field, headers in configured
            for header in headers
            if field in FIELDS_BY_NAME
        }
        for known_field in FIELDS:
            for rank, header in enumerate(known_field.headers):
                is_free = normalize_header(header) not in configured_headers
                if is_free or known_field.name in _PRICE_TYPE_FIELDS:
                    self._add_header(header, known_field.name, rank)
        for field, headers in custom:
            for rank, header in enumerate(headers):
                self._add_header(header, field, rank)

    def _add_header(self, header: str, field: str, rank: int) -> None:
        matches = self._matches_by_header.setdefault(normalize_header(header), [])
        if field not in dict(matches):
            matches.append((field, rank))

    def match_fields(self, name: str) -> list[_FieldMatch]:
        if exact_matches := self._matches_by_header.get(normalize_header(name)):
            return exact_matches
        base_name = normalize_header(_HEADER_AFFIXES.sub("", name))
        return [
            (field, rank + _AFFIX_RANK_PENALTY)
            for field, rank in self._matches_by_header.get(base_name, ())
        ]


class _Layout:
    """Everything that follows from one header without its values."""

    def __init__(self, header_index: _HeaderIndex, header: tuple[str, ...]) -> None:
        self._header = header
        ranked_columns = sorted(
            (rank, index, field)
            for index, name in enumerate(header)
            for field, rank in header_index.match_fields(name)
        )
        self._all_known: dict[str, list[int]] = {}
        for _, index, field in ranked_columns:
            self._all_known.setdefault(field, []).append(index)
        self.known = _merge_indexes(self._all_known, {})

    @cached_property
    def inference(self) -> LayoutInference:
        # A custom field does not keep a built-in field from being inferred from the same column.
        built_in = {
            name: found for name, found in self._all_known.items() if name in FIELDS_BY_NAME
        }
        return LayoutInference(self._header, built_in)

    @cached_property
    def known_mapping(self) -> ColumnMapping:
        indexes_by_field = {field: tuple(indexes) for field, indexes in self.known.items()}
        return ColumnMapping(indexes_by_field, frozenset(), {}, (), ())

    @cached_property
    def unconfirmed(self) -> dict[str, list[int]]:
        return _merge_indexes(self.known, self.inference.list_exact_matches())

    @cached_property
    def score(self) -> int:
        fields = self.unconfirmed.keys() - DEALER_FIELDS
        # An inferred identifier alone may be a title, or the reference of an error response.
        if IDENTIFIER_FIELDS.isdisjoint(fields if fields & _LISTING_FIELDS else self.known):
            return 0
        # A column counts once, even if its words suggest several fields.
        return len({self.unconfirmed[field][0] for field in fields})


_build_header_index = lru_cache(maxsize=256)(_HeaderIndex)
_analyze_layout = lru_cache(maxsize=512)(_Layout)


def _merge_indexes(
    known: Mapping[str, list[int]], inferred: Mapping[str, list[int]]
) -> dict[str, list[int]]:
    """Return each field's `known` and then `inferred` indexes, up to its column limit."""
    return {
        field: [*known.get(field, ()), *inferred.get(field, ())][
            : MAX_IMAGE_COLUMNS if field == "image_urls" else MAX_COLUMNS_PER_FIELD
        ]
        for field in {**known, **inferred}
    }
