"""One path type for local folders and object stores."""

import hashlib
import json
import os
import re
import uuid
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import fs

from giant_dist.errors import GiantError


def digest(*parts: object) -> str:
    """A short, stable name for JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


@cache
def _object_store(scheme: str, bucket: str) -> fs.FileSystem:
    try:
        return fs.FileSystem.from_uri(f"{scheme}://{bucket}")[0]
    except pa.ArrowException as error:
        raise GiantError(f"cannot open {scheme}://{bucket}: {error}") from None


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
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return Location(self.url.rpartition("/")[0] or "/")

    @property
    def path(self) -> str:
        """The path as `filesystem` knows it."""
        return self.url.split("://", 1)[-1]

    @property
    def filesystem(self) -> fs.FileSystem:
        if self.is_local:
            return fs.LocalFileSystem()
        return _object_store(self.url.partition("://")[0], self.path.partition("/")[0])

    def info(self) -> fs.FileInfo:
        return self.filesystem.get_file_info(self.path)

    def exists(self) -> bool:
        return bool(self.info().type != fs.FileType.NotFound)

    def is_dir(self) -> bool:
        return bool(self.info().type == fs.FileType.Directory)

    def children(self) -> list["Location"]:
        """What the folder holds, by name; nothing if it is missing."""
        found = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return [self / name for name in sorted(entry.base_name for entry in found)]

    def mkdir(self) -> None:
        self.filesystem.create_dir(self.path)

    def delete(self) -> None:
        """Remove a file or a whole folder, if it is there."""
        if self.is_dir():
            self.filesystem.delete_dir(self.path)
        elif self.exists():
            self.filesystem.delete_file(self.path)

    def copy_to(self, target: "Location") -> None:
        """Copy a file or a whole folder, between any two stores."""
        if self.is_dir():
            target.mkdir()
            for child in self.children():
                child.copy_to(target / child.name)
        else:
            fs.copy_files(self.path, target.path, self.filesystem, target.filesystem, chunk_size=1 << 24)

    def move_to(self, target: "Location") -> None:
        """Move within one store. Object stores cannot rename, so there it is a copy."""
        if self.is_local:
            os.replace(self.path, target.path)
        else:
            self.copy_to(target)
            self.delete()

    def read_bytes(self) -> bytes:
        with self.filesystem.open_input_stream(self.path, compression=None) as stream:
            return bytes(stream.read())

    def write_bytes(self, content: bytes | memoryview) -> None:
        """Write all or nothing: a reader never sees half of the file."""
        self.parent.mkdir()
        if not self.is_local:
            with self.filesystem.open_output_stream(self.path, compression=None) as stream:
                stream.write(content)
            return
        draft = Path(self.parent.path, f".{self.name}.{uuid.uuid4().hex}")
        try:
            draft.write_bytes(content)
            draft.replace(self.path)
        finally:
            draft.unlink(missing_ok=True)

    def read_json(self) -> Any:
        return json.loads(self.read_bytes())

    def write_json(self, value: object) -> None:
        self.write_bytes(json.dumps(value, indent=2, allow_nan=False).encode() + b"\n")
