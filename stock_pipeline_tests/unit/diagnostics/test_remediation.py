from stock_pipeline.diagnostics.remediation import REMEDIATIONS
from stock_pipeline.schemas.enums import RejectionReason


def test_remediations_cover_every_rejection_reason():
    assert REMEDIATIONS.keys() == set(RejectionReason)
