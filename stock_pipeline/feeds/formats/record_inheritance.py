"""The dealer and currency that listings inherit from the records that enclose them."""

from collections.abc import Sequence

from stock_pipeline.feeds.formats.record_keys import Record, strip_namespace
from stock_pipeline.feeds.headers import HeaderMapper

INHERITED_FIELDS = ("dealer_id", "currency")  # an enclosing record may set these for its listings
# Not a known header, so that an inherited dealer id that was inferred is reported as inferred.
INFERRED_DEALER_HEADER = "dealer_number"
INHERITED_HEADERS = (*INHERITED_FIELDS, INFERRED_DEALER_HEADER)


def extract_inherited_values(
    name: str, record: Record, header_mapper: HeaderMapper
) -> dict[str, str]:
    """Return the values of INHERITED_HEADERS that `record`, found under the key `name`, sets.

    These include the `id` of a `dealer` record that contains the listings or is their sibling.
    """
    pairs = [(key, value) for key, value in record.items() if type(value) is str]
    singular_name = name.removesuffix("s")
    pairs += [(f"{singular_name}.{strip_namespace(key)}", value) for key, value in pairs]
    if type(dealer := record.get("dealer")) is dict:
        pairs += [(f"dealer.{key}", value) for key, value in dealer.items() if type(value) is str]
    keys = [strip_namespace(key) for key, _ in pairs]
    indexes = dict(header_mapper.map_known_columns(keys))
    if dealer_indexes := header_mapper.map_columns(keys).get("dealer_id"):
        indexes[INFERRED_DEALER_HEADER] = dealer_indexes
    return {name: pairs[indexes[name][0]][1] for name in INHERITED_HEADERS if name in indexes}


def is_inherited(name: str, header: Sequence[str], header_mapper: HeaderMapper) -> bool:
    """Return whether listings with `header` lack the field of `name`, one of INHERITED_HEADERS."""
    if name == INFERRED_DEALER_HEADER:
        return "dealer_id" not in header_mapper.map_columns(header)
    return name not in header_mapper.map_known_columns(header)
