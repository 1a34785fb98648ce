"""Folders of `.npy` arrays, which are memory-mapped and never pickled."""

import io
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path

import numpy as np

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
