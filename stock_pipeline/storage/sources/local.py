"""A FileSource on the local file system."""

import io
import os
from collections.abc import Iterator
from pathlib import Path

from stock_pipeline.errors import StorageError, UnreadableFileError
from stock_pipeline.storage.sources.protocol import DirectoryListing, FileInfo


class LocalFileSource:
    is_remote = False

    def __init__(self, root: Path) -> None:
        self.url = str(root)

    def list_root(self) -> DirectoryListing:
        entries = _scan_directory(self.url)
        return DirectoryListing(
            sorted(_escape_name(entry.name) for entry in entries if _is_directory(entry)),
            [file for entry in entries if (file := _to_file_info(entry, ""))],
        )

    def list_files(self, directory_name: str) -> list[FileInfo]:
        # Match against the listing, so that a name such as `../x` never becomes a path.
        return [
            file
            for entry in _scan_directory(self.url)
            if _escape_name(entry.name) == directory_name and _is_directory(entry)
            for file in _walk_directory(
                _scan_directory(entry.path), "", {Path(entry.path).resolve()}
            )
        ]

    def list_all_files(self) -> list[FileInfo]:
        return list(_walk_directory(_scan_directory(self.url), "", {Path(self.url).resolve()}))

    def read_file(self, file: FileInfo) -> bytes | None:
        if file.read_error:
            raise UnreadableFileError(file.read_error)
        try:
            with io.FileIO(file.address) as stream:
                data = stream.readall()
                return data if _format_version(os.fstat(stream.fileno())) == file.version else None
        except FileNotFoundError:
            return None
        except OSError as error:
            raise UnreadableFileError(f"the file cannot be opened ({error.strerror})") from None
        except MemoryError:
            raise UnreadableFileError(f"size={file.size:,} bytes exceeds the free memory") from None


def _walk_directory(
    entries: list[os.DirEntry[str]], prefix: str, ancestors: set[Path]
) -> Iterator[FileInfo]:
    for entry in entries:
        if file := _to_file_info(entry, prefix):
            yield file
        elif _is_directory(entry) and not entry.name.startswith("."):
            if (real_path := Path(entry.path).resolve()) in ancestors:  # a symlink cycle
                continue
            try:
                children = list(os.scandir(entry.path))
            except FileNotFoundError:
                continue
            except OSError as error:
                yield _to_unreadable_file(entry, prefix, error)
                continue
            child_prefix = f"{prefix}{_escape_name(entry.name)}/"
            yield from _walk_directory(children, child_prefix, ancestors | {real_path})


def _is_directory(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # `_to_file_info` reports it
        return False


def _scan_directory(directory: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(directory))
    except FileNotFoundError:
        return []
    except OSError as error:
        raise StorageError(
            f"The directory {_escape_name(directory)} cannot be listed ({error.strerror}). "
            "Check that it is a directory and that this user has read permission."
        ) from None


def _to_file_info(entry: os.DirEntry[str], prefix: str) -> FileInfo | None:
    try:
        if not entry.is_file():
            return None
        stat = entry.stat()
    except FileNotFoundError:
        return None
    except OSError as error:
        return _to_unreadable_file(entry, prefix, error)
    path, version = prefix + _escape_name(entry.name), _format_version(stat)
    return FileInfo(path, entry.path, version, stat.st_size, stat.st_mtime, stat.st_ctime)


def _to_unreadable_file(entry: os.DirEntry[str], prefix: str, error: OSError) -> FileInfo:
    path = prefix + _escape_name(entry.name)
    message = f"the directory entry cannot be read ({error.strerror})"
    return FileInfo(path, entry.path, f"errno {error.errno}", 0, 0, 0, message)


def _format_version(stat: os.stat_result) -> str:
    # Include ctime, because `cp -p` and rsync can preserve both the size and mtime.
    return f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"


def _escape_name(name: str) -> str:
    """Escape the bytes of `name` that are not UTF-8, which databases cannot store."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")
