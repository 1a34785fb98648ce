"""The interaction graph, and LightGCN's batches."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from giant_dist.distributed.by_item import ByItem
from giant_dist.distributed.node_copy import joined_rows
from giant_dist.distributed.splits import Splits
from giant_dist.distributed.world import to_device
from giant_dist.ops.propagation import Adjacency

_ALL = slice(None)
_NODE_COST_IN_EDGES = 16
"""What a step spends on a node's own row, in the optimiser and elsewhere."""


def choose_edges(splits: Splits, rule: str) -> np.ndarray | None:
    """Return which training rows are edges. None stands for all, as when no rating is above its mean.

    A row without a rating is always an edge.
    """
    train, world = splits.train, splits.world
    if rule == "all" or not splits.rated or splits.scale.is_count:
        return None
    rated = splits.rated_rows.train
    if rule == "corpus_mean":
        chosen = train.rating > np.float64(splits.mean(rated.rating))
    else:
        sums, counts = (
            world.sum(np.bincount(rated.item, by, splits.items) * 1.0) for by in (rated.rating, None)
        )
        chosen = train.rating > (sums / counts.clip(min=1))[train.item]
    return chosen | ~train.is_rated if splits.mean(chosen) else None


@dataclass(frozen=True)
class EdgeBatch:
    """Nodes, in groups of positives that share their negatives."""

    users: Tensor  # [groups, group_size]
    positives: Tensor  # [groups, group_size]
    negatives: Tensor  # [groups, negatives]
    weight: float
    """Turns a sum over these positives into their part of the global batch's mean."""
    lookup: "Lookup | None" = None
    """If the nodes are divided among workers, those above are positions among the ones that this brings."""


@dataclass(frozen=True)
class Lookup:
    """Brings the distinct nodes of each worker's batch from the workers that hold them."""

    rows: Tensor
    """The rows of this worker's shard that are asked for, once for each worker that asks."""
    answer: Callable[[Tensor], Tensor]
    """Takes a value for each of `rows`, and returns one for each node that this worker has asked for."""
    send: Callable[[Tensor], Tensor]
    """The reverse of `answer`."""
    workers: int


class Graph:
    """The whole graph, on the worker's device. Each worker brings its own rows."""

    def __init__(self, splits: Splits, edges: np.ndarray | None = None) -> None:
        world, train = splits.world, splits.train
        user, item = (train.user, train.item) if edges is None else (train.user[edges], train.item[edges])
        rows = joined_rows(world, splits.by_user(item + splits.users, user), ByItem(splits, item).move(user))
        self.adjacency = Adjacency(
            *(torch.from_numpy(each).to(world.device) for each in (rows.offsets, rows.values))
        )
        self.users, self.edges = splits.users, len(rows.values) // 2
        self.degrees = self.adjacency.offsets.diff().int()
        linked = self.degrees.nonzero()[:, 0].int()
        self._linked_users, self._linked_items = linked[linked < self.users], linked[linked >= self.users]

    def cuts(self, workers: int) -> np.ndarray:
        """Return the bounds of ranges of nodes that take about equally long to train."""
        offsets = self.adjacency.offsets.cpu().numpy()
        work = offsets + _NODE_COST_IN_EDGES * np.arange(len(offsets))
        return work.searchsorted(work[-1] * np.arange(workers + 1) // workers)

    def draw(
        self,
        groups: int,
        group_size: int,
        negatives: int,
        by_user: bool,
        random: torch.Generator,
        part: slice = _ALL,
    ) -> list[Tensor]:
        """Return the users, positives and negatives of a `part` of a batch's groups.

        Edges are drawn uniformly, or with `by_user` as one edge of a uniformly drawn user.
        """
        offsets = self.adjacency.offsets

        def numbers(below: int, columns: int) -> Tensor:
            drawn = torch.randint(below, (groups, columns), generator=random, device=random.device)
            return to_device(drawn[part], offsets.device)

        if by_user:
            users = self._linked_users[numbers(len(self._linked_users), group_size)].long()
            edges = offsets[users] + numbers(2**62, group_size) % self.degrees[users]
        else:
            edges = numbers(self.edges, group_size)
            users = torch.searchsorted(offsets[: self.users + 1], edges, right=True) - 1
        others = self._linked_items[numbers(len(self._linked_items), negatives)]
        return [users, self.adjacency.neighbours[edges].long(), others.long()]
