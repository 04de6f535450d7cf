"""The raw archive: every received file, unmodified, in compressed bundles.

One object per file would cost a refresh thousands of `fsync` calls or S3 requests.
"""

import contextlib
import hashlib
import io
import tarfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from compression import zstd

import polars as pl

from stock_pipeline.storage.lake.object_store import ObjectStore
from stock_pipeline.storage.lake.stored_file import DamagedObjectError
from stock_pipeline.storage.remote import map_concurrently

_BUNDLE_SUFFIX = ".tar.zst"
_ZSTD_OPTIONS: Mapping[int, int] = {zstd.CompressionParameter.compression_level: 1}


class Archive:
    """One provider's archived files. Each object is named by the SHA-256 digest of its bytes."""

    def __init__(self, store: ObjectStore, raw_files: pl.DataFrame) -> None:
        """Locate files by the `sha256` and `archive_key` of `raw_files`. A later row wins."""
        self._store = store
        self._index = raw_files[["sha256", "archive_key"]]
        self._intact_keys: set[str] = set()

    def store_files(self, contents: Mapping[str, bytes]) -> dict[str, str]:
        """Make `contents`, by digest, durable, and return the key of the object that has each.

        Known content is stored again only if its object is damaged. It then gets a plain copy,
        which readers find by its digest, so that the recorded keys need no update.
        """
        keys = self._find_keys(contents)
        damaged_keys = self._find_damaged_keys(set(keys.values()))
        for digest in [digest for digest, key in keys.items() if key in damaged_keys]:
            keys[digest] = _get_plain_key(digest)
            self._store.write_object(keys[digest], contents[digest])
        if new_contents := {
            digest: data for digest, data in contents.items() if digest not in keys
        }:
            bundle = _encode_bundle(new_contents)
            key = _get_plain_key(hashlib.sha256(bundle).hexdigest()) + _BUNDLE_SUFFIX
            self._store.write_object(key, bundle)
            self._intact_keys.add(key)
            rows = pl.DataFrame({"sha256": list(new_contents), "archive_key": key})
            self._index = self._index.vstack(rows)
            keys |= dict.fromkeys(new_contents, key)
        return keys

    def read_files(self, digests: Iterable[str]) -> Iterator[bytes]:
        """Yield the content of each of `digests`, in order. Each object is read once."""
        digests = list(digests)
        remaining_counts, digests_by_key = Counter(digests), self.group_by_key(digests)

        def read_members(key: str) -> dict[str, bytes]:
            return {
                digest: content
                for item in self.read_objects(key, digests_by_key[key]).items()
                for digest, content in _decode_object(*item)
                if digest in digests_by_key[key]
            }

        objects = map_concurrently(read_members, digests_by_key, is_remote=self._store.is_remote)
        contents: dict[str, bytes] = {}
        for digest in digests:
            if digest not in contents:
                contents |= next(objects)
            remaining_counts[digest] -= 1
            yield contents[digest] if remaining_counts[digest] else contents.pop(digest)

    def group_by_key(self, digests: Sequence[str]) -> dict[str, set[str]]:
        """Return `digests` by the key of their object, in order of first use."""
        keys, groups = self._find_keys(digests), defaultdict[str, set[str]](set)
        for digest in digests:
            groups[keys.get(digest) or _get_plain_key(digest)].add(digest)
        return groups

    def read_objects(self, key: str, digests: Iterable[str]) -> dict[str, bytes]:
        """Return, by key, the object `key` or, if it is damaged, the plain copies of `digests`."""
        try:
            return {key: self._read_object(key)}
        except DamagedObjectError:
            with contextlib.suppress(DamagedObjectError):
                return {name: self._read_object(name) for name in map(_get_plain_key, digests)}
            raise

    def _read_object(self, key: str) -> bytes:
        if (data := self._store.read_object(key)) is None:
            raise DamagedObjectError(self._store.url, key, "is missing")
        if hashlib.sha256(data).hexdigest() != _get_digest(key):
            raise DamagedObjectError(self._store.url, key, "is corrupt")
        self._intact_keys.add(key)
        return data

    def _find_damaged_keys(self, keys: set[str]) -> set[str]:
        def verify_object(key: str) -> None:
            with contextlib.suppress(DamagedObjectError):
                self._read_object(key)

        unverified_keys = keys - self._intact_keys
        list(map_concurrently(verify_object, unverified_keys, is_remote=self._store.is_remote))
        return unverified_keys - self._intact_keys

    def _find_keys(self, digests: Iterable[str]) -> dict[str, str]:
        is_selected = self._index["sha256"].is_in(list(digests))
        return dict(self._index.filter(is_selected).iter_rows())


def _get_plain_key(digest: str) -> str:
    """Return the key of a file that is stored as it came, as all were in format version 1."""
    return f"raw/{digest[:2]}/{digest}"


def _get_digest(key: str) -> str:
    return key.rpartition("/")[2].removesuffix(_BUNDLE_SUFFIX)


def _encode_bundle(contents: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(
        fileobj=buffer, mode="w:zst", format=tarfile.GNU_FORMAT, options=_ZSTD_OPTIONS
    ) as bundle:
        for digest, data in contents.items():
            member = tarfile.TarInfo(digest)
            member.size = len(data)
            bundle.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def _decode_object(key: str, data: bytes) -> Iterator[tuple[str, bytes]]:
    """Yield the digest and the content of each file in the object `key`."""
    if not key.endswith(_BUNDLE_SUFFIX):
        yield _get_digest(key), data
        return
    tar = zstd.decompress(data)
    with tarfile.open(fileobj=io.BytesIO(tar), mode="r:") as bundle:
        for member in bundle:
            yield member.name, tar[member.offset_data : member.offset_data + member.size]
