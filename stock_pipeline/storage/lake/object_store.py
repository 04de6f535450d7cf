"""Reads and atomic, durable writes of the lake's objects, in a local directory or in S3."""

import contextlib
import os
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow.fs

from stock_pipeline.errors import StorageError
from stock_pipeline.storage.remote import MAX_CONCURRENT_REQUESTS, parse_s3_url


class ObjectStore:
    def __init__(self, url: str) -> None:
        """Open the store at `url`, which is an absolute path or s3://bucket/prefix."""
        location = parse_s3_url(url)
        self.url = url
        self.is_remote = location is not None
        self.file_system = _create_s3_file_system() if location else pyarrow.fs.LocalFileSystem()
        self._root = ("/".join(location) if location else url).rstrip("/")
        self._s3_client = _create_s3_client() if location else None

    def get_path(self, key: str) -> str:
        """Return the path of `key` in `file_system`."""
        return f"{self._root}/{key}"

    def read_object(self, key: str) -> bytes | None:
        """Return the content of `key`, or None if it does not exist."""
        if self.is_remote:
            return self._read_s3_object(key)
        try:
            with open(self.get_path(key), "rb", buffering=0) as file:  # noqa: PTH123
                return file.readall()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self._build_error(error) from None

    def get_size(self, key: str) -> int | None:
        """Return the size of `key` in bytes, or None if it does not exist."""
        with self._translate_errors():
            size: int | None = self.file_system.get_file_info(self.get_path(key)).size
        return size

    def write_object(self, key: str, data: bytes) -> None:
        """Replace the content of `key` with `data` atomically and durably."""
        self._replace_object(key, data, sync=True)

    def stage_object(self, key: str, data: bytes) -> None:
        """Write the new object `key` atomically. It is durable only after `sync_objects`."""
        self._replace_object(key, data, sync=False)

    def sync_objects(self, keys: Iterable[str]) -> None:
        """Make the staged `keys` durable."""
        if self.is_remote:
            return
        keys = set(keys)
        directories = {key.rpartition("/")[0] for key in keys}
        with self._translate_errors():
            _sync_paths(*map(self.get_path, [*keys, *directories]))

    def list_names(self, directory: str) -> list[str]:
        """Return the names of the objects and directories directly inside `directory`."""
        selector = pyarrow.fs.FileSelector(self.get_path(directory), allow_not_found=True)
        with self._translate_errors():
            return sorted(info.base_name for info in self.file_system.get_file_info(selector))

    def delete_object(self, key: str) -> None:
        with self._translate_errors(), contextlib.suppress(FileNotFoundError):
            self.file_system.delete_file(self.get_path(key))

    def _read_s3_object(self, key: str) -> bytes | None:
        """Read `key` with one GET. pyarrow sends a HEAD first, whose size may then be outdated."""
        from botocore.exceptions import BotoCoreError, ClientError  # slow to import

        bucket, _, object_key = self.get_path(key).partition("/")
        client: Any = self._s3_client
        with self._translate_errors(BotoCoreError, ClientError):
            try:
                return bytes(client.get_object(Bucket=bucket, Key=object_key)["Body"].read())
            except client.exceptions.NoSuchKey:
                return None

    def _replace_object(self, key: str, data: bytes, *, sync: bool) -> None:
        path = self.get_path(key)
        with self._translate_errors():
            if self.is_remote:
                self._write_file(path, data)
                return
            directory = path.rpartition("/")[0]
            temporary_path = f"{directory}/{uuid.uuid4().hex}.tmp"
            if not os.path.isdir(directory):  # noqa: PTH112
                _create_directory(Path(directory))
            try:
                self._write_file(temporary_path, data)
                if sync:
                    _sync_paths(temporary_path)
            except OSError:  # free the partial file's space, since the disk may be full
                with contextlib.suppress(OSError):
                    self.file_system.delete_file(temporary_path)
                raise
            os.replace(temporary_path, path)  # noqa: PTH105
            if sync:
                _sync_paths(directory)

    def _write_file(self, path: str, data: bytes) -> None:
        with (
            self.file_system.open_output_stream(path, compression=None)
            if self.is_remote
            else open(path, "wb")  # noqa: PTH123
        ) as file:
            file.write(data)

    @contextlib.contextmanager
    def _translate_errors(self, *error_types: type[Exception]) -> Iterator[None]:
        caught_types: tuple[type[Exception], ...] = (OSError, *error_types)
        try:
            yield
        except caught_types as error:
            raise self._build_error(error) from None

    def _build_error(self, error: Exception) -> StorageError:
        fix = "lake.url and the AWS credentials" if self.is_remote else "its disk"
        return StorageError(f"The lake {self.url} failed: {error}. Check {fix}.")


def _create_directory(directory: Path) -> None:
    """Create `directory` and its ancestors durably."""
    if not directory.is_dir():
        _create_directory(directory.parent)
        directory.mkdir(exist_ok=True)
        _sync_paths(directory.parent)


def _sync_paths(*paths: str | Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _create_s3_client() -> Any:
    import boto3  # slow to import
    from botocore.config import Config

    config = Config(
        connect_timeout=10,
        max_pool_connections=MAX_CONCURRENT_REQUESTS,
        retries={"mode": "standard"},
    )
    return boto3.Session().client("s3", _get_region(), config=config)


def _get_region() -> str | None:
    return os.environ.get("AWS_DEFAULT_REGION") or os.environ.get("AWS_REGION")


def _create_s3_file_system() -> pyarrow.fs.FileSystem:
    """Configure S3 from the environment variables that boto3 reads for the inbox."""
    environment = os.environ
    return pyarrow.fs.S3FileSystem(
        endpoint_override=environment.get("AWS_ENDPOINT_URL_S3")
        or environment.get("AWS_ENDPOINT_URL"),
        region=_get_region(),
        allow_delayed_open=True,  # a small object is then one PUT instead of a multipart upload
        connect_timeout=10,
        request_timeout=60,
    )
