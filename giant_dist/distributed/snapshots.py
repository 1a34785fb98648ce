"""Arrays in storage that any number of workers write, and any other number read in parts.

They hold checkpoints and the results of finished stages.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from giant_dist.distributed.world import World
from giant_dist.errors import GiantError
from giant_dist.storage import location
from giant_dist.storage.arrays import bytes_of
from giant_dist.storage.location import Location

_INDEX = "index.json"
_BYTES_PER_READ = 1 << 26
_ALL = slice(None)

ShardOffset = tuple[int, int]
"""The row and column of a whole array at which a worker's block of it starts."""


@dataclass(frozen=True)
class Block:
    """A part of a whole array, which starts at the row and column `offset`."""

    values: np.ndarray
    offset: ShardOffset

    def split(self, max_bytes: int) -> list["Block"]:
        """Cut the block between its rows into blocks of at most `max_bytes`."""
        if self.values.nbytes <= max_bytes:
            return [self]
        (top, left), rows = self.offset, max(max_bytes // self.values[0].nbytes, 1)
        starts = range(0, len(self.values), rows)
        return [Block(self.values[start : start + rows], (top + start, left)) for start in starts]


class Snapshot:
    """A folder with a file of raw values for each block, and an index.

    The index is written last, so a snapshot without one is incomplete and is never read.
    """

    def __init__(self, folder: Location) -> None:
        index = (folder / _INDEX).read_json()
        self.folder = folder
        self.facts: dict[str, Any] = index["facts"]
        self._blocks: dict[str, list[dict[str, Any]]] = index["blocks"]

    @staticmethod
    def exists(folder: Location) -> bool:
        return (folder / _INDEX).exists()

    @staticmethod
    def save(
        folder: Location,
        arrays: Iterable[tuple[str, np.ndarray | Block]],
        facts: dict[str, Any],
        world: World,
    ) -> None:
        """Replace the snapshot. Each worker writes its blocks, and the main worker also everything else."""
        world.from_main(folder.delete)
        written: list[tuple[str, dict[str, Any]]] = []
        for name, array in arrays:
            if isinstance(array, Block) or world.is_main:
                block = array if isinstance(array, Block) else Block(array, (0, 0))
                for part in block.split(location.MAX_OBJECT_BYTES):
                    file, values = f"{name}.{world.rank}.{len(written)}.bin", part.values
                    with (folder / file).create() as stream:
                        stream.write(bytes_of(values))
                    entry = {"dtype": values.dtype.str, "shape": values.shape, "at": part.offset}
                    written.append((name, entry | {"file": file}))
        blocks: dict[str, list[dict[str, Any]]] = {}
        for name, entry in (each for of_worker in world.gather(written) for each in of_worker):
            blocks.setdefault(name, []).append(entry)
        world.from_main(lambda: (folder / _INDEX).write_json({"facts": facts, "blocks": blocks}))

    def __iter__(self) -> Iterator[str]:
        return iter(self._blocks)

    def shape(self, name: str) -> tuple[int, ...]:
        """Return the shape of the whole array."""
        ends = (np.add(each["shape"], (*each["at"], 0)[: len(each["shape"])]) for each in self._blocks[name])
        return tuple(map(int, np.max(list(ends), 0)))

    def dtype(self, name: str) -> np.dtype:
        return np.dtype(self._blocks[name][0]["dtype"])

    def __getitem__(self, name: str) -> np.ndarray:
        return self.read(name)

    def read(self, name: str, rows: slice = _ALL, columns: slice = _ALL) -> np.ndarray:
        """Return a part of an array. Only the stored rows that overlap the part are read."""
        shape, dtype = self.shape(name), self.dtype(name)
        row_range, column_range = (
            range(size)[span] for size, span in zip(_as_table(shape), (rows, columns), strict=True)
        )
        part = np.empty((len(row_range), len(column_range)), dtype)
        for block in self._blocks[name]:
            (top, left), (height, width) = block["at"], _as_table(block["shape"])
            low, high = max(column_range.start, left), min(column_range.stop, left + width)
            end, file = min(row_range.stop, top + height), self.folder / block["file"]
            if low >= high:
                continue
            row_bytes = width * dtype.itemsize
            rows_per_read = _BYTES_PER_READ // row_bytes + 1
            for start in range(max(row_range.start, top), end, rows_per_read):
                count = min(rows_per_read, end - start)
                content = _read(file, (start - top) * row_bytes, count * row_bytes)
                values = content.view(dtype).reshape(count, width)[:, low - left : high - left]
                target = part[start - row_range.start :][:count]
                target[:, low - column_range.start : high - column_range.start] = values
        return part if len(shape) == 2 else part.reshape((len(row_range), *shape[1:]) if shape else ())

    def pieces(self, name: str, rows: slice = _ALL) -> Iterator[np.ndarray]:
        """Yield an array's `rows` in at least one piece, and in pieces of bounded size."""
        height, width = _as_table(self.shape(name))
        span, rows_per_read = range(height)[rows], _BYTES_PER_READ // (4 * width + 1) + 1
        for start in range(span.start, max(span.stop, span.start + 1), rows_per_read):
            yield self.read(name, slice(start, min(start + rows_per_read, span.stop)))


def _as_table(shape: tuple[int, ...]) -> tuple[int, int]:
    """Return the numbers of rows and columns, with all later axes flattened into the columns."""
    return math.prod(shape[:1]), math.prod(shape[1:])


def _read(file: Location, start: int, count: int) -> np.ndarray:
    with file.open() as source:
        content = source.read_at(count, start)
    if len(content) < count:
        raise GiantError(f"{file} is cut short: delete {file.parent} and run the command again")
    return np.frombuffer(content, np.uint8)


def by_side(arrays: dict[str, np.ndarray], nodes: slice, users: int) -> dict[str, Block]:
    """Split arrays with a row for each of `nodes` into blocks named `user_NAME` and `item_NAME`.

    Nodes are numbered with the users first, and then the items.
    """
    blocks = {}
    for name, values in arrays.items():
        of_users, of_items = np.split(values, [max(users - nodes.start, 0)])
        blocks[f"user_{name}"] = Block(of_users, (min(nodes.start, users), 0))
        blocks[f"item_{name}"] = Block(of_items, (max(nodes.start - users, 0), 0))
    return blocks


def read_nodes(snapshot: Snapshot, name: str, nodes: slice) -> np.ndarray:
    """Return the rows of `nodes` from the two arrays that `by_side` made."""
    users = snapshot.shape(f"user_{name}")[0]
    items = slice(max(nodes.start - users, 0), max(nodes.stop - users, 0))
    return np.concatenate([snapshot.read(f"user_{name}", nodes), snapshot.read(f"item_{name}", items)])
