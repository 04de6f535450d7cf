"""Execute the lookup step against the mock Autograb, without a Dagster run."""

from stock_pipeline.autograb.service import AutograbService
from stock_pipeline.steps.enrich_listings import look_up_keys
from stock_pipeline_tests.support.scripted_autograb import make_vin
from stock_pipeline_tests.unit.resolution.builders import make_listings


def make_vin_feed(listing_count):
    rows = "".join(f"A{index},{make_vin(index)}\n" for index in range(listing_count))
    return f"stock_no,vin\n{rows}"


def look_up_listings(pipeline, listings, provider="dms"):
    """Return the key or lookup failure of each of `listings`, and the LookupMetadata."""
    settings = pipeline.settings
    with pipeline.open_state() as state:
        service = AutograbService(state, settings)
        rows, metadata = look_up_keys(
            provider, make_listings(*listings), settings, service, cache_only=False
        )
    return [key or failure for key, failure in rows["key", "lookup_failure"].rows()], metadata


def look_up_vins(pipeline, vin_count, provider="dms"):
    listings = [{"vin": make_vin(index)} for index in range(vin_count)]
    return look_up_listings(pipeline, listings, provider)
