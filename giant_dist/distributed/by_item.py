"""Moves rows from the workers that hold their users to workers that hold their items."""

import numba
import numpy as np

from giant_dist.data.ragged import Ragged, offsets_of
from giant_dist.distributed.splits import Splits
from giant_dist.distributed.world import World


class ByKey:
    """Repartitions rows by keys below `count`. Each worker gets a range `own`, with about equally many rows.

    All workers' rows together are then sorted by key, in an order that does not depend on the number of
    workers. `first` is the position of this worker's first row in that order.
    """

    def __init__(self, world: World, keys: np.ndarray, count: int) -> None:
        self._world = world
        counts = np.bincount(keys, minlength=count)
        local_offsets, global_offsets = offsets_of(counts), offsets_of(world.sum(counts))
        bounds = np.searchsorted(global_offsets, world.cuts(int(global_offsets[-1])))
        bounds[-1] = count
        self.own = own = slice(*bounds[world.rank : world.rank + 2].tolist())
        self.first = int(global_offsets[own.start])
        self._offsets = global_offsets[own.start : own.stop + 1] - self.first
        self._sent = np.diff(local_offsets[bounds]).tolist()
        self._received = world.announce(self._sent)
        self._send_order = counting_argsort(keys, local_offsets)
        self._receive_order: np.ndarray | slice = slice(None)
        if world.size > 1:
            self._receive_order = counting_argsort(self.move(keys).values - own.start, self._offsets)

    def move(self, values: np.ndarray) -> Ragged:
        """Send each row's value to its key's worker, and return the values of each key in `own`."""
        arrived = self._world.all_to_all_array(values[self._send_order], self._sent, self._received)
        return Ragged(arrived[self._receive_order], self._offsets)


class ByItem(ByKey):
    def __init__(self, splits: Splits, items: np.ndarray) -> None:
        super().__init__(splits.world, items, splits.items)


@numba.njit(cache=True, nogil=True)
def counting_argsort(keys: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return a stable argsort of `keys` by counting sort. `offsets` says where each key's run starts."""
    order, next_slot = np.empty(len(keys), np.int32), offsets.copy()
    for row in range(len(keys)):
        order[next_slot[keys[row]]] = row
        next_slot[keys[row]] += 1
    return order
