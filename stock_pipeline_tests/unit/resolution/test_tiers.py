import duckdb
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stock_pipeline.resolution.catalogue import join_catalogue
from stock_pipeline.resolution.tiers import apply_tiers, deduplicate_mapping
from stock_pipeline.schemas.intermediate_tables import DECRYPTED
from stock_pipeline.schemas.reference_tables import LEGACY_MAP, NVIC_MAP
from stock_pipeline_tests.unit.resolution.builders import COROLLA, HILUX, RANGER, VIN, make_vehicles

CIPHERTEXT = "c2VhbGVkIHZlaGljbGUga2V5"
LEGACY_ROWS = [
    (" toyo21bb ", HILUX),
    ("TOYO21BB", HILUX.lower()),
    ("DUPL0001", HILUX),
    ("DUPL0001", RANGER),
]
NVIC_ROWS = [("0ABC22", RANGER), ("0OLD99", "AUVGONE1999ZZZZ")]


def make_mapping(table, rows):
    return pl.DataFrame(rows, table.schema, orient="row")


def resolve_rows(listings, legacy_rows=LEGACY_ROWS, nvic_rows=NVIC_ROWS):
    decrypted = pl.DataFrame(listings, DECRYPTED.schema).with_columns(decryptions_disagree=False)
    return apply_tiers(
        decrypted, make_mapping(LEGACY_MAP, legacy_rows), make_mapping(NVIC_MAP, nvic_rows)
    )


def get_tier_and_outcome(**listing):
    """Return the tier of `listing`, and its catalogue key or else its rejection reason."""
    vehicles = make_vehicles([COROLLA, HILUX, RANGER, "TENLETTERS"])
    (row,) = join_catalogue(resolve_rows([listing]), vehicles).to_dicts()
    assert bool(row["reason"]) == bool(row["detail"])
    return row["resolution_method"], row["redbook_vehicle_key"] or row["reason"]


@pytest.mark.parametrize(
    ("listing", "expected"),
    [
        ({"key": CIPHERTEXT, "decrypted_key": "TOYO21BB"}, ("decrypt_legacy", HILUX)),
        ({"key": CIPHERTEXT, "decrypted_key": COROLLA}, ("decrypt", COROLLA)),
        ({"key": "toyo21bb"}, ("legacy", HILUX)),
        ({"key": COROLLA}, ("standard", COROLLA)),
        ({"key": "TENLETTERS"}, ("standard", "TENLETTERS")),
        ({"nvic_code": "0ABC22"}, ("nvic", RANGER)),
        ({"key": "NINECHARS"}, ("none", "key_malformed")),
    ],
)
def test_apply_tiers_each_key_length_selects_its_tier(listing, expected):
    assert get_tier_and_outcome(**listing) == expected


@pytest.mark.parametrize("key", ["incorrect_key", "invalid_key", "INVALID_KEY", "NINECHARS", "X"])
def test_apply_tiers_sentinel_or_malformed_key_uses_nvic(key):
    assert get_tier_and_outcome(key=key, nvic_code="0ABC22") == ("nvic", RANGER)


@pytest.mark.parametrize(
    ("listing", "expected"),
    [
        ({"key": "SIXTEENCHARACTER"}, ("decrypt", "decrypt_failed")),
        (
            {"key": CIPHERTEXT, "decrypted_key": "GONE0001"},
            ("decrypt_legacy", "legacy_key_unmapped"),
        ),
        ({"key": "GONE0001"}, ("legacy", "legacy_key_unmapped")),
        ({"key": "AUVGONE1999ZZZZ"}, ("standard", "key_not_in_catalogue")),
        ({"key": "DUPL0001"}, ("legacy", "ambiguous_mapping")),
    ],
)
def test_apply_tiers_failed_tier_does_not_fall_through_to_nvic(listing, expected):
    assert get_tier_and_outcome(**listing, nvic_code="0ABC22") == expected


@pytest.mark.parametrize(
    ("nvic", "reason"), [("0NEW00", "nvic_unmapped"), ("0OLD99", "key_not_in_catalogue")]
)
def test_apply_tiers_nvic_without_catalogue_key_is_rejected(nvic, reason):
    assert get_tier_and_outcome(nvic_code=nvic) == ("nvic", reason)


def test_apply_tiers_only_vin_selects_no_tier():
    outcome = get_tier_and_outcome(vin=VIN, lookup_failure="vin_not_found")
    assert outcome == ("none", "vin_not_found")


