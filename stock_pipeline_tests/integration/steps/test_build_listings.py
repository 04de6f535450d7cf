"""The audit's baseline after a change to the parser settings."""

from stock_pipeline import factories
from stock_pipeline.schemas.datasets import LISTINGS_DATASET, RAW_FILES_DATASET
from stock_pipeline.steps.build_listings import build_listings
from stock_pipeline.steps.ingest_files import ingest_files
from stock_pipeline.storage.lake.archive import Archive
from stock_pipeline_tests.support.harness import make_feed_csv
from stock_pipeline_tests.support.step_runner import StepRunner


def test_build_listings_settings_change_after_failed_run_still_audits_unpublished_file(pipeline):
    settings, lake = pipeline.settings, pipeline.lake
    with pipeline.open_state() as state:
        runner = StepRunner(settings, state)
        runner.refresh_references()
        pipeline.deliver_file(make_feed_csv("ABCDEFGH"))
        runner.publish_provider()

        pipeline.deliver_file(make_feed_csv("A"))
        files = ingest_files("dms", settings, factories.create_inbox(settings), lake, state)
        lake.commit_dataset(RAW_FILES_DATASET, "dms", files)
        listings = build_listings(
            "dms", files, settings, lake, state, Archive(lake.store, files.rows).read_files
        )
        lake.commit_dataset(LISTINGS_DATASET, "dms", listings)

        pipeline.update_settings("providers.dms", sold_words=["gone"])
        stock = StepRunner(pipeline.settings, state).publish_provider().state.stock
    assert sorted(stock.drop_nulls("held_since")["stock_no"]) == list("BCDEFGH")


def test_build_listings_changed_late_hours_parses_no_file(pipeline):
    pipeline.deliver_file(make_feed_csv("A"))
    with pipeline.open_state() as state:
        for late_hours, parsed_file_count in [(6, 1), (12, 0)]:
            pipeline.update_settings("providers.dms", late_hours=late_hours)
            runner = StepRunner(pipeline.settings, state)
            runner.refresh_references()
            runner.publish_provider()
            listings = pipeline.lake.require_dataset(LISTINGS_DATASET, "dms")
            assert listings.metadata.parsed_file_count == parsed_file_count
