"""Decrypt encrypted Redbook keys with DES-CBC, trying each monthly cipher key in turn."""

import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import reduce
from typing import Literal

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from Crypto.Cipher import DES
from Crypto.Util.strxor import strxor

from stock_pipeline.resolution.tiers import is_encrypted
from stock_pipeline.schemas.declarations import DAY, TEXT
from stock_pipeline.schemas.intermediate_tables import DECRYPTED

# Maps distinct ciphertexts to a `_CANDIDATE_SCHEMA` frame with one row per plausible plaintext,
# in order of preference. A null plaintext means that only the last block is plausible.
type Decryptor = Callable[[pl.Series], pl.DataFrame]

_CANDIDATE_SCHEMA = pl.Schema({"key": TEXT, "decrypted_key": TEXT, "cipher_key_date": DAY})

# A plausible plaintext has 8 to 15 characters, so PKCS#7 always pads it to two blocks.
_CIPHERTEXT_SIZE = 2 * DES.block_size
_BLOCK_TYPE = pa.binary(DES.block_size)
_CIPHERTEXT_SCHEMA = pa.schema({"key": pa.string(), "first": _BLOCK_TYPE, "last": _BLOCK_TYPE})
_PARITY_BITS = 0x01010101_01010101
_PADDING = bytes(range(1, DES.block_size + 1))
_KEY_CHARACTERS = (string.ascii_letters + string.digits + "_-").encode()
# Translating a block with this table gives its shape: "c" for each key character, and the padding.
_SHAPE_TABLE = bytes(
    ord("c") if byte in _KEY_CHARACTERS else byte if byte in _PADDING else 0 for byte in range(256)
)
_FIRST_BLOCK_SHAPES = pa.array([b"c" * DES.block_size], _BLOCK_TYPE)
_LAST_BLOCK_SHAPES = pa.array(
    [(bytes([size]) * size).rjust(DES.block_size, b"c") for size in _PADDING], _BLOCK_TYPE
)


@dataclass(frozen=True)
class CipherKey:
    secret: bytes = field(repr=False)
    effective_date: date | None


def decrypt_keys(enriched: pl.DataFrame, decryptor: Decryptor) -> pl.DataFrame:
    """Add the plaintext that `decryptor` finds for each encrypted key in `enriched`.

    If it finds two different plaintexts, `decrypted_key` is null and `decryptions_disagree` is set.
    """
    is_ambiguous = pl.col("decryptions_disagree")
    plaintexts = (
        decryptor(enriched["key"].to_frame().filter(is_encrypted()).to_series().unique())
        .group_by("key")
        .agg(
            pl.first("decrypted_key", "cipher_key_date"),
            decryptions_disagree=pl.col("decrypted_key").n_unique() > 1,
        )
        .with_columns(pl.when(~is_ambiguous).then(pl.col("decrypted_key", "cipher_key_date")))
    )
    joined = enriched.join(plaintexts, on="key", how="left", maintain_order="left")
    return DECRYPTED.conform_frame(joined.with_columns(is_ambiguous.fill_null(False)))