def test_apply_tiers_pending_lookup_still_uses_nvic():
    outcome = get_tier_and_outcome(lookup_failure="lookup_pending", nvic_code="0ABC22")
    assert outcome == ("nvic", RANGER)


def test_deduplicate_mapping_repeated_codes_returns_key_or_conflict():
    mapping = deduplicate_mapping(make_mapping(LEGACY_MAP, LEGACY_ROWS), "legacy_vehicle_key")
    assert mapping.select("code", "mapped_key", "conflict").sort("code").rows() == [
        ("DUPL0001", None, f"{RANGER}, {HILUX}"),
        ("TOYO21BB", HILUX, None),
    ]


# An independent implementation of the hierarchy, as the oracle of the property test below.
HIERARCHY_SQL = """
    with legacy as (
        select upper(trim(legacy_vehicle_key)) as code, min(upper(trim(vehicle_key))) as target
        from legacy_map group by 1 having count(distinct upper(trim(vehicle_key))) = 1
    ), nvic as (
        select upper(trim(nvic)) as code, min(upper(trim(vehicle_key))) as target
        from nvic_map group by 1 having count(distinct upper(trim(vehicle_key))) = 1
    ), tiered as (
        select *, case
            when length("key") > 15 then if(length(decrypted_key) = 8, 'decrypt_legacy', 'decrypt')
            when length("key") = 8 then 'legacy'
            when length("key") >= 10 and lower("key") <> 'incorrect_key'
                and lower("key") <> 'invalid_key' then 'standard'
            else if(nvic_code is null, 'none', 'nvic')
        end as tier
        from listings
    )
    select tier, case tier
        when 'decrypt_legacy'
            then (select target from legacy where code = upper(trim(decrypted_key)))
        when 'decrypt' then decrypted_key
        when 'legacy' then (select target from legacy where code = upper(trim("key")))
        when 'standard' then "key"
        when 'nvic' then (select target from nvic where code = nvic_code)
    end
    from tiered order by source_row
"""
LEGACY_KEYS = st.sampled_from(["AAAA0001", "aaaa0001", "BBBB0002", "CCCC0003", "DDDD0004"])
NVICS = st.sampled_from(["N1", "N2", "N3", "AAAA0001"])
VEHICLE_KEYS = st.sampled_from([COROLLA, f" {COROLLA.lower()}", RANGER])
SENTINEL_KEYS = st.sampled_from(["invalid_key", "incorrect_key", "Incorrect_Key"])
ARBITRARY_KEYS = st.text("aB1é", min_size=1, max_size=18) | st.integers(6, 17).map(
    lambda length: "K" * length
)
LISTINGS = st.fixed_dictionaries(
    {
        "key": st.none() | ARBITRARY_KEYS | LEGACY_KEYS | SENTINEL_KEYS | st.just(CIPHERTEXT),
        "decrypted_key": st.none() | LEGACY_KEYS | ARBITRARY_KEYS,
        "nvic_code": st.none() | NVICS,
    }
)


def build_mapping_strategy(codes):
    """Return a strategy for mapping rows whose code, drawn from `codes`, may be padded."""
    padded_codes = st.builds(str.format, st.sampled_from(["{}", " {} "]), codes)
    return st.lists(st.tuples(padded_codes, VEHICLE_KEYS), max_size=6)


@pytest.fixture(scope="module")
def connection():
    with duckdb.connect() as connection:
        yield connection


@settings(max_examples=100)
@given(
    listings=st.lists(LISTINGS, min_size=5),
    legacy_rows=build_mapping_strategy(LEGACY_KEYS),
    nvic_rows=build_mapping_strategy(NVICS | NVICS.map(str.lower)),
)
def test_apply_tiers_random_input_matches_sql_implementation(
    connection, listings, legacy_rows, nvic_rows
):
    listings = [listing | {"source_row": index} for index, listing in enumerate(listings)]
    connection.register("listings", pl.DataFrame(listings, DECRYPTED.schema))
    connection.register("legacy_map", make_mapping(LEGACY_MAP, legacy_rows))
    connection.register("nvic_map", make_mapping(NVIC_MAP, nvic_rows))
    expected = connection.execute(HIERARCHY_SQL).fetchall()
    resolved = resolve_rows(listings, legacy_rows, nvic_rows)
    assert resolved.select("resolution_method", "resolved_key").rows() == expected
