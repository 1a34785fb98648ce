"""Streams an input file's bytes, in blocks of whole lines."""

import codecs
import json
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import cast

import pyarrow as pa
from isal import igzip, isal_zlib

from giant_dist.errors import GiantError
from giant_dist.storage.location import BYTES_PER_REQUEST, Location

BLOCK_BYTES = 4 << 20
MAX_ROW_BYTES = 16 << 20
PARQUET_MAGIC = b"PAR1"
GZIP_ERRORS: tuple[type[Exception], ...] = (igzip.BadGzipFile, cast(type[Exception], isal_zlib.error))
READ_ERRORS: tuple[type[Exception], ...] = (
    *GZIP_ERRORS,
    *(GiantError, OSError, EOFError, UnicodeError, NotImplementedError),
    *(pa.ArrowException, zipfile.BadZipFile, zlib.error, lzma.LZMAError),
)
"""What reading raises if the input is at fault."""

_TYPICAL_COMPRESSION_RATIO = 4
_COMPRESSIONS = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bz2",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\xfd7zX": "xz",
    b"\x04\x22\x4d\x18": "lz4",
}


@dataclass(frozen=True)
class Reject:
    """A row that could not be read."""

    problem: str
    row: str


@dataclass
class Rows:
    """A block of an input, with a column for each role, and the rows that could not be read."""

    table: pa.Table
    rejects: list[Reject] = field(default_factory=list)

    @classmethod
    def of_strings(cls, columns: dict[str, list[str | None]], rejects: list[Reject]) -> "Rows":
        return cls(pa.table(columns, pa.schema(dict.fromkeys(columns, pa.string()))), rejects)


@dataclass(frozen=True)
class InputFile:
    location: Location
    encoding: str = "utf-8"
    member: str = ""
    """The name of the file within a zip archive, or of the sheet within a workbook."""
    member_bytes: int = 0
    sheet: bytes | None = field(default=None, compare=False, repr=False)
    """The sheet as CSV."""

    def __str__(self) -> str:
        return str(self.location / self.member if self.member else self.location)

    @property
    def version(self) -> list[object]:
        """A value that changes when the file does."""
        info = self.location.info()
        return [str(self), info.size, info.mtime_ns]

    def uncompressed_bytes(self) -> int:
        """Return an estimate of the content's size, without reading the content."""
        is_compressed = self.magic().startswith((*_COMPRESSIONS, PARQUET_MAGIC))
        return (self.member_bytes or int(self.location.info().size)) * (
            _TYPICAL_COMPRESSION_RATIO if is_compressed else 1
        )

    def open(self) -> pa.NativeFile:
        if self.sheet or not self.member:
            return pa.BufferReader(self.sheet) if self.sheet else self.location.open()
        archive = zipfile.ZipFile(self.location.open())
        if archive.getinfo(self.member).flag_bits & 1:
            raise GiantError("it needs a password: unpack it first")
        return pa.PythonFile(archive.open(self.member), "r")

    def magic(self) -> bytes:
        """Return the file's first four bytes, which identify a binary format."""
        with self.open() as stream:
            return bytes(stream.read(4))

    def head(self, size: int) -> bytes:
        """Return the first bytes of the content."""
        with self._content(max(size, 1 << 16)) as stream:
            return bytes(stream.read(size)).removeprefix(codecs.BOM_UTF8)

    def blocks(self, size: int = BLOCK_BYTES) -> Iterator[bytes]:
        """Stream the content in blocks that each end where a line does."""
        with self._content(BYTES_PER_REQUEST) as stream, ThreadPoolExecutor(1) as ahead:
            partial_line, chunk = b"", stream.read(size).removeprefix(codecs.BOM_UTF8)
            reading = ahead.submit(stream.read, size)
            while following := reading.result():
                reading = ahead.submit(stream.read, size)  # This decompresses while the caller parses.
                if end := chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1:
                    yield partial_line + memoryview(chunk)[:end]
                    partial_line = b""
                partial_line, chunk = partial_line + chunk[end:], following
                if len(partial_line) > MAX_ROW_BYTES:
                    raise GiantError(f"it has a line of over {MAX_ROW_BYTES >> 20} MB, the limit for a row")
            if chunk:
                yield partial_line + chunk

    def _content(self, bytes_per_request: int) -> pa.NativeFile:
        """Return the content, decompressed and as UTF-8."""
        magic = self.magic()
        compression = next((name for start, name in _COMPRESSIONS.items() if magic.startswith(start)), None)
        raw = self.open()
        if not (self.member or self.location.is_local):
            raw = pa.BufferedInputStream(raw, bytes_per_request)  # Decompressors ask for little at a time.
        if compression in ("gzip", "xz"):
            raw = pa.PythonFile((igzip if compression == "gzip" else lzma).open(raw, "rb"), "r")
        else:
            raw = pa.input_stream(raw, compression)
        # The first four bytes tell UTF-16 and UTF-32 from UTF-8, in any text as in JSON.
        encoding = (
            json.detect_encoding(magic).removesuffix("-sig") if self.encoding == "utf-8" else self.encoding
        )
        return pa.transcoding_input_stream(raw, encoding, "utf-8")


def decode(block: bytes) -> str:
    """Return the block as text, or raise an error that says how to name its encoding."""
    try:
        return block.decode()
    except UnicodeDecodeError as error:
        near = block[max(error.start - 30, 0) : error.end + 10]
        raise GiantError(
            f"it is not UTF-8 text, near {near!r}: save it as UTF-8, or give its --encoding (such as cp1252)"
        ) from None
