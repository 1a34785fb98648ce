"""Tables with a row for each user or item, sharded among the workers by rows or by columns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from giant_dist.distributed.world import World
from giant_dist.storage.arrays import Arrays

_ROWS_PER_DRAW = 1 << 16
_INITIAL_STREAM = 1
"""It ends a generator's key, to keep these numbers apart from the batches'."""


def initial_table(
    draw: Callable[[Tensor, torch.Generator], Tensor],
    shape: tuple[int, int],
    part: tuple[slice, slice],
    seed: int,
    world: World,
) -> Tensor:
    """Return the rows and columns `part` of a random table, which is the same however it is sharded.

    `draw` fills one block of rows at a time, so the whole table is never in memory.
    """
    rows, columns = (range(size)[span] for size, span in zip(shape, part, strict=True))
    table = torch.empty(len(rows), len(columns), device=world.device)
    for start in range(rows.start - rows.start % _ROWS_PER_DRAW, rows.stop, _ROWS_PER_DRAW):
        block = torch.empty(min(_ROWS_PER_DRAW, shape[0] - start), shape[1])
        block = draw(block, world.random(seed, start, _INITIAL_STREAM))
        block = block[max(rows.start - start, 0) : rows.stop - start, part[1]]
        table[max(start - rows.start, 0) :][: len(block)] = block.to(world.device)
    return table


@dataclass(frozen=True)
class Route:
    """A lookup in a sharded table: read `rows` from the local shard, and pass their values to `carry`."""

    rows: Tensor
    """The distinct rows of this worker's shard that any worker asked for, counted from its first."""
    carry: Callable[[Tensor], Tensor]
    """Takes the values of `rows`, and returns those of the rows wanted here. Gradients flow back."""


class RowShards:
    """Lookups in a table of which each worker holds the range `own` of the rows."""

    def __init__(self, rows: int | np.ndarray, world: World) -> None:
        """`rows` is their number, which is divided evenly, or else the bounds of the workers' ranges."""
        self.cuts, self._world = rows if isinstance(rows, np.ndarray) else world.cuts(rows), world
        self.own = slice(*self.cuts[world.rank : world.rank + 2].tolist())
        self._bounds = torch.from_numpy(self.cuts).to(world.device)

    def route(self, wanted: Tensor) -> Route:
        """Return the route by which this worker gets the `wanted` rows, which are sorted and distinct."""
        if self._world.size == 1:
            return Route(wanted, lambda values: values)
        (arrived,), answer = self.visit(wanted)
        rows, inverse = (arrived - self.own.start).unique(return_inverse=True)
        return Route(rows, lambda values: answer(values.index_select(0, inverse)))

    def visit(self, rows: Tensor, *columns: Tensor) -> tuple[list[Tensor], Callable[[Tensor], Tensor]]:
        """Send sorted `rows`, with a value of each column, to the workers that hold them.

        Return the rows and columns that this worker received, and a function that sends one answer for each
        of them back, and returns the answers to this worker's `rows`.
        """
        send, answer = self.exchange(rows)
        return [send(each) for each in (rows, *columns)], answer

    def exchange(self, rows: Tensor) -> tuple[Callable[[Tensor], Tensor], Callable[[Tensor], Tensor]]:
        """Return a function that sends a value to each worker of the sorted `rows`, and its reverse."""
        world, sent = self._world, torch.searchsorted(rows, self._bounds).diff().tolist()
        received = world.announce(sent)
        return partial(world.all_to_all, sent=sent, received=received), partial(
            world.all_to_all, sent=received, received=sent
        )

    def fetch(self, tables: Arrays, wanted: np.ndarray) -> Arrays:
        """Return the `wanted` rows of the whole tables, of which `tables` are this worker's shards."""
        device = self._world.device
        route = self.route(torch.from_numpy(wanted).to(device))
        rows = route.rows.cpu().numpy()
        return {
            name: route.carry(torch.from_numpy(table[rows]).to(device)).cpu().numpy()
            for name, table in tables.items()
        }


def whole_rows(columns: Tensor, wanted: Tensor, world: World) -> np.ndarray:
    """Return the `wanted` rows of a table that is sharded by columns. Each worker may want different rows.

    columns [rows, this worker's columns], wanted [n] -> [n, all columns]
    """
    counts, widths = zip(*world.gather((len(wanted), columns.shape[1])), strict=True)
    all_wanted = world.all_to_all(wanted.repeat(world.size), [len(wanted)] * world.size, list(counts))
    sent, received = [count * columns.shape[1] for count in counts], [len(wanted) * each for each in widths]
    parts = world.all_to_all(columns[all_wanted].flatten(), sent, received).cpu().split(received)
    return np.hstack([part.view(len(wanted), width) for part, width in zip(parts, widths, strict=True)])
