"""`.npy` files that all workers write together, each its own rows, so that none holds or copies them all."""

import math
from collections.abc import Iterable
from itertools import chain

import numpy as np

from giant_dist.data.ragged import Ragged
from giant_dist.distributed.snapshots import Snapshot
from giant_dist.distributed.world import World
from giant_dist.storage.arrays import bytes_of, npy_header, save_pieces
from giant_dist.storage.large_files import prepare_stretches, write_stretch
from giant_dist.storage.location import Location

SMALL_ARRAY_VALUES = 1 << 16
"""The first worker copies an array of fewer values, which is not worth dividing."""


def save_own_rows(folder: Location, arrays: dict[str, np.ndarray | Ragged], world: World) -> list[str]:
    """Write each array from the workers' rows in order of rank, and return the names of the files' arrays."""
    flat: dict[str, np.ndarray] = {}
    for name, rows in arrays.items():
        if isinstance(rows, Ragged):
            before = world.prefix_sum(len(rows.values))[0]
            # The first worker also writes the offsets' leading zero.
            flat |= Ragged(rows.values, before + rows.offsets[not world.is_main :]).arrays(name)
        else:
            flat[name] = rows
    for name, values in flat.items():
        _save_together(folder / f"{name}.npy", values.dtype, values.shape, [values], world)
    return list(flat)


def copy_array(snapshot: Snapshot, name: str, file: Location, world: World) -> None:
    """Write an array of a stage's result as one file."""
    shape = snapshot.shape(name)
    if math.prod(shape) >= SMALL_ARRAY_VALUES:
        own = world.local_slice(shape[0])
        _save_together(
            file, snapshot.dtype(name), (own.stop - own.start, *shape[1:]), snapshot.pieces(name, own), world
        )
    elif world.is_main:
        save_pieces(file, shape, snapshot.pieces(name))


def _save_together(
    file: Location, dtype: np.dtype, own_shape: tuple[int, ...], pieces: Iterable[np.ndarray], world: World
) -> None:
    rows = world.gather(own_shape[0])
    header = npy_header(dtype, (sum(rows), *own_shape[1:]))
    sizes = [count * math.prod(own_shape[1:]) * dtype.itemsize for count in rows]
    sizes[0] += len(header)
    world.from_main(lambda: prepare_stretches(file))
    write_stretch(file, chain([header] * world.is_main, map(bytes_of, pieces)), sizes[: world.rank])
    world.gather(None)
