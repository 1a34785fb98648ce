"""Arrays that every worker needs whole. Each node holds one copy, which its workers memory-map."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from giant_dist.data.ragged import Ragged
from giant_dist.distributed.world import World
from giant_dist.storage.arrays import Arrays, load_arrays, new_array_file
from giant_dist.storage.location import Location

_VALUES_PER_MESSAGE = 1 << 23


def per_node(world: World, build: Callable[[Path | None], object]) -> Arrays:
    """Return the arrays that `build` writes, memory-mapped from one copy on each node.

    On one worker of each node, `build` gets a folder to write `.npy` files into. On the others it gets None.
    The files are deleted once they are mapped, so they take no disk after the run, however it ends.
    """
    builder = world.gather(world.node).index(world.node)
    with tempfile.TemporaryDirectory(prefix="giant-dist-") as scratch:
        build(Path(scratch) if world.rank == builder else None)
        arrays = load_arrays(Location.of(world.gather(scratch)[builder]), writable=True)
        world.gather(None)  # The files must stay until every worker has mapped them.
    return arrays


def joined(world: World, *sections: np.ndarray) -> np.ndarray:
    """Return all workers' first sections in order of rank, then all their second ones, and so on."""
    if world.size == 1:
        return np.concatenate(sections) if len(sections) > 1 else sections[0]
    lengths, dtype = np.array(world.gather([len(section) for section in sections])).T, sections[0].dtype

    def build(folder: Path | None) -> None:
        whole = new_array_file(folder / "joined.npy", dtype, int(lengths.sum())) if folder else None
        written = 0
        for (section, rank), length in np.ndenumerate(lengths):
            for start in range(0, length, _VALUES_PER_MESSAGE):
                piece = np.empty(min(_VALUES_PER_MESSAGE, length - start), dtype)
                if rank == world.rank:
                    piece[:] = sections[section][start : start + len(piece)]
                message = world.broadcast(torch.from_numpy(piece.view(np.uint8)).to(world.device), rank)
                if whole is not None:
                    whole[written : written + len(piece)] = message.cpu().numpy().view(dtype)
                written += len(piece)

    return per_node(world, build)["joined"]


def joined_rows(world: World, *sections: Ragged) -> Ragged:
    """Return `joined` for ragged arrays, whose offsets are shifted to match."""
    if world.size == len(sections) == 1:
        return sections[0]
    ends, before = [np.zeros(int(world.is_main), np.int64)], 0
    for section in sections:
        first, total = world.prefix_sum(len(section.values))
        ends.append(section.offsets[1:] + before + first)
        before += total
    return Ragged(joined(world, *(section.values for section in sections)), joined(world, *ends))
