"""Splitting of a header into canonical words, and matching of those words to a field."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from enum import IntEnum, auto
from functools import lru_cache
from typing import NamedTuple

from stock_pipeline.schemas.fields import FIELDS, Inference

_SPELLINGS = {
    "ad": "adv advert advertisement",
    "amount": "amt",
    "asking": "ask",
    "build": "built",
    "colour": "color colours colors col",
    "dealer": "dealership dlr",
    "demo": "demonstrator",
    "description": "desc descr",
    "estimated": "est",
    "excluding": "ex exc excl excludes",
    "exterior": "ext",
    "government": "gov govt",
    "image": "img photo picture pic",
    "including": "inc incl includes",
    "interior": "int",
    "inventory": "inv",
    "km": "kms kilometre kilometer klm",
    "licence": "license",
    "list": "listed",
    "manufacture": "manu manuf manufactured manufacturing mfg",
    "manufacturer": "mfr",
    "mile": "mi",
    "mileage": "milage",
    "number": "no num nbr nr",
    "odometer": "odo odom",
    "post": "postal",
    "previous": "prev prior",
    "price": "pricing",
    "quantity": "qty",
    "reference": "ref",
    "registration": "rego reg",
    "seat": "seating",
    "selling": "sell",
    "specification": "spec",
    "stock": "stk",
    "transmission": "trans transm",
    "travelled": "traveled",
    "url": "link href uri permalink",
    "vehicle": "veh",
    "web": "website",
    "year": "yr",
}
# Words that leave the meaning of any header unchanged.
_NEUTRAL_WORDS = frozenset(
    """
    vehicle car auto listing item ad unit the of in or and detail attribute specification
    data info field current raw
    """.split()  # noqa: SIM905
)
_OTHER_VEHICLE_WORDS = frozenset({"trade", "previous", "old", "similar", "related", "customer"})
# Words that make a header describe another vehicle, amount or subject, unless its field lists them.
_NEGATIVE_WORDS = _OTHER_VEHICLE_WORDS.union(
    """
    was last original cost wholesale purchase buy
    invoice floor reserve profit margin book valuation market average msrp rrp recommended
    suggested new week weekly month monthly fortnightly per payment repayment finance lease
    deposit fee discount saving rebate drop change difference min max low high option accessory
    warranty service expiry expire due date day age time interior engine battery range economy
    consumption mpg city highway tank owner buyer staff salesperson internal private
    thumbnail thumb logo video carfax history report count quantity sold rating
    """.split()  # noqa: SIM905
)
_WORD_BOUNDARY = re.compile(r"[\W_\d]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_ACRONYM_PLURAL = re.compile(r"(?<=[A-Z]{2})s(?![a-z])")  # as in `PhotoURLs`
# As in `Price A` and `Price B`. A leading letter may be an abbreviation, as in `W Price`.
_ORDINAL_LETTER = re.compile(r"(?:(?<=[a-z])[AB]|[ _][ABab])$")
_ORDINAL_NUMBER = re.compile(r"(?!1?000)\d+")  # `Odometer (000)` has a scale, not a number
_MAX_HEADER_LENGTH = 120
_MAX_PREFIX_LENGTH = 8
_MIN_PREFIXED_NAME_COUNT = 4
_MIN_MISSPELT_LENGTH = 6
_MIN_SIMILARITY = 0.82


class Certainty(IntEnum):
    """How well the words of a header, apart from a field's phrase, agree with that field."""

    EXACT = auto()
    UNKNOWN_WORD = auto()
    OTHER_FIELD_WORD = auto()


class WordMatch(NamedTuple):
    """A header's match with a field. A lower value is a better match."""

    certainty: Certainty
    phrase_index: int
    qualifier_count: int


def _list_rule_words(inference: Inference) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", " ".join([*inference.phrases, inference.qualifiers])))


_RULES = {field.name: field.inference for field in FIELDS if field.inference}
_WORDS_BY_FIELD = {name: _list_rule_words(rule) for name, rule in _RULES.items()}
_PHRASES_BY_FIELD = {
    name: [[frozenset(term.split("|")) for term in phrase.split()] for phrase in rule.phrases]
    for name, rule in _RULES.items()
}
_VOCABULARY = _NEUTRAL_WORDS.union(_NEGATIVE_WORDS, *_WORDS_BY_FIELD.values())
_SINGULAR_FORMS = {word: word for word in _VOCABULARY} | {
    spelling: word for word, spellings in _SPELLINGS.items() for spelling in spellings.split()
}
_CANONICAL_WORDS = {f"{form}s": word for form, word in _SINGULAR_FORMS.items()} | _SINGULAR_FORMS


def split_header(header: str) -> list[str]:
    """Return the lower-case words of `header`, split at punctuation, digits and changes of case."""
    return [word.lower() for word in _WORD_BOUNDARY.split(header) if word]


