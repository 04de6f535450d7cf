"""Loading the catalogue from VEVehicle, VEMake and VEFamily."""

import sys

import pytest

from stock_pipeline import factories
from stock_pipeline.errors import PipelineError
from stock_pipeline.schemas.datasets import REFERENCE_DATASETS
from stock_pipeline.schemas.reference_tables import VEHICLES
from stock_pipeline.steps.load_reference import load_reference_table
from stock_pipeline_tests.support.harness import COROLLA, HILUX, RANGER, REFERENCE_CSV

VEHICLE_HEADER = "VehicleKey,MakeCode,FamilyCode,YearGroup,TradeMin\n"
TABLES = {
    "VEVehicle": (
        f"{VEHICLE_HEADER}{COROLLA},TOYO,COROLLA,2020,900\n{HILUX},TOYO,HILUX,2021,900\n"
        f"{RANGER},FORD,RANGER,2022,900\n"
    ),
    "VEMake": "MakeCode,Description\nTOYO,Toyota\nFORD,Ford\n",
    "VEFamily": (
        "MakeCode,FamilyCode,Description\nTOYO,COROLLA,Corolla\nTOYO,HILUX,HiLux\n"
        "FORD,RANGER,Ranger\n"
    ),
}
EXPECTED_ROWS = {
    (COROLLA, "Toyota", "Corolla", 2020, "TOYO", "COROLLA"),
    (HILUX, "Toyota", "HiLux", 2021, "TOYO", "HILUX"),
    (RANGER, "Ford", "Ranger", 2022, "FORD", "RANGER"),
}


@pytest.fixture
def load_catalogue(pipeline):
    (pipeline.path / f"reference/{VEHICLES.name}.csv").unlink()
    for name, text in TABLES.items():
        pipeline.write_reference(name, text)

    def load_and_commit(accept_shrunken=False):
        sources, lake = factories.create_reference_sources(pipeline.settings), pipeline.lake
        dataset = load_reference_table(
            VEHICLES, sources, lake, state, accept_shrunken=accept_shrunken
        )
        lake.commit_dataset(REFERENCE_DATASETS[VEHICLES], None, dataset)
        return dataset

    with pipeline.open_state() as state:
        yield load_and_commit


def get_source_version(pipeline):
    return factories.create_reference_sources(pipeline.settings).find_tables()[VEHICLES].version


@pytest.mark.parametrize("source", ["directory", "s3", "snowflake"])
def test_load_reference_table_redbook_tables_build_catalogue(
    pipeline, load_catalogue, request, source
):
    if source == "snowflake":
        request.getfixturevalue("backends").use_snowflake_reference()
    elif source == "s3":
        bucket = request.getfixturevalue("bucket")
        for name, text in TABLES.items():
            bucket.put_object(Key=f"redbook/{name.upper()}.CSV", Body=text)
        pipeline.update_settings("reference", url=f"s3://{bucket.name}/redbook")
    assert set(load_catalogue().rows.rows()) == EXPECTED_ROWS


def test_load_reference_table_redbook_vehicles_takes_precedence(pipeline, load_catalogue):
    pipeline.write_reference(VEHICLES.name, REFERENCE_CSV[VEHICLES.name])
    assert load_catalogue().rows.columns == [*VEHICLES.names, "body_type"]


@pytest.mark.usefixtures("load_catalogue")
def test_find_tables_change_to_any_redbook_table_changes_version(pipeline):
    versions = {get_source_version(pipeline)}
    for name, text in TABLES.items():
        pipeline.write_reference(name, text + "\n")
        versions.add(get_source_version(pipeline))
    assert len(versions) == 4


def test_load_reference_table_one_missing_redbook_table_raises_with_its_name(
    pipeline, load_catalogue
):
    (pipeline.path / "reference/VEFamily.csv").unlink()
    with pytest.raises(PipelineError) as error:
        load_catalogue()
    assert [name for name in TABLES if name in str(error.value)] == ["VEFamily"]


@pytest.mark.parametrize(
    ("name", "text", "can_be_accepted"),
    [
        ("VEMake", TABLES["VEMake"][:-2], False),
        ("VEFamily", TABLES["VEFamily"].removesuffix("FORD,RANGER,Ranger\n"), True),
        ("VEVehicle", f"{VEHICLE_HEADER}{HILUX},TOYO,HILUX,2021,900\n", True),
    ],
    ids=["truncated", "lost_family", "shrunken"],
)
def test_load_reference_table_damaged_redbook_table_keeps_previous_version(
    pipeline, load_catalogue, name, text, can_be_accepted
):
    load_catalogue()
    pipeline.write_reference(name, text)
    dataset = load_catalogue()
    assert dataset.metadata.error
    assert set(dataset.rows.rows()) == EXPECTED_ROWS
    assert (load_catalogue(accept_shrunken=True).metadata.error is None) == can_be_accepted


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux reports open writers.")
def test_load_reference_table_redbook_table_with_writer_is_read_after_close(
    pipeline, load_catalogue
):
    load_catalogue()
    with (pipeline.path / "reference/VEMake.csv").open("w") as file:
        print(TABLES["VEMake"].replace("Ford", "FoMoCo"), file=file, flush=True)
        assert set(load_catalogue().rows["make"]) == {"Toyota", "Ford"}
    assert set(load_catalogue().rows["make"]) == {"Toyota", "FoMoCo"}
