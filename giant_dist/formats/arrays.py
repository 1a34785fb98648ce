"""Folders of `.npy` arrays, which are memory-mapped and never pickled."""

import io
import shutil
import tempfile
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from giant_dist.data.hashing import pair_key
from giant_dist.errors import GiantError
from giant_dist.formats.storage import Location

Arrays = dict[str, np.ndarray]


def save_arrays(folder: Location, arrays: Mapping[str, np.ndarray]) -> None:
    folder.mkdir()
    for name, array in arrays.items():
        with folder.filesystem.open_output_stream((folder / f"{name}.npy").path) as stream:
            np.save(stream, array, allow_pickle=False)


def save_pieces(file: Location, shape: tuple[int, ...], pieces: Iterator[np.ndarray]) -> None:
    """Write an `.npy` file of `shape` from its rows, which need never be in memory together."""
    first = next(pieces)
    file.parent.mkdir()
    with file.filesystem.open_output_stream(file.path) as stream:
        np.lib.format.write_array_header_1_0(
            stream, {"descr": first.dtype.str, "fortran_order": False, "shape": shape}
        )
        for piece in chain([first], pieces):
            stream.write(piece.tobytes())


def new_array_file(file: Path, dtype: np.dtype, length: int) -> np.ndarray:
    """A mapped `.npy` file of zeros. A full disk is an error here, where later it would be a crash."""
    if (needed := length * dtype.itemsize) > shutil.disk_usage(file.parent).free:
        raise GiantError(
            f"{file.parent.parent} has no room for {needed / 1e9:.1f} GB: set TMPDIR to a larger disk"
        )
    return np.asarray(np.lib.format.open_memmap(file, "w+", dtype, (length,)))


def load_arrays(folder: Location, writable: bool = False) -> Arrays:
    """Map every array of a folder. One in an object store is fetched first."""
    if not folder.is_local:
        # A mapping outlives its file, so nothing is left on the disk, even after a kill.
        with tempfile.TemporaryDirectory(prefix="giant-dist-") as copy:
            folder.copy_to(Location.of(copy))
            return load_arrays(Location.of(copy), writable)
    arrays = {}
    for file in Path(folder.path).glob("[!.]*.npy"):
        try:
            arrays[file.stem] = np.asarray(np.load(file, mmap_mode="r+" if writable else "r"))
        except (ValueError, EOFError):
            raise GiantError(f"{file} is cut short or damaged") from None
    return arrays


def load_array(file: Location) -> np.ndarray:
    return np.load(io.BytesIO(file.read_bytes()))


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Every position of the spans `[start, start + length)`, in order."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)


@dataclass(frozen=True)
class Ragged:
    """Rows of differing lengths: row r is `values[offsets[r]:offsets[r + 1]]`."""

    values: np.ndarray
    offsets: np.ndarray

    @classmethod
    def grouped(cls, values: np.ndarray, rows: np.ndarray, count: int) -> "Ragged":
        """From values that are already in order of their `rows`."""
        return cls(values, offsets_of(np.bincount(rows, minlength=count)))

    @classmethod
    def of_keys(cls, keys: np.ndarray, count: int) -> "Ragged":
        """From the sorted `pair_key`s of rows and their values."""
        return cls.grouped(keys.astype(np.int32), keys >> 32, count)

    @classmethod
    def concatenated(cls, parts: Sequence["Ragged"]) -> "Ragged":
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(np.concatenate([part.values for part in parts]), offsets_of(lengths))

    @classmethod
    def of_bytes(cls, column: pa.Array | pa.ChunkedArray) -> "Ragged":
        """From Arrow strings or bytes. A null is an empty row."""
        array = column.cast(pa.large_binary()).fill_null(b"")
        if isinstance(array, pa.ChunkedArray):
            array = array.combine_chunks()
        _, offsets, values = array.buffers()
        bounds = np.frombuffer(offsets, np.int64)[array.offset : array.offset + len(array) + 1]
        return cls(np.frombuffer(values or b"", np.uint8)[bounds[0] : bounds[-1]], bounds - bounds[0])

    @classmethod
    def named(cls, name: str, arrays: Any) -> "Ragged":
        return cls(arrays[name], arrays[f"{name}_offsets"])

    def arrays(self, name: str) -> Arrays:
        return {name: self.values, f"{name}_offsets": self.offsets}

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def owners(self) -> np.ndarray:
        """Each value's row."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    def holds(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Whether each of `values` is in its one of `rows`, which are sorted. -1 is in none."""
        keys, wanted = np.append(pair_key(self.owners, self.values), 1 << 62), pair_key(rows, values)
        return keys[keys.searchsorted(wanted)] == wanted

    def within(self, chosen: np.ndarray) -> "Ragged":
        """Only the values among the sorted `chosen`, as places there."""
        kept = self.where(np.isin(self.values, chosen))
        return Ragged(chosen.searchsorted(kept.values).astype(np.int32), kept.offsets)

    def take(self, rows: np.ndarray) -> "Ragged":
        """The given rows; -1 gives an empty one."""
        lengths = (self.offsets[rows + 1] - self.offsets[rows]) * (rows >= 0)
        return Ragged(self.values[spans(self.offsets[rows], lengths)], offsets_of(lengths))

    def where(self, kept: np.ndarray) -> "Ragged":
        """Every row, with only the values that are `kept`."""
        return Ragged(self.values[kept], offsets_of(kept)[self.offsets])

    def text(self, row: int) -> str:
        return self[row].tobytes().decode()

    def strings(self) -> pa.Array:
        """All rows as Arrow strings, without a copy."""
        buffers = pa.py_buffer(self.offsets), pa.py_buffer(self.values)
        return pa.LargeStringArray.from_buffers(len(self), *buffers)

    def find(self, text: str) -> int:
        """The row that holds `text`, among rows sorted by their bytes; -1 if none does."""
        wanted = text.encode(errors="surrogateescape")
        row = bisect_left(range(len(self)), wanted, key=lambda at: self[at].tobytes())
        return row if row < len(self) and self[row].tobytes() == wanted else -1

    def find_all(self, texts: pa.Array) -> np.ndarray:
        """`find` for many. It bisects for a few, and hashes all rows once where that is less work."""
        if len(texts) * 200 < len(self):
            return np.array([self.find(text) for text in texts.to_pylist()], np.int64)
        found = pc.index_in(texts.cast(pa.large_string()), self.strings())
        return found.fill_null(-1).to_numpy().astype(np.int64)
