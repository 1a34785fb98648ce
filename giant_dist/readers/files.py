"""Finding the input files, and streaming their bytes in blocks of whole lines."""

import codecs
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from glob import has_magic

import pyarrow as pa

from giant_dist.errors import GiantError
from giant_dist.formats.folder import MANIFEST
from giant_dist.formats.storage import Location

BLOCK_BYTES = 4 << 20
MAX_ROW_BYTES = 16 << 20

CORPUS_FORMAT = "giant-dist-synthetic"
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}
_NOT_DATA = (
    ".*",
    "_*",
    "readme*",
    "license*",
    "*.md",
    "md5sums*",
    "sha*sums*",
    "thumbs.db",
    "desktop.ini",
    MANIFEST,
)


@dataclass(frozen=True)
class Reject:
    """A row that could not be read."""

    problem: str
    row: str


@dataclass
class Rows:
    """A stretch of a file: a column for each role, and the rows that could not be read."""

    table: pa.Table
    rejects: list[Reject] = field(default_factory=list)

    @classmethod
    def of_strings(cls, columns: dict[str, list[str | None]], rejects: list[Reject]) -> "Rows":
        return cls(pa.table(columns, pa.schema(dict.fromkeys(columns, pa.string()))), rejects)


@dataclass(frozen=True)
class InputFile:
    location: Location
    encoding: str = "utf-8"

    def __str__(self) -> str:
        return str(self.location)

    @property
    def version(self) -> list[object]:
        """Changes when the file does."""
        info = self.location.info()
        return [str(self), info.size, info.mtime_ns]

    def open(self) -> pa.NativeFile:
        return self.location.filesystem.open_input_file(self.location.path)

    def magic(self) -> bytes:
        with self.open() as stream:
            return bytes(stream.read(4))

    def head(self, size: int) -> bytes:
        """The first bytes of the content."""
        with self._content() as stream:
            return bytes(stream.read(size)).removeprefix(codecs.BOM_UTF8)

    def blocks(self, size: int = BLOCK_BYTES) -> Iterator[bytes]:
        """The content in blocks that each end where a line does."""
        with self._content() as stream, ThreadPoolExecutor(1) as ahead:
            begun, chunk = b"", stream.read(size).removeprefix(codecs.BOM_UTF8)
            reading = ahead.submit(stream.read, size)
            while following := reading.result():
                reading = ahead.submit(stream.read, size)  # Decompresses while the caller parses.
                if end := chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1:
                    yield begun + memoryview(chunk)[:end]
                    begun = b""
                begun, chunk = begun + chunk[end:], following
                if len(begun) > MAX_ROW_BYTES:
                    raise GiantError(f"it has a line of over {MAX_ROW_BYTES >> 20} MB, the limit for a row")
            if chunk:
                yield begun + chunk

    def _content(self) -> pa.NativeFile:
        """Decompressed, and as UTF-8."""
        magic = self.magic()
        compression = next((name for start, name in _COMPRESSIONS.items() if magic.startswith(start)), None)
        raw = self.location.filesystem.open_input_stream(self.location.path, compression)
        return pa.transcoding_input_stream(raw, self.encoding, "utf-8")


def find_files(groups: Sequence[Sequence[str]], out: Location) -> list[list[Location]]:
    """The files that each group of files, folders and globs stands for: once each, and none in `out`."""
    found = {pattern: _files_of(Location.of(pattern), out) for group in groups for pattern in group}
    missing = [
        f"{pattern}: {'it holds no data files' if Location.of(pattern).exists() else 'no such file'}"
        for pattern, files in found.items()
        if files is None
    ]
    if missing:
        raise GiantError("\n".join(missing))
    return [sorted({file for pattern in group for file in found[pattern] or ()}, key=str) for group in groups]


def _files_of(pattern: Location, out: Location) -> list[Location] | None:
    if pattern.exists() and not pattern.is_dir():
        return [] if _is_corpus_manifest(pattern) else [pattern]
    files = [file for match in _matches(pattern) for file in _data_files(match)]
    return [file for file in files if not file.url.startswith(f"{out}/")] or None


def _matches(pattern: Location) -> list[Location]:
    if pattern.exists():
        return [pattern]
    if pattern.parent == pattern or not has_magic(pattern.url):
        return []
    folders = [folder for folder in _matches(pattern.parent) if folder.is_dir()]
    if pattern.name == "**":
        for folder in folders:  # The list grows as it is walked.
            folders += [child for child in _visible(folder) if child.is_dir()]
        return folders
    return [
        child for folder in folders for child in _visible(folder) if fnmatchcase(child.name, pattern.name)
    ]


def _visible(folder: Location) -> list[Location]:
    return [
        child
        for child in folder.children()
        if not any(fnmatchcase(child.name.lower(), pattern) for pattern in _NOT_DATA)
    ]


def _data_files(place: Location) -> list[Location]:
    if not place.is_dir():
        return [place]
    if (place / "unfinished" / CORPUS_FORMAT).exists() and not (place / MANIFEST).exists():
        raise GiantError(f"{place} is incomplete: run the synthesize command that wrote it again")
    return [file for child in _visible(place) for file in _data_files(child)]


def _is_corpus_manifest(file: Location) -> bool:
    """A shell expands `synthetic/*` to the manifest too."""
    return file.name == MANIFEST and CORPUS_FORMAT.encode() in InputFile(file).head(100)
