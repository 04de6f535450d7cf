import pytest

from stock_pipeline.actions.override import change_override
from stock_pipeline.errors import UsageError
from stock_pipeline.factories import create_planner
from stock_pipeline.reference.overrides_editor import OverrideTarget
from stock_pipeline.schemas.reference_tables import OVERRIDES
from stock_pipeline.storage.sources.editable import LocalEditableFile
from stock_pipeline_tests.support.harness import COROLLA, HILUX, RANGER, REFERENCE_CSV
from stock_pipeline_tests.support.scripted_autograb import make_vin
from stock_pipeline_tests.support.step_runner import StepRunner

VIN, OTHER_VIN = make_vin(1), make_vin(2)
BY_VIN, BY_LISTING = OverrideTarget(VIN.lower()), OverrideTarget(None, "DMS", "d1", "A")


@pytest.fixture
def apply_override(pipeline):
    """Return a function that changes an override, and loads the overrides table."""
    with pipeline.open_state() as state:

        def change_and_load_override(target, key=None, remove=False):
            planner = create_planner(pipeline.settings, state)
            result = change_override(planner, target, key, None, remove=remove)
            StepRunner(pipeline.settings, state).refresh_references([OVERRIDES])
            return result

        yield change_and_load_override


def make_feed(vin):
    return f"dealer_id,stock_no,vin,redbook\nD1,A,{vin},{COROLLA}\n"


def test_change_override_listing_precedes_vin_and_skips_reused_stock_number(
    pipeline, publish, apply_override
):
    publish(make_feed(VIN))
    assert apply_override(BY_LISTING, HILUX.lower()).values["listing_count"] == 1
    assert apply_override(BY_VIN, RANGER).values["listing_count"] == 0
    publish()
    assert pipeline.get_outcomes() == {"A": HILUX}
    publish(make_feed(OTHER_VIN))
    assert pipeline.get_outcomes() == {"A": COROLLA}
    apply_override(BY_LISTING, remove=True)
    publish(make_feed(VIN))
    assert pipeline.get_outcomes() == {"A": RANGER}


@pytest.mark.usefixtures("publish")
def test_change_override_invalid_request_raises_and_keeps_file(pipeline, apply_override):
    content = f"vehicle_key,replaces_key\n{RANGER},{COROLLA}\n"
    path = pipeline.write_file("overrides.csv", content)
    for target, key, remove in [
        (BY_VIN, "AUVNOPE", False),
        (BY_VIN, COROLLA, False),  # retired
        (BY_VIN, " ", False),
        (OverrideTarget("TBA"), HILUX, False),
        (BY_VIN, None, True),  # has no override
        (BY_LISTING, HILUX, False),  # an unknown provider
        (BY_LISTING._replace(vin=VIN), HILUX, False),
        (BY_LISTING._replace(dealer_id=None), HILUX, False),
    ]:
        with pytest.raises(UsageError):
            apply_override(target, key, remove)
    assert path.read_text() == content


@pytest.mark.usefixtures("publish")
def test_change_override_truncated_file_raises(pipeline, apply_override):
    path = pipeline.write_file("overrides.csv", "vin,vehicle_key\n")
    apply_override(BY_VIN, HILUX)
    path.write_bytes(truncated_content := path.read_bytes()[:-4])
    with pytest.raises(UsageError):
        apply_override(OverrideTarget(OTHER_VIN), HILUX)
    assert path.read_bytes() == truncated_content


@pytest.mark.usefixtures("publish")
def test_change_override_concurrent_edit_and_unloaded_catalogue_row_are_both_used(
    pipeline, apply_override, monkeypatch
):
    catalogue = f"{REFERENCE_CSV['redbook_vehicles']}AUVNEW,Kia,Rio,2024,Hatch\n"
    pipeline.write_reference("redbook_vehicles", catalogue)
    concurrent_content = f"vin,vehicle_key\n{OTHER_VIN},{RANGER}\n"
    read_revision = LocalEditableFile.read_revision

    def read_and_edit(_file):
        monkeypatch.setattr(LocalEditableFile, "read_revision", read_revision)
        pipeline.write_file("overrides.csv", concurrent_content)

    monkeypatch.setattr(LocalEditableFile, "read_revision", read_and_edit)
    apply_override(BY_VIN, "AUVNEW")
    assert (pipeline.path / "overrides.csv").read_text() == f"{concurrent_content}{VIN},AUVNEW\n"
