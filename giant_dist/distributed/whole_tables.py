"""Tables of which each worker writes its own rows, and then reads everyone's."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from giant_dist.distributed.node_copy import per_node
from giant_dist.distributed.shards import RowShards
from giant_dist.distributed.world import World
from giant_dist.ops.propagation import OwnTables, WholeTables
from giant_dist.storage.arrays import new_array_file


class BroadcastTables(OwnTables):
    """Every worker has its own copy of a table, to which the others send their rows."""

    def __init__(self, shards: RowShards, world: World) -> None:
        super().__init__(int(shards.cuts[-1]), world.device)
        self.own, self._cuts, self._world = shards.own, shards.cuts.tolist(), world

    def publish(self, table: Tensor) -> None:
        for rank, (start, stop) in enumerate(pairwise(self._cuts)):
            if start < stop:
                self._world.broadcast(table[start:stop], rank)


class MappedTables:
    """The CPU workers of one machine map the same tables, so they only have to wait for each other."""

    def __init__(self, shards: RowShards, world: World) -> None:
        self.own, self._rows, self._world = shards.own, int(shards.cuts[-1]), world
        self._pairs: dict[tuple[int, torch.dtype], list[Tensor]] = {}

    def pair(self, columns: int, dtype: torch.dtype) -> list[Tensor]:
        def build(folder: Path | None) -> None:
            if folder:
                new_array_file(folder / "pair.npy", np.dtype("u1"), 2 * self._rows * columns * dtype.itemsize)

        if (columns, dtype) not in self._pairs:
            both = torch.from_numpy(per_node(self._world, build)["pair"]).view(dtype)
            self._pairs[columns, dtype] = list(both.view(2, self._rows, columns))
        self._wait()  # Another worker may still be reading what is about to be overwritten.
        return self._pairs[columns, dtype]

    def publish(self, table: Tensor) -> None:
        self._wait()

    def _wait(self) -> None:
        self._world.all_reduce(torch.zeros(1, device=self._world.device))


def whole_tables(shards: RowShards, world: World) -> WholeTables:
    shares_memory = world.size > 1 and world.device.type == "cpu" and len(set(world.gather(world.node))) == 1
    return (MappedTables if shares_memory else BroadcastTables)(shards, world)
