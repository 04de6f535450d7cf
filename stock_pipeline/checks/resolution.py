"""Checks on lookups and decryption."""

from datetime import date

from stock_pipeline.checks.results import CheckResult
from stock_pipeline.schemas.datasets import DecryptionMetadata, LookupMetadata
from stock_pipeline.schemas.enums import CheckName
from stock_pipeline.schemas.reference_tables import CIPHER_KEYS
from stock_pipeline.settings.operations import CheckSettings


def check_pending_lookups(metadata: LookupMetadata) -> CheckResult:
    count = metadata.pending_count
    message = f"{count:,} listings have a pending lookup. {metadata.pending_message}"
    return CheckResult.from_count(CheckName.PENDING_LOOKUPS, "pending_count", count, message)


def check_autograb_quota(metadata: LookupMetadata, warning_share: float) -> CheckResult:
    if metadata.quota_usage is None:
        return CheckResult(CheckName.AUTOGRAB_QUOTA, True, "Autograb has stated no base quota.")
    request_total, base_quota = metadata.quota_usage
    share = request_total / base_quota
    message = (
        f"This month's {request_total:,} Autograb requests are {share:.0%} of the "
        f"Monthly-Base-Request-Quota of {base_quota:,}, which the contract includes."
    )
    metrics: dict[str, float] = {"request_total": request_total, "base_quota": base_quota}
    return CheckResult(CheckName.AUTOGRAB_QUOTA, share < warning_share, message, metrics=metrics)


def check_failed_decryption(
    metadata: DecryptionMetadata, newest_key_date: date, settings: CheckSettings
) -> CheckResult:
    failed_count, encrypted_count = metadata.failed_count, metadata.encrypted_count
    message = (
        f"{failed_count:,} of {encrypted_count:,} encrypted keys could not be decrypted. "
        f"The newest cipher key has effective_date={newest_key_date}."
    )
    if metadata.wrong_iv_count:
        message += (
            f" For {metadata.wrong_iv_count:,}, a cipher key gives valid padding but no plausible "
            "first block, so decrypt.iv is the likely cause. Check it against your contract."
        )
    if failed_count > metadata.wrong_iv_count:
        message += f" If Redbook has issued a later one, add it to {CIPHER_KEYS.name}."
    passed = failed_count <= settings.decrypt_failed_share * encrypted_count
    return CheckResult(
        CheckName.FAILED_DECRYPTION, passed, message, metrics={"failed_count": failed_count}
    )