def build_des_decryptor(
    cipher_keys: Sequence[CipherKey], encoding: Literal["auto", "base64", "hex"], iv: bytes | None
) -> Decryptor:
    """Return a DES-CBC decryptor for ciphertexts that are written in `encoding`.

    `cipher_keys` must be sorted newest first. If `iv` is None, each cipher key is its own IV.
    """
    # DES ignores the low (parity) bit of each key byte, but the IV does not. Cipher keys that
    # differ only in those bits can all give a plausible plaintext, so they are tried as a group.
    # Any other key gives one with a probability of about 1e-11, so a match ends the search.
    equivalent_keys: dict[int, list[CipherKey]] = {}
    for cipher_key in cipher_keys:
        effective_key = int.from_bytes(cipher_key.secret) | _PARITY_BITS
        equivalent_keys.setdefault(effective_key, []).append(cipher_key)
    encodings: list[Literal["base64", "hex"]] = (
        ["base64", "hex"] if encoding == "auto" else [encoding]
    )

    def decrypt_ciphertexts(ciphertexts: pl.Series) -> pl.DataFrame:
        # No text has the size of a ciphertext in both encodings.
        decoded = [pl.col("key").str.decode(name, strict=False) for name in encodings]
        ciphertext = pl.coalesce(
            pl.when(binary.bin.size() == _CIPHERTEXT_SIZE).then(binary) for binary in decoded
        )
        rows = ciphertexts.to_frame("key").with_columns(ciphertext=ciphertext).drop_nulls()
        remaining = rows.select(
            "key",
            first=pl.col("ciphertext").bin.head(DES.block_size),
            last=pl.col("ciphertext").bin.tail(DES.block_size),
        ).to_arrow()
        remaining = remaining.cast(_CIPHERTEXT_SCHEMA).combine_chunks()
        # The loop uses Arrow's kernels, because a Polars query per cipher key costs more than DES.
        matches = []
        for key_group in equivalent_keys.values():
            if not remaining.num_rows:
                break
            group_matches, is_decrypted = _decrypt_batch(remaining, key_group, iv)
            matches += group_matches
            if group_matches:
                remaining = remaining.filter(pc.invert(is_decrypted))
        if not matches:
            return _CANDIDATE_SCHEMA.to_frame()
        plaintext = pl.when("is_plausible").then(pl.col("first") + pl.col("last")).cast(TEXT)
        is_unresolved = pl.col("key").is_in(pl.Series(remaining["key"], dtype=TEXT).implode())
        return (
            pl.DataFrame(pa.concat_tables(matches).combine_chunks())
            .filter(pl.col("is_plausible") | is_unresolved)
            .select(
                "key",
                decrypted_key=plaintext.str.strip_chars_end(_PADDING.decode()),
                cipher_key_date="cipher_key_date",
            )
        )

    return decrypt_ciphertexts


def build_mock_decryptor(mappings: pl.DataFrame) -> Decryptor:
    """Return a test-mode decryptor that looks each ciphertext up in `mappings`.

    A ciphertext that is not in `mappings` is not decrypted: there is no fallback to DES.
    """
    candidates = mappings.drop_nulls().select(
        key="encrypted_key", decrypted_key="decrypted_key", cipher_key_date=pl.lit(None, DAY)
    )
    return lambda ciphertexts: candidates.join(
        ciphertexts.to_frame("key"), on="key", how="semi", maintain_order="left"
    )


def _decrypt_batch(
    batch: pa.Table, key_group: Sequence[CipherKey], iv: bytes | None
) -> tuple[list[pa.Table], pa.Array]:
    """Decrypt the rows of `batch` whose last block is plausible, with each key of `key_group`.

    Also return, for each row of `batch`, whether any of the keys gives a plausible plaintext.
    """
    # CBC decryption is ECB decryption followed by an XOR with the previous ciphertext block (the
    # IV for the first block). Applying the XOR separately lets one DES call process every row.
    # The IV affects only the first block, so the last block alone identifies the key group.
    cipher = DES.new(key_group[0].secret, DES.MODE_ECB)
    last = strxor(cipher.decrypt(_to_bytes(batch["last"])), _to_bytes(batch["first"]))
    is_match = _has_shape(last, _LAST_BLOCK_SHAPES)
    if not is_match.true_count:
        return [], is_match
    rows = batch.filter(is_match)
    ecb_output, matches = cipher.decrypt(_to_bytes(rows["first"])), []
    for cipher_key in key_group:
        first = strxor(ecb_output, (iv or cipher_key.secret) * rows.num_rows)
        key_date = pa.scalar(cipher_key.effective_date, pa.date32())
        columns = {
            "key": rows["key"],
            "first": _to_blocks(first),
            "last": _to_blocks(last).filter(is_match),
            "is_plausible": _has_shape(first, _FIRST_BLOCK_SHAPES),
            "cipher_key_date": pa.repeat(key_date, rows.num_rows),
        }
        matches.append(pa.table(columns))
    is_plausible = reduce(pc.or_, (match["is_plausible"].chunk(0) for match in matches))
    return matches, pc.replace_with_mask(is_match, is_match, is_plausible)


def _has_shape(blocks: bytes, shapes: pa.Array) -> pa.Array:
    return pc.is_in(_to_blocks(blocks.translate(_SHAPE_TABLE)), shapes)


def _to_blocks(data: bytes) -> pa.Array:
    block_count = len(data) // DES.block_size
    return pa.Array.from_buffers(_BLOCK_TYPE, block_count, [None, pa.py_buffer(data)])


def _to_bytes(blocks: pa.ChunkedArray) -> bytes:
    array = blocks.combine_chunks()
    return bytes(
        array.buffers()[1].slice(array.offset * DES.block_size, len(array) * DES.block_size)
    )
