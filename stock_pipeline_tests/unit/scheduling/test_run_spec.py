import pickle

import pytest

from stock_pipeline.scheduling.run_spec import CAUSE_TAG, JobName, RunSpec
from stock_pipeline.schemas.reference_tables import REFERENCE_TABLES


def test_from_provider_without_options_has_no_config_or_tags():
    spec = RunSpec.from_provider("dms")
    assert (spec.job_name, spec.provider) == (JobName.PUBLISH_STOCK, "dms")
    assert (spec.run_config, spec.tags) == ({"ops": {}}, {})


def test_from_provider_with_options_configures_ingestion_and_tags_cause():
    spec = RunSpec.from_provider("dms", "a cause", settled_before=5.0)
    assert spec.run_config == {"ops": {"raw_feed_files": {"config": {"settled_before": 5.0}}}}
    assert spec.tags == {CAUSE_TAG: "a cause"}


@pytest.mark.parametrize("accept_shrunken", [False, True])
def test_from_reference_config_configures_every_reference_table(accept_shrunken):
    spec = RunSpec.from_reference_config(accept_shrunken=accept_shrunken)
    assert (spec.job_name, spec.provider) == (JobName.REFRESH_REFERENCE, None)
    assert spec.op_config == {
        table.name: {"accept_shrunken": accept_shrunken} for table in REFERENCE_TABLES
    }


def test_label_is_provider_or_unique_to_job():
    labels = [RunSpec(name).label for name in JobName if name is not JobName.PUBLISH_STOCK]
    assert len(set(labels)) == len(JobName) - 1
    assert RunSpec.from_provider("dms").label == "dms"


def test_run_id_differs_between_specs():
    assert RunSpec.from_provider("dms").run_id != RunSpec.from_provider("dms").run_id


def test_run_spec_pickled_for_worker_keeps_run_id():
    spec = RunSpec.from_provider("dms")
    assert pickle.loads(pickle.dumps(spec)).run_id == spec.run_id
