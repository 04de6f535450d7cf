"""Secrets that neither the state database nor the lake reveals alone.

The state database stores the AES-GCM ciphertext, and the caller stores the key in the lake.
"""

import hashlib
import secrets

import sqlalchemy as sa
from Crypto.Cipher import AES

from stock_pipeline.storage.state.database import StateDatabase
from stock_pipeline.storage.state.schema import encrypted_secrets

_NONCE = bytes(12)  # a constant nonce is safe because each key encrypts one message
_TAG_BYTES = 16
_SELECT_CIPHERTEXT = sa.select(encrypted_secrets.c.ciphertext).filter_by(
    key_sha256=sa.bindparam("digest")
)


def encrypt_secret(state: StateDatabase, secret: bytes) -> str:
    """Store `secret` under a new random key, and return that key in hexadecimal."""
    key = secrets.token_hex(32)
    cipher = AES.new(bytes.fromhex(key), AES.MODE_GCM, nonce=_NONCE)
    ciphertext, tag = cipher.encrypt_and_digest(secret)
    row = {"key_sha256": _hash_key(key), "ciphertext": tag + ciphertext}
    with state.begin_transaction() as connection:
        connection.execute(encrypted_secrets.insert(), row)
    return key


def decrypt_secret(state: StateDatabase, key: str) -> bytes | None:
    """Return the secret that is stored under `key`, or None if `state` does not have it."""
    with state.connect() as connection:
        stored = connection.scalar(_SELECT_CIPHERTEXT, {"digest": _hash_key(key)})
    if stored is None:
        return None
    cipher = AES.new(bytes.fromhex(key), AES.MODE_GCM, nonce=_NONCE)
    return cipher.decrypt_and_verify(stored[_TAG_BYTES:], stored[:_TAG_BYTES])


def _hash_key(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
