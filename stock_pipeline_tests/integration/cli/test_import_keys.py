import polars as pl
import pytest

from stock_pipeline.autograb.key_export import read_key_export
from stock_pipeline.autograb.key_import import import_keys
from stock_pipeline.autograb.response_cache import ResponseCache
from stock_pipeline.autograb.service import AutograbService
from stock_pipeline.cli.commands.import_keys import import_key_file
from stock_pipeline.diagnostics.explanation import explain_listings
from stock_pipeline.errors import UsageError
from stock_pipeline.scheduling.staleness import StaleCause
from stock_pipeline_tests.support.harness import COROLLA, HILUX, RANGER
from stock_pipeline_tests.support.scripted_autograb import make_vin

VIN, OTHER_VIN = make_vin(1), make_vin(2)


def import_rows(pipeline, *rows):
    """Import `rows` of vin, agvi and vehicle_key, and return the outcome of each."""
    data = "".join(f"{row}\n" for row in ("vin,agvi,vehicle_key", *rows)).encode()
    with pipeline.open_state() as state:
        export = read_key_export("keys.csv", data, pipeline.settings)
        return import_keys(state, export)["outcome"].to_list()


def read_cache(pipeline):
    with pipeline.open_state() as state:
        return sorted(ResponseCache(state).read_all_responses().rows())


def test_import_keys_any_key_path_resolves_without_request(pipeline, autograb, publish):
    pipeline.update_settings("autograb", key_path="data.codes.redbook")
    assert import_rows(pipeline, f"{VIN},,{COROLLA}", f",42,{HILUX}") == ["imported"] * 2
    publish(f"id,vin,agvi\nA,{VIN},\nB,,42\n")
    rows = pipeline.run_query("select stock_no, redbook_vehicle_key, key_source from stock_int")
    assert sorted(rows) == [("A", COROLLA, "VIN_LOOKUP"), ("B", HILUX, "AGVI_MAPPING")]
    assert autograb.requests == []
    with pipeline.open_state() as state:
        [(_, lines)] = explain_listings(pipeline.settings, pipeline.lake, state, VIN).listings
    assert {label for label, _ in lines} & {"Imported", "Autograb"} == {"Imported"}


def test_import_key_file_keeps_real_responses_and_marks_provider_stale(pipeline, autograb, publish):
    autograb.stub_vin(VIN, COROLLA)
    publish(f"id,vin\nA,{VIN}\nB,{OTHER_VIN}\n")
    responses = read_cache(pipeline)
    content = f"vin,agvi,vehicle_key\n{VIN},,{HILUX}\n{OTHER_VIN},,{HILUX}\n,42,{HILUX}\n"
    import_key_file(pipeline.settings, pipeline.write_file("keys.csv", content))
    imported, *others = read_cache(pipeline)
    assert (imported[:2], others) == (("agvi", "42"), responses)
    assert StaleCause.INVALIDATED in pipeline.get_stale_status().causes


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_import_keys_skips_conflicts_and_is_idempotent(pipeline, backends, database):
    if database == "postgresql":
        backends.use_postgresql_state()
    expected_outcomes = {
        f"{VIN},it's,{COROLLA}": "imported",
        f"{VIN.lower()},,{COROLLA.lower()}": "imported",
        f"{OTHER_VIN},1,{HILUX}": "conflicting",
        f"{OTHER_VIN},,{RANGER}": "conflicting",
        f"{VIN},,incorrect_key": "invalid",
        f"SHORT,,{HILUX}": "invalid",
    }
    assert import_rows(pipeline, *expected_outcomes) == list(expected_outcomes.values())
    entries = read_cache(pipeline)
    assert [(code, key) for _, code, _, key, _ in entries] == [("it's", COROLLA), (VIN, COROLLA)]
    outcomes = import_rows(pipeline, f"{VIN},,{COROLLA}", f",it's,{HILUX}")
    assert outcomes == ["already_cached", "conflicting"]
    assert read_cache(pipeline) == entries


def test_lookup_plan_imported_key_is_no_evidence_that_api_works(pipeline):
    import_rows(pipeline, f"{VIN},,{COROLLA}")
    with pipeline.open_state() as state:
        lookups = pl.DataFrame({"kind": ["vin"], "code": [VIN]})
        plan = AutograbService(state, pipeline.settings).plan_lookups(lookups)
    assert plan.get_pending_lookups() == ([], [])
    assert not plan.has_key()


@pytest.mark.parametrize("content", [None, f"vin,redbook_vehicle_key\n{VIN},{COROLLA}\n"])
def test_import_key_file_missing_file_or_column_raises_usage_error(pipeline, content):
    if content:
        pipeline.write_file("keys.csv", content)
    with pytest.raises(UsageError, match=r"keys\.csv"):
        import_key_file(pipeline.settings, pipeline.path / "keys.csv")
