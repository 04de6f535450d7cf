"""Build the input frames of the resolution functions, and chain those functions."""

import json

import polars as pl

from stock_pipeline.resolution.catalogue import join_catalogue
from stock_pipeline.resolution.decryption import CipherKey, build_des_decryptor, decrypt_keys
from stock_pipeline.resolution.lookup import classify_listings, join_lookup_results
from stock_pipeline.resolution.overrides import apply_overrides
from stock_pipeline.resolution.responses import parse_response
from stock_pipeline.resolution.tiers import apply_tiers
from stock_pipeline.schemas.intermediate_tables import ROW_KEY, STOCK_LISTINGS
from stock_pipeline.schemas.reference_tables import LEGACY_MAP, NVIC_MAP, OVERRIDES, VEHICLES

COROLLA, HILUX, RANGER = "AUVTOYO2020AAAA", "AUVTOYO2021BBBB", "AUVFORD2022CCCC"
HILUX_LEGACY_KEY, RANGER_NVIC = "TOYO21BB", "0ABC22"
UNMAPPED_LEGACY_KEY, UNMAPPED_NVIC = "GONE0001", "0NEW00"
VIN, OTHER_VIN, AGVI = "JTDKB20U693456789", "JTDKB20U693456780", "4800000000000001"
CIPHER_KEY = "Decembr!"
KEY_PATH = "vehicle.redbook_code"
PLACEHOLDER_PREFIXES = ["6ZZ"]

_LISTING_COLUMNS = (*ROW_KEY, "dealer_id", "stock_no", "supplied_key", "agvi", "vin", "nvic_code")


def make_vehicles(keys=(COROLLA, HILUX, RANGER)):
    return pl.DataFrame([{"vehicle_key": key} for key in keys], VEHICLES.schema)


def make_listings(*listings, overrides=()):
    """Return `listings` as live listings of provider `dms`, with `overrides` applied."""
    rows = [
        {"file_id": 1, "source_row": index, "dealer_id": "D1", "stock_no": f"S{index}"} | listing
        for index, listing in enumerate(listings)
    ]
    frame = pl.DataFrame(rows, STOCK_LISTINGS.schema).select(_LISTING_COLUMNS)
    return apply_overrides(frame, "dms", pl.DataFrame(list(overrides), OVERRIDES.schema))


def make_vin_response(vin, key=None, agvi=None, confidence="standard"):
    body = {"vehicle": {"id": agvi} | ({"redbook_code": key} if key else {})}
    return "vin", vin, 200, body | ({"confidence": confidence} if confidence else {})


def make_agvi_response(agvi, key):
    return "agvi", agvi, 200, {"vehicle": {"id": agvi, "redbook_code": key}}


def make_not_found_response(kind, code):
    return kind, code, 404, {"error": True}


def parse_test_response(response, key_path=KEY_PATH):
    """Parse `response`, a tuple of kind, code, HTTP status and body."""
    kind, _, status, body = response
    return parse_response(kind, status, json.dumps(body), key_path.split("."))


def enrich_listings(listings, *responses):
    """Return the `enriched_with_vin` rows of `listings`, given the cached `responses`."""
    classified = classify_listings(listings, PLACEHOLDER_PREFIXES)
    results = {"agvi": {}, "vin": {}}
    for response in responses:
        kind, code, *_ = response
        results[kind][code] = parse_test_response(response)
    return join_lookup_results(classified, results)


def resolve_listings(listings, *responses):
    """Return the `resolved_keys` rows of `listings`, given the cached `responses`."""
    decryptor = build_des_decryptor([CipherKey(CIPHER_KEY.encode(), None)], "base64", None)
    return apply_tiers(
        decrypt_keys(enrich_listings(listings, *responses), decryptor),
        pl.DataFrame([(HILUX_LEGACY_KEY, HILUX)], LEGACY_MAP.schema, orient="row"),
        pl.DataFrame([(RANGER_NVIC, RANGER)], NVIC_MAP.schema, orient="row"),
    )


def get_outcomes(resolved):
    """Return the catalogue key, or else the rejection reason, of each row of `resolved`."""
    joined = join_catalogue(resolved, make_vehicles())
    return joined.select(pl.coalesce("redbook_vehicle_key", "reason")).to_series().to_list()