@lru_cache(maxsize=4096)
def split_words(header: str) -> tuple[str, ...]:
    """Return the canonical words of `header`: `VehOdoKms` gives `vehicle`, `odometer`, `km`."""
    text = _ACRONYM_PLURAL.sub("S ", header[:_MAX_HEADER_LENGTH].replace("#", " number "))
    tokens = (
        token
        for part in re.findall(r"\d+|\D+", text)
        for token in ([part] if part.isdecimal() else split_header(part))
    )
    return tuple(word for token in tokens for word in _split_token(token))


def _split_token(token: str) -> tuple[str, ...]:
    """Return the fewest vocabulary words that spell `token`, or else `token` as one word."""
    words_by_length: dict[int, tuple[str, ...]] = {0: ()}
    for end in range(1, len(token) + 1):
        splits = [
            (*words, _CANONICAL_WORDS[token[start:end]])
            for start, words in words_by_length.items()
            if token[start:end] in _CANONICAL_WORDS
        ]
        if splits:
            words_by_length[end] = min(splits, key=len)
    return words_by_length.get(len(token)) or (_correct_spelling(token),)


def _correct_spelling(token: str) -> str:
    """Return the vocabulary word that `token` misspells in its middle, or else `token`."""
    if len(token) < _MIN_MISSPELT_LENGTH:
        return token
    words = [word for word in _VOCABULARY if word[0] == token[0] and word[-1] == token[-1]]
    return next(iter(difflib.get_close_matches(token, words, 1, _MIN_SIMILARITY)), token)


def is_other_vehicle_header(header: str) -> bool:
    """Return whether `header` describes a vehicle other than the listed one, such as a trade-in."""
    return "tradein" in header.lower() or not _OTHER_VEHICLE_WORDS.isdisjoint(split_words(header))


def has_vocabulary_word(header: str) -> bool:
    """Return whether any word of `header` has a meaning for some field."""
    return not (_VOCABULARY - _NEUTRAL_WORDS).isdisjoint(split_words(header))


def is_field_header(text: str) -> bool:
    """Return whether `text` names a field, or something that must not be mistaken for one."""
    return bool(match_words(text)) or not _NEGATIVE_WORDS.isdisjoint(split_words(text))


def remove_shared_prefix(header: Sequence[str]) -> list[str]:
    """Return `header` without the prefix that an exporter gave many names, as in `vmake`."""
    prefixed_names = [name for name in header if not _starts_with_word(name)]
    counts = Counter(
        name[:length]
        for name in prefixed_names
        for length in range(1, _MAX_PREFIX_LENGTH + 1)
        if _starts_with_word(name[length:])
    )
    prefix, count = next(iter(counts.most_common(1)), ("", 0))
    if count < max(_MIN_PREFIXED_NAME_COUNT, len(header) / 4):
        return list(header)
    return [name if _starts_with_word(name) else name.removeprefix(prefix) for name in header]


def _starts_with_word(name: str) -> bool:
    return not _VOCABULARY.isdisjoint(split_words(name)[:1])


@lru_cache(maxsize=4096)
def match_words(header: str) -> dict[str, WordMatch]:
    """Return the match of `header` with each field that has a phrase in it."""
    if len(header) > _MAX_HEADER_LENGTH or is_other_vehicle_header(header):
        return {}
    all_words = frozenset(split_words(header))
    segments = [
        frozenset(word for word in split_words(segment) if not _ORDINAL_NUMBER.fullmatch(word))
        for segment in re.split(r"\.(?=\w)", _ORDINAL_LETTER.sub("", header))
    ]
    matches = {
        field: _match_field(field, segments)
        for field, words in _WORDS_BY_FIELD.items()
        if not words.isdisjoint(all_words) and (all_words & _NEGATIVE_WORDS) <= words
    }
    return {field: match for field, match in matches.items() if match}


def _match_field(field: str, segments: Sequence[frozenset[str]]) -> WordMatch | None:
    """Match the words of a dotted path. Unknown words may name the records around the phrase."""
    other_words = frozenset[str]().union(*segments) - _WORDS_BY_FIELD[field] - _NEUTRAL_WORDS
    for phrase_index, phrase in enumerate(_PHRASES_BY_FIELD[field]):
        words = frozenset[str]()
        for segment in reversed(segments):
            words |= segment
            if any(map(words.isdisjoint, phrase)):
                continue
            if other_words & _VOCABULARY:
                certainty = Certainty.OTHER_FIELD_WORD
            else:
                certainty = Certainty.UNKNOWN_WORD if other_words & words else Certainty.EXACT
            return WordMatch(certainty, phrase_index, len(words - _NEUTRAL_WORDS) - len(phrase))
    return None
