"""One path type for local folders and object stores."""

import errno
import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import fs

from giant_dist.errors import DamagedFileError, GiantError, WriteError

MAX_OBJECT_BYTES = 10**9
"""S3 copies at most 5 GB in one request. Arrow uploads at most 105 GB, and may queue all of it in memory."""
BYTES_PER_REQUEST = 1 << 24
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def digest(*parts: object) -> str:
    """Return a short, stable name for JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


@cache
def _remote_store(scheme: str, authority: str) -> tuple[fs.FileSystem, str]:
    """Return the file system and what it puts before a URL's path: a bucket, a container or a slash."""
    # Without this option, even the smallest object is sent as a multipart upload.
    options = "?allow_delayed_open=true" if scheme == "s3" else ""
    try:
        filesystem, probe = fs.FileSystem.from_uri(f"{scheme}://{authority}/probe{options}")
    except (pa.ArrowException, OSError) as error:
        raise GiantError(f"cannot open {scheme}://{authority}: {error}") from None
    return filesystem, probe.removesuffix("probe")


@dataclass(frozen=True)
class Location:
    """An absolute local path, or a URL such as `s3://bucket/key`. Make one with `Location.of`."""

    url: str

    @classmethod
    def of(cls, place: "str | os.PathLike[str] | Location") -> "Location":
        text = re.sub("^s3[an]://", "s3://", str(place).removeprefix("file://"))  # Hadoop's names for S3
        return cls(text.rstrip("/") if "://" in text else os.path.abspath(os.path.expanduser(text)))

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.url.rstrip('/')}/{name}")

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def is_bucket(self) -> bool:
        return not self.is_local and self.url.count("/") == 2

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        """The folder above. A bucket, like the root folder, is its own parent."""
        return self if self.is_bucket else Location(self.url.rpartition("/")[0] or "/")

    @property
    def path(self) -> str:
        """The path as `filesystem` knows it."""
        return self._resolve()[1]

    @property
    def filesystem(self) -> fs.FileSystem:
        return self._resolve()[0]

    def _resolve(self) -> tuple[fs.FileSystem, str]:
        if self.is_local:
            return fs.LocalFileSystem(), self.url
        scheme, _, rest = self.url.partition("://")
        authority, _, key = rest.partition("/")
        filesystem, root = _remote_store(scheme, authority)
        return filesystem, (root + key).rstrip("/") or root

    def real(self) -> "Location":
        """Return the same place without symbolic links."""
        return Location(os.path.realpath(self.url)) if self.is_local else self

    def is_within(self, other: "Location") -> bool:
        """Return whether this is `other` or lies below it."""
        return f"{self.real()}/".startswith(f"{other.real()}/")

    def info(self) -> fs.FileInfo:
        return self.filesystem.get_file_info(self.path)

    def exists(self) -> bool:
        return bool(self.info().type != fs.FileType.NotFound)

    def is_dir(self) -> bool:
        return bool(self.info().type == fs.FileType.Directory)

    def children(self) -> list["Location"]:
        """Return what the folder holds, sorted by name. A missing folder holds nothing."""
        found = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return [self / name for name in sorted(entry.base_name for entry in found)]

    def files(self) -> list[str]:
        """Return the sorted relative paths of all files below this folder."""
        selector = fs.FileSelector(self.path, allow_not_found=True, recursive=True)
        start = len(self.path.rstrip("/")) + 1
        return sorted(each.path[start:] for each in self.filesystem.get_file_info(selector) if each.is_file)

    def mkdir(self) -> None:
        """Make a local folder. A remote store makes the folders of each file that is written."""
        if self.is_local:
            os.makedirs(self.path, exist_ok=True)

    def delete(self) -> None:
        """Remove a file or a whole folder, if it is there."""
        with suppress(FileNotFoundError):
            if self.is_dir():
                self.filesystem.delete_dir(self.path)
            else:
                self.filesystem.delete_file(self.path)

    def delete_file(self) -> None:
        """Remove a file if it is there, but never a folder."""
        with suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path)

    def delete_if_empty(self) -> None:
        if self.is_local:
            with suppress(OSError):
                os.rmdir(self.path)
        elif not self.is_bucket and self.is_dir() and not self.children():
            self.delete()

    def copy_to(self, target: "Location") -> None:
        """Copy a file or a whole folder, between any two stores."""
        info = self.info()
        if info.type == fs.FileType.Directory:
            for name in self.files():
                (self / name).copy_to(target / name)
        elif info.is_file and info.size <= MAX_OBJECT_BYTES and self.filesystem.equals(target.filesystem):
            with target._writing():
                self.filesystem.copy_file(self.path, target.path)
        else:
            with self.open() as source, target.create() as sink:
                shutil.copyfileobj(source, sink, BYTES_PER_REQUEST)

    def move_to(self, target: "Location") -> None:
        """Move within one store. Object stores cannot rename, so there it is a copy."""
        if self.is_local:
            target.parent.mkdir()
            os.replace(self.path, target.path)
        else:
            self.copy_to(target)
            self.delete()

    def open(self) -> pa.NativeFile:
        return self.filesystem.open_input_file(self.path)

    @contextmanager
    def create(self) -> Iterator[pa.NativeFile]:
        """Open a new file for writing. On a disk, it can be seen before it is whole."""
        with self._writing():
            stream = self.filesystem.open_output_stream(self.path, compression=None)
        try:
            with stream:
                yield stream
        except OSError as error:
            if error.errno in _NO_ROOM:  # Any other fault may be that of a file that the caller reads.
                raise self._write_error(error) from None
            raise

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            self.parent.mkdir()
            yield
        except OSError as error:
            raise self._write_error(error) from None

    def _write_error(self, error: OSError) -> WriteError:
        cause = os.strerror(error.errno) if error.errno else error
        return WriteError(error.errno, f"cannot write {self}: {cause}")

    def read_bytes(self) -> bytes:
        with self.open() as stream:
            return bytes(stream.read())

    def write_bytes(self, content: bytes | memoryview) -> None:
        """Write all or nothing: a reader never sees half of the file."""
        if not self.is_local:
            with self._writing(), self.filesystem.open_output_stream(self.path, compression=None) as stream:
                stream.write(content)
            return
        draft = Path(self.parent.path, f".{self.name}.{uuid.uuid4().hex}")
        with self._writing():
            try:
                draft.write_bytes(content)
                draft.replace(self.path)
            finally:
                draft.unlink(missing_ok=True)

    def write_at(self, position: int, chunks: Iterable[bytes | memoryview]) -> None:
        """Write into an existing local file, and leave the rest of it as it is."""
        with self._writing(), open(self.path, "r+b") as file:
            file.seek(position)
            file.writelines(chunks)

    def read_json(self) -> Any:
        try:
            return json.loads(self.read_bytes())
        except ValueError:
            raise DamagedFileError(self) from None

    def write_json(self, value: object) -> None:
        self.write_bytes(json.dumps(value, indent=2, allow_nan=False).encode() + b"\n")
