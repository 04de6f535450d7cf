import polars as pl
import pytest

from stock_pipeline.checks.monitoring import check_dealer_share_rise, check_unresolved_share
from stock_pipeline.schemas.published_tables import MONITORING
from stock_pipeline.settings.operations import CheckSettings

SETTINGS = CheckSettings()
REASONS = pl.Series("reason", ["legacy_key_unmapped"] * 30)


def make_monitoring_rows(**counts_by_dealer):
    """Return one row per dealer, from a tuple of its resolved and unresolved counts."""
    rows = [
        {
            "provider": "dms",
            "dealer_id": dealer_id,
            "listings": resolved_count + unresolved_count,
            "resolved": resolved_count,
            "unresolved": unresolved_count,
        }
        for dealer_id, (resolved_count, unresolved_count) in counts_by_dealer.items()
    ]
    return pl.DataFrame(rows, MONITORING.schema)


@pytest.mark.parametrize("counts", [(90, 10), (0, 49), (0, 0)])
def test_check_unresolved_share_within_threshold_or_below_min_listings_passes(counts):
    assert check_unresolved_share(make_monitoring_rows(D1=counts), REASONS, SETTINGS).passed


@pytest.mark.parametrize(
    ("counts", "is_error"),
    [((89, 11), False), ((75, 25), False), ((74, 26), True), ((0, 50), True)],
)
def test_check_unresolved_share_above_threshold_fails_with_its_severity(counts, is_error):
    result = check_unresolved_share(make_monitoring_rows(D1=counts), REASONS, SETTINGS)
    assert (result.passed, result.is_error) == (False, is_error)
    assert result.metrics == {"unresolved_share": counts[1] / sum(counts)}


def test_check_unresolved_share_many_dealers_reports_three_most_affected():
    rows = make_monitoring_rows(A=(50, 0), B=(0, 5), C=(9, 20), D=(0, 10), E=(0, 10))
    assert check_unresolved_share(rows, REASONS, SETTINGS).affected_ids == ["C", "D", "E"]


def test_check_unresolved_share_failure_reports_dealer_counts_and_reasons():
    rows = make_monitoring_rows(Good=(50, 0), Bad=(20, 30))
    result = check_unresolved_share(rows, REASONS, SETTINGS)
    assert result.affected_ids == ["Bad"]
    assert "Bad (30 of 50;" in result.message
    assert "report --provider dms --dealer Bad" in result.message
    assert "legacy_key_unmapped (30)" in result.message


@pytest.mark.parametrize(
    ("previous_counts", "latest_counts", "expected_ids"),
    [
        pytest.param((90, 10), (70, 30), ["D1"], id="at_threshold"),
        pytest.param((90, 10), (71, 29), [], id="below_threshold"),
        pytest.param((30, 70), (30, 70), [], id="high_but_constant"),
        pytest.param((5, 0), (0, 5), ["D1"], id="five_unresolved"),
        pytest.param((5, 0), (1, 4), [], id="four_unresolved"),
    ],
)
def test_check_dealer_share_rise_fails_only_from_20_points(
    previous_counts, latest_counts, expected_ids
):
    result = check_dealer_share_rise(
        make_monitoring_rows(D1=latest_counts), make_monitoring_rows(D1=previous_counts), SETTINGS
    )
    assert (result.passed, result.affected_ids) == (not expected_ids, expected_ids)


def test_check_dealer_share_rise_failure_reports_both_shares():
    latest, previous = make_monitoring_rows(D1=(35, 15)), make_monitoring_rows(D1=(50, 0))
    assert "D1 (0% to 30%;" in check_dealer_share_rise(latest, previous, SETTINGS).message


def test_check_dealer_share_rise_without_history_passes():
    latest = make_monitoring_rows(D1=(0, 50))
    assert check_dealer_share_rise(latest, make_monitoring_rows(), SETTINGS).passed
