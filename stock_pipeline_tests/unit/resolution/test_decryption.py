import base64
from datetime import date

import polars as pl
import pytest
from Crypto.Cipher import DES
from Crypto.Util.Padding import pad
from hypothesis import given
from hypothesis import strategies as st

from stock_pipeline.demo.catalogue import encrypt_key
from stock_pipeline.resolution.decryption import (
    CipherKey,
    build_des_decryptor,
    build_mock_decryptor,
    decrypt_keys,
)
from stock_pipeline.schemas.intermediate_tables import ENRICHED

DECEMBER, OCTOBER = date(2026, 12, 1), date(2026, 10, 1)
CIPHER_KEYS = [CipherKey(b"Decembr!", DECEMBER), CipherKey(b"0ctober#", OCTOBER)]
NOT_DECRYPTED = (None, None, False)
MOCK_MAPPINGS = pl.DataFrame({"encrypted_key": ["X" * 16], "decrypted_key": ["TOYO21BB"]})


def decrypt_to_rows(keys, decryptor=None):
    """Return (`decrypted_key`, `cipher_key_date`, `decryptions_disagree`) for each of `keys`."""
    enriched = pl.DataFrame([{"key": key} for key in keys], ENRICHED.schema)
    decryptor = decryptor or build_des_decryptor(CIPHER_KEYS, "base64", None)
    decrypted = decrypt_keys(enriched, decryptor)
    return decrypted.select("decrypted_key", "cipher_key_date", "decryptions_disagree").rows()


def test_decrypt_keys_current_and_rotated_cipher_keys_decrypts_both():
    keys = [encrypt_key("AUVTOYO2020AAAA", "Decembr!"), encrypt_key("TOYO21BB", "0ctober#")]
    assert decrypt_to_rows(keys) == [
        ("AUVTOYO2020AAAA", DECEMBER, False),
        ("TOYO21BB", OCTOBER, False),
    ]


@pytest.mark.parametrize(
    "key",
    [
        pytest.param(encrypt_key("AUVTOYO2020AAAA", "Unknown?"), id="unknown_cipher_key"),
        pytest.param(encrypt_key("SHORT12", "Decembr!") + "AAAAAAAA", id="trailing_garbage"),
        pytest.param(encrypt_key("AUVTOYO2020AAAAX", "Decembr!"), id="plaintext_too_long"),
        pytest.param(encrypt_key("HAS SPACE 1", "Decembr!"), id="invalid_character"),
        pytest.param("this is not base64 at all", id="invalid_base64"),
        pytest.param("AUVTOYO2020AAAA", id="not_encrypted"),
    ],
)
def test_decrypt_keys_no_plausible_plaintext_returns_null(key):
    assert decrypt_to_rows([key]) == [NOT_DECRYPTED]


@pytest.mark.parametrize(
    "padded_plaintext",
    [
        pytest.param(b"SHORT12" + b"\x09" * 9, id="plaintext_too_short"),
        pytest.param(b"AUVTOYO2020AA\x01\x02\x03", id="inconsistent_padding"),
        pytest.param(b"AUVTOYO2020AAAAX", id="no_padding"),
    ],
)
def test_decrypt_keys_two_blocks_with_invalid_padding_returns_null(padded_plaintext):
    ciphertext = DES.new(b"Decembr!", DES.MODE_CBC, iv=b"Decembr!").encrypt(padded_plaintext)
    assert decrypt_to_rows([base64.b64encode(ciphertext).decode()]) == [NOT_DECRYPTED]


def test_decrypt_keys_cipher_keys_differing_in_parity_bit_reports_disagreement():
    cipher_keys = [CipherKey(b"Month002", DECEMBER), CipherKey(b"Month003", OCTOBER)]
    decryptor = build_des_decryptor(cipher_keys, "base64", None)
    key = encrypt_key("AUVTOYO2020AAAA", "Month003")
    assert decrypt_to_rows([key], decryptor) == [(None, None, True)]


def test_des_decryptor_explicit_iv_and_hex_encoding_decrypts():
    cipher = DES.new(b"0ctober#", DES.MODE_CBC, iv=bytes(8))
    key = cipher.encrypt(pad(b"TOYO21BB", 8)).hex().upper()
    decryptor = build_des_decryptor(CIPHER_KEYS, "hex", bytes(8))
    assert decrypt_to_rows([key], decryptor) == [("TOYO21BB", OCTOBER, False)]


def test_mock_decryptor_mapped_key_returns_mapped_plaintext():
    decryptor = build_mock_decryptor(MOCK_MAPPINGS)
    assert decrypt_to_rows(["X" * 16], decryptor) == [("TOYO21BB", None, False)]


def test_mock_decryptor_unmapped_key_returns_null():
    decryptor = build_mock_decryptor(MOCK_MAPPINGS)
    assert decrypt_to_rows([encrypt_key("TOYO21BB", "Decembr!")], decryptor) == [NOT_DECRYPTED]


def test_cipher_key_repr_omits_secret():
    assert "Decembr" not in repr(CipherKey(b"Decembr!", DECEMBER))


@given(
    st.lists(
        st.tuples(
            st.from_regex(r"[A-Za-z0-9_-]{8,15}", fullmatch=True), st.sampled_from(CIPHER_KEYS)
        ),
        min_size=1,
    )
)
def test_decrypt_keys_batch_of_separately_encrypted_keys_round_trips(pairs):
    keys = [encrypt_key(plaintext, cipher_key.secret.decode()) for plaintext, cipher_key in pairs]
    assert decrypt_to_rows(keys) == [
        (plaintext, cipher_key.effective_date, False) for plaintext, cipher_key in pairs
    ]


# Only 16-byte values reach DES, so generate that size explicitly.
@given(
    st.lists(st.binary(min_size=16, max_size=16) | st.binary(min_size=12, max_size=32), min_size=1)
)
def test_decrypt_keys_random_bytes_returns_null(ciphertexts):
    keys = [base64.b64encode(ciphertext).decode() for ciphertext in ciphertexts]
    assert decrypt_to_rows(keys) == [NOT_DECRYPTED] * len(keys)


def test_decrypt_keys_auto_encoding_reads_each_row_in_its_own_encoding():
    base64_key = encrypt_key("AUVTOYO2020AAAA", "Decembr!")
    hex_key = base64.b64decode(base64_key).hex()
    decryptor = build_des_decryptor(CIPHER_KEYS, "auto", None)
    rows = decrypt_to_rows([base64_key, hex_key, hex_key.upper(), hex_key[:-1]], decryptor)
    assert rows == [("AUVTOYO2020AAAA", DECEMBER, False)] * 3 + [NOT_DECRYPTED]


@pytest.mark.parametrize("plaintext", ["AUVTOYO2020AAAA", "TOYO21BB"])
def test_decrypt_keys_wrong_iv_identifies_cipher_key_without_plaintext(plaintext):
    decryptor = build_des_decryptor(CIPHER_KEYS, "auto", bytes(8))
    rows = decrypt_to_rows([encrypt_key(plaintext, "0ctober#")], decryptor)
    assert rows == [(None, OCTOBER, False)]
