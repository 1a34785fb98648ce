"""Files of any size, which an object store holds in segments of at most `MAX_OBJECT_BYTES`.

The first segment has the file's name, and the others add `.0001`, `.0002` and so on. On a disk a file is
written whole, so that it can be mapped.
"""

import re
import shutil
from collections.abc import Iterable
from contextlib import ExitStack

from giant_dist.storage import location
from giant_dist.storage.location import BYTES_PER_REQUEST, Location

Chunks = Iterable[bytes | memoryview]


def write_large_file(file: Location, chunks: Chunks) -> None:
    """Write the bytes of `chunks`, which need never be in memory together."""
    _write_segments(file, chunks, 0)


def prepare_stretches(file: Location) -> None:
    """Remove what an earlier attempt has left, before several processes each call `write_stretch`."""
    if file.is_local:
        file.write_bytes(b"")
    else:
        for name in group_segments(each.name for each in file.parent.children()).get(file.name, ()):
            (file.parent / name).delete_file()


def write_stretch(file: Location, chunks: Chunks, sizes_before: list[int]) -> None:
    """Write the stretch of a file that comes after those of the given sizes, which others may be writing."""
    if file.is_local:
        file.write_at(sum(sizes_before), chunks)
    else:
        _write_segments(
            file, chunks, sum(max(-(-size // location.MAX_OBJECT_BYTES), 1) for size in sizes_before)
        )


def _write_segments(file: Location, chunks: Chunks, number: int) -> None:
    limit = 1 << 62 if file.is_local else location.MAX_OBJECT_BYTES
    with ExitStack() as segment:
        stream, room = segment.enter_context(_segment(file, number).create()), limit
        for chunk in (memoryview(each) for each in chunks):
            while len(chunk) > room:
                stream.write(chunk[:room])
                segment.close()
                chunk, room, number = chunk[room:], limit, number + 1
                stream = segment.enter_context(_segment(file, number).create())
            stream.write(chunk)
            room -= len(chunk)


def _segment(file: Location, number: int) -> Location:
    return file.parent / f"{file.name}.{number:04}" if number else file


def group_segments(names: Iterable[str]) -> dict[str, list[str]]:
    """Return the names of each file's segments in order, by the file's name."""
    groups: dict[str, list[str]] = {}
    for name in sorted(names):
        groups.setdefault(re.sub(r"\.\d{4}$", "", name), []).append(name)
    return groups


def join_segments(segments: Iterable[Location], target: Location) -> None:
    with target.create() as sink:
        for segment in segments:
            with segment.open() as source:
                shutil.copyfileobj(source, sink, BYTES_PER_REQUEST)


def fetch_folder(folder: Location, target: Location) -> None:
    """Copy a folder to a disk, with each large file in one piece."""
    for name, segments in group_segments(folder.files()).items():
        join_segments([folder / segment for segment in segments], target / name)
