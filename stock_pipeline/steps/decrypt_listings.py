"""`decrypted_keys`: decrypt the keys that feeds supply in encrypted form."""

import logging

import polars as pl

from stock_pipeline.errors import InvalidFileError, PipelineError
from stock_pipeline.reference.parsers import TableFile, read_table
from stock_pipeline.reference.sources import deserialize_cipher_keys
from stock_pipeline.resolution.decryption import (
    Decryptor,
    build_des_decryptor,
    build_mock_decryptor,
    decrypt_keys,
)
from stock_pipeline.resolution.tiers import is_encrypted
from stock_pipeline.schemas.datasets import DecryptionMetadata, LookupMetadata, ReferenceMetadata
from stock_pipeline.schemas.reference_tables import CIPHER_KEYS
from stock_pipeline.settings.models import Settings
from stock_pipeline.steps.input_versions import get_settings_versions
from stock_pipeline.steps.load_reference import read_secret
from stock_pipeline.storage.lake.dataset import Dataset, merge_input_versions
from stock_pipeline.storage.state.database import StateDatabase

logger = logging.getLogger(__name__)


def decrypt_listings(
    provider: str,
    enriched: Dataset[LookupMetadata],
    cipher_keys: Dataset[ReferenceMetadata],
    settings: Settings,
    state: StateDatabase,
) -> Dataset[DecryptionMetadata]:
    rows = decrypt_keys(enriched.rows, build_decryptor(read_secret(cipher_keys, state), settings))
    if path := settings.decrypt.mock_mappings:
        logger.warning(f"Test mode: decrypt.mock_mappings={path} replaces the real cipher.")
    counts = rows.select(
        encrypted_count=is_encrypted().sum(),
        failed_count=(is_encrypted() & pl.col("decrypted_key").is_null()).sum(),
        wrong_iv_count=(
            pl.col("decrypted_key").is_null() & pl.col("cipher_key_date").is_not_null()
        ).sum(),
    )
    return Dataset(
        {"rows": rows},
        DecryptionMetadata(**counts.row(0, named=True)),
        merge_input_versions(
            enriched.input_versions,
            cipher_keys.input_versions,
            get_settings_versions(settings, provider),
        ),
    )


def build_decryptor(secret: bytes | None, settings: Settings) -> Decryptor:
    """Return the DES decryptor for the cipher keys in `secret`, or the mock in `settings`."""
    options = settings.decrypt
    if options.mock_mappings:
        return build_mock_decryptor(_read_mock_mappings(settings))
    if secret is None:
        raise PipelineError(
            f"The state database does not have the cipher keys. Materialise {CIPHER_KEYS.name}."
        )
    iv = None if options.iv == "key" else bytes.fromhex(options.iv)
    return build_des_decryptor(deserialize_cipher_keys(secret), options.encoding, iv)


def _read_mock_mappings(settings: Settings) -> pl.DataFrame:
    path = settings.resolve_path(settings.decrypt.mock_mappings)
    columns = ["encrypted_key", "decrypted_key"]
    try:
        return read_table(TableFile(path.name, path.read_bytes()), columns)[columns]
    except InvalidFileError as error:
        raise PipelineError(
            f"decrypt.mock_mappings={path} cannot be used: {error}. "
            "Correct the file, or remove the setting."
        ) from None
