"""Folders of `.npy` arrays, which are memory-mapped and never pickled."""

import io
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from itertools import chain
from pathlib import Path
from tokenize import TokenError

import numpy as np

from giant_dist.errors import DamagedFileError, GiantError
from giant_dist.storage.large_files import group_segments, join_segments, write_large_file
from giant_dist.storage.location import Location

Arrays = dict[str, np.ndarray]


def bytes_of(array: np.ndarray) -> memoryview:
    """Return the array's bytes in row order, without a copy where it is contiguous."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def save_arrays(folder: Location, arrays: Mapping[str, np.ndarray]) -> None:
    for name, array in arrays.items():
        save_pieces(folder / f"{name}.npy", array.shape, iter([array]))


def save_pieces(file: Location, shape: tuple[int, ...], pieces: Iterator[np.ndarray]) -> None:
    """Write an `.npy` file of `shape` from its rows, which need never be in memory together."""
    first = next(pieces)
    write_large_file(file, chain([npy_header(first.dtype, shape)], map(bytes_of, chain([first], pieces))))


def npy_header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    return header.getvalue()


def new_array_file(file: Path, dtype: np.dtype, length: int) -> np.ndarray:
    """Return a mapped `.npy` file of zeros. A full disk is an error here, where later it would be a crash."""
    if (needed := length * dtype.itemsize) > shutil.disk_usage(file.parent).free:
        raise GiantError(
            f"{file.parent.parent} has no room for {needed / 1e9:.1f} GB: set TMPDIR to a larger disk"
        )
    return np.asarray(np.lib.format.open_memmap(file, "w+", dtype, (length,)))


def load_arrays(folder: Location, names: Collection[str] | None = None, writable: bool = False) -> Arrays:
    """Map the named arrays of a folder, or all of them. Those in an object store are fetched first."""
    files = group_segments(file.name for file in folder.children())
    if names is None:
        names = [name.removesuffix(".npy") for name in files if name.endswith(".npy") and name[0] != "."]
    if missing := [name for name in names if f"{name}.npy" not in files]:
        raise GiantError(f"{folder.parent} is incomplete: it lacks {folder.name}/{missing[0]}.npy")
    return {name: _load([folder / each for each in files[f"{name}.npy"]], writable) for name in names}


def _load(segments: list[Location], writable: bool) -> np.ndarray:
    file = segments[0]
    try:
        if file.is_local and len(segments) == 1:
            return _map(file, writable)
        # A mapping outlives its file, so the copy is removed at once.
        with tempfile.TemporaryDirectory(prefix="giant-dist-") as scratch:
            join_segments(segments, copy := Location.of(scratch) / file.name)
            return _map(copy, writable)
    except (ValueError, EOFError, SyntaxError, TokenError):
        raise DamagedFileError(file) from None


def _map(file: Location, writable: bool) -> np.ndarray:
    return np.asarray(np.load(file.path, mmap_mode="r+" if writable else "r"))
