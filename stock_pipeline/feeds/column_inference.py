"""Inference of fields for unknown headers: their words propose a field, and values confirm it."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import pyarrow as pa

from stock_pipeline.feeds import column_samples, header_words
from stock_pipeline.feeds.column_samples import Evidence
from stock_pipeline.feeds.header_words import Certainty, WordMatch
from stock_pipeline.schemas import value_patterns
from stock_pipeline.schemas.fields import FIELDS_BY_NAME, FieldType

PRICE_FIELDS = (
    "price",
    "list_price",
    "special_price",
    "drive_away_price",
    "excl_govt_charges_price",
)
# Each important field, and the fields of which any one supplies it.
IMPORTANT_FIELDS = {
    "stock_no": ("stock_no",),
    "vin": ("vin",),
    "price": PRICE_FIELDS,
    "make": ("make",),
    "model": ("model",),
    "year": ("year",),
    "odometer_km": ("odometer_km",),
}
# Values that suggest an important field under a header that has no meaningful word.
_SUGGESTIVE_PATTERNS = {
    "price": rf"(?!{value_patterns.YEAR})(?=.*(?:[$€£]|[059]0(?:\.00)?$)){value_patterns.AMOUNT}",
    "make": value_patterns.MAKE,
    "year": value_patterns.YEAR,
}
# Matches the joined words of a header that may name a dealer, but also a part of one dealer.
_DEALER_HEADER = re.compile(
    r"(?:dealer|seller|yard|store|branch|franchise|outlet|site|location|company|account|feed)"
    r"(?:id|identifier|code|key|no|number|reference)$"
    r"|^(?:dealer|seller|yard|store|branch|outlet)(?:name)?$"
)
_TITLE_WORDS = frozenset({"title", "name", "heading", "headline"})
_VEHICLE_FIELDS = ("make", "vin", "supplied_key", "nvic_code", "agvi")
_MAX_CANDIDATES_PER_FIELD = 200
_MAX_WARNING_COLUMNS = 3

type _Sampler = Callable[[int], list[str]]


class Candidate(NamedTuple):
    """A column whose header has the words of a field."""

    match: WordMatch
    column_index: int


class InferredColumns(NamedTuple):
    indexes_by_field: dict[str, list[int]]
    conflicts: dict[str, tuple[int, ...]]
    warnings: list[str]


class LayoutInference:
    """The candidates of one header layout, which `infer_columns` tests against each file."""

    def __init__(self, header: Sequence[str], known: Mapping[str, Sequence[int]]) -> None:
        """`known` has the column indexes that settings and known headers give each field."""
        self._header, self._known = header, known
        known_indexes = {index for indexes in known.values() for index in indexes}
        names = header_words.remove_shared_prefix(header)
        unknown_names = {i: name for i, name in enumerate(names) if i not in known_indexes}
        self._candidates: dict[str, list[Candidate]] = {}
        for index, name in unknown_names.items():
            for field, match in header_words.match_words(name).items():
                if field not in known or _is_cumulative(field):
                    self._candidates.setdefault(field, []).append(Candidate(match, index))
        for field, candidates in self._candidates.items():
            candidates.sort(key=lambda candidate: self._get_precedence(field, candidate))
            del candidates[_MAX_CANDIDATES_PER_FIELD:]
        # A stock number column may hold VINs too.
        self._vin_indexes = [
            index
            for index in ([] if "vin" in known else [*unknown_names, *known.get("stock_no", ())])
            if not header_words.is_other_vehicle_header(header[index])
        ]
        self._opaque_indexes = [
            index
            for index, name in unknown_names.items()
            if not header_words.has_vocabulary_word(name)
        ][:_MAX_CANDIDATES_PER_FIELD]
        self._title_indexes = [
            index
            for index, name in unknown_names.items()
            if not _TITLE_WORDS.isdisjoint(header_words.split_words(name))
        ][:_MAX_CANDIDATES_PER_FIELD]
        self._dealer_indexes = [
            index
            for index, name in enumerate(names)
            if _DEALER_HEADER.search("".join(header_words.split_words(name)))
            and not header_words.is_other_vehicle_header(name)
        ][:_MAX_CANDIDATES_PER_FIELD]
        # Beside a stock number, a plain `id` may be the dealer's.
        self._spare_id_indexes = [
            index for index in known.get("stock_no", ())[1:] if header[index].lower() == "id"
        ]

    @property
    def reads_values(self) -> bool:
        """Return whether the values of a file can change its mapping or its warnings."""
        may_name_dealers = self._dealer_indexes or self._spare_id_indexes
        return bool(
            self._candidates
            or self._vin_indexes
            or self._opaque_indexes
            or self._title_indexes
            or (may_name_dealers and "dealer_id" not in self._known)
        )

    def list_exact_matches(self) -> dict[str, list[int]]:
        """Return the indexes of the columns that each field has by words alone."""
        indexes_by_field = {
            field: [index for match, index in candidates if match.certainty is Certainty.EXACT]
            for field, candidates in self._candidates.items()
        }
        return {field: indexes for field, indexes in indexes_by_field.items() if indexes}

    def infer_columns(self, cells: pa.Table) -> InferredColumns:
        """Return the candidates that the values in `cells` confirm."""
        result = InferredColumns({}, {}, [])
        get_sample = cache(lambda index: column_samples.sample_values(cells.column(index)))
        for field in self._candidates:
            indexes, tied_indexes = self._select_columns(field, get_sample)
            if indexes:
                result.indexes_by_field[field] = indexes
            if len(tied_indexes) > 1:
                result.conflicts[field] = tied_indexes
        if not any(map(get_sample, result.indexes_by_field.get("vin", ()))) and (
            vin_indexes := column_samples.find_vin_columns(cells, self._vin_indexes)
        ):
            result.indexes_by_field["vin"] = vin_indexes
            if len(vin_indexes) > 1:
                result.conflicts["vin"] = tuple(vin_indexes)
        for field, sources in IMPORTANT_FIELDS.items():
            if not self._has_any_field(sources, result):
                result.warnings.extend(self._describe_uncertainty(field, result, get_sample))
        if not self._has_any_field(_VEHICLE_FIELDS, result):
            result.warnings.extend(self._describe_unread_title(get_sample))
        return result

    def describe_unread_dealers(self, cells: pa.Table, inferred: InferredColumns) -> list[str]:
        """Return a warning if there is no `dealer_id`, but a column may name several dealers."""
        if self._has_any_field(["dealer_id"], inferred):
            return []
        repeated_indexes = [
            index
            for index in self._spare_id_indexes
            if column_samples.has_mostly_repeated_values(cells.column(index))
        ]
        indexes = [
            index
            for index in (*self._dealer_indexes, *repeated_indexes)
            if column_samples.has_several_values(cells.column(index))
        ]
        if not indexes:
            return []
        return [
            f"all rows were read as one dealer, but {self._quote_headers(indexes)} has several "
            "values: set `columns.dealer_id` for the provider if they are dealers, or else `dealer`"
        ]

    def _has_any_field(self, fields: Sequence[str], inferred: InferredColumns) -> bool:
        return any(name in self._known or name in inferred.indexes_by_field for name in fields)

    def _quote_headers(self, indexes: Sequence[int]) -> str:
        names = list(dict.fromkeys(repr(self._header[index][:100]) for index in indexes))
        return " or ".join(names[:_MAX_WARNING_COLUMNS])

    def _describe_unread_title(self, get_sample: _Sampler) -> list[str]:
        """Return a warning if a column has titles such as `2021 Mazda CX-5`."""
        indexes = [
            index
            for index in self._title_indexes
            if column_samples.check_pattern(value_patterns.TITLE, get_sample(index))
            is Evidence.CONFIRMED
        ]
        if not indexes:
            return []
        return [
            f"make, model and year are not read from the text of {self._quote_headers(indexes)}: "
            "the file needs columns for them, or a VIN or a Redbook key"
        ]

    def _get_precedence(self, field: str, candidate: Candidate) -> tuple[object, ...]:
        """Return the sort key of `candidate`. Numbered columns are in numeric order."""
        words = header_words.split_words(self._header[candidate.column_index])
        numbers = [int(word) for word in words if word.isdecimal()]
        is_additional = "additional" in words
        return _get_rank(field, candidate.match), is_additional, numbers, candidate.column_index

    def _select_columns(
        self, field: str, get_sample: _Sampler
    ) -> tuple[list[int], tuple[int, ...]]:
        """Return the columns of `field` by precedence, and those that tie for the best rank.

        An empty column stays mapped, so that files of one layout have the same mapping.
        """
        inference = FIELDS_BY_NAME[field].inference
        is_distinctive = inference and inference.is_distinctive
        max_certainty = Certainty.UNKNOWN_WORD if is_distinctive else Certainty.EXACT
        ranks: dict[int, tuple[int, ...]] = {}
        best_rank = None
        for match, index in self._candidates[field]:
            rank = _get_rank(field, match)
            is_outranked = best_rank is not None and rank > best_rank
            if match.certainty > max_certainty or (is_outranked and not _is_cumulative(field)):
                break
            evidence = self._check_column(field, get_sample(index))
            if evidence is Evidence.CONFIRMED:
                ranks[index], best_rank = rank, best_rank or rank
            elif evidence is Evidence.EMPTY and match.certainty is Certainty.EXACT:
                ranks[index] = rank
        tied_indexes = tuple(index for index, rank in ranks.items() if rank == best_rank)
        return list(ranks), () if _is_cumulative(field) else tied_indexes

    def _check_column(self, field: str, values: list[str]) -> Evidence:
        # A list of photos repeats its stock numbers, but a list of vehicles does not.
        lists_vehicles = any(name in self._known for name in ("price", "make"))
        if field == "stock_no" and lists_vehicles and column_samples.is_constant(values):
            return Evidence.CONTRADICTED
        return column_samples.check_field(field, values)

    def _describe_uncertainty(
        self, field: str, result: InferredColumns, get_sample: _Sampler
    ) -> list[str]:
        """Return a warning if an unmapped column may hold the missing important `field`."""
        mapped_indexes = {index for found in result.indexes_by_field.values() for index in found}
        indexes = [
            index
            for source in IMPORTANT_FIELDS[field]
            for match, index in self._candidates.get(source, ())
            if index not in mapped_indexes
            and (
                column_samples.check_field(source, get_sample(index)) is Evidence.CONFIRMED
                or (match.certainty is Certainty.EXACT and source == field != "stock_no")
            )
        ]
        if pattern := _SUGGESTIVE_PATTERNS.get(field):
            indexes += [
                index
                for index in self._opaque_indexes
                if index not in mapped_indexes
                and column_samples.check_pattern(pattern, get_sample(index)) is Evidence.CONFIRMED
            ]
        if not indexes:
            return []
        return [
            f"{field} was not read, because its column is uncertain: if it is "
            f"{self._quote_headers(indexes)}, set `columns.{field}` for the provider"
        ]


def _is_cumulative(field: str) -> bool:
    """Return whether all columns of `field` contribute to it, so that they cannot conflict."""
    return FIELDS_BY_NAME[field].type in (FieldType.URL_LIST, FieldType.STATUS)


def _get_rank(field: str, match: WordMatch) -> tuple[int, ...]:
    """Return the part of `match` that orders columns. Wording does not decide between amounts."""
    ignores_qualifiers = field in PRICE_FIELDS or _is_cumulative(field)
    return match[:2] if ignores_qualifiers else match
