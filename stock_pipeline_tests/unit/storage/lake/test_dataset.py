from stock_pipeline.storage.lake.dataset import merge_input_versions


def test_merge_input_versions_consistent_mappings_returns_union():
    merged = merge_input_versions({"files": "1", "day": "2"}, {"files": "1", "parser": "3"})
    assert merged == {"files": "1", "day": "2", "parser": "3"}


def test_merge_input_versions_conflict_matches_neither_version():
    merged = merge_input_versions({"files": "1", "day": "3"}, {"files": "2", "day": "3"})
    assert merged["files"] not in {"1", "2"}
    assert merged["day"] == "3"


def test_merge_input_versions_conflict_survives_later_merges():
    conflicting = merge_input_versions({"files": "1"}, {"files": "2"})
    assert merge_input_versions(conflicting, {"files": "2"}, {"files": "2"}) == conflicting
