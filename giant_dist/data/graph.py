"""The interaction graph, and LightGCN's batches."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from giant_dist.data.rows import Splits
from giant_dist.formats.arrays import Arrays, offsets_of
from giant_dist.ops.propagation import Adjacency


def choose_edges(splits: Splits, rule: str) -> np.ndarray:
    """Which training rows are edges. If no rating is above its mean, all are."""
    train = splits.train
    chosen = np.zeros(len(train), bool)
    if splits.rated and rule == "corpus_mean":
        chosen = train.rating > train.rating.mean(dtype=np.float64)
    elif splits.rated and rule == "item_mean":
        sums, counts = np.bincount(train.item, train.rating), np.bincount(train.item)
        chosen = train.rating > (sums / counts.clip(min=1))[train.item]
    return chosen if chosen.any() else ~chosen


def graph_arrays(splits: Splits, edges: np.ndarray) -> Arrays:
    """The CSR arrays of the adjacency matrix over all nodes."""
    user, item = splits.train.user[edges], splits.train.item[edges]
    by_user = offsets_of(np.bincount(user, minlength=splits.users))
    shape = (splits.users, splits.items)
    by_item = sparse.csr_array((np.ones(len(item), bool), item, by_user), shape=shape).tocsc()
    index = np.int32 if 2 * len(item) < 2**31 else np.int64
    offsets = np.concatenate([by_user, len(item) + by_item.indptr[1:].astype(np.int64)], dtype=index)
    neighbours = np.concatenate([item + splits.users, by_item.indices], dtype=index)
    return {"offsets": offsets, "neighbours": neighbours}


@dataclass(frozen=True)
class EdgeBatch:
    """Nodes, in groups of positives that share their negatives."""

    users: Tensor  # [groups, group_size]
    positives: Tensor  # [groups, group_size]
    negatives: Tensor  # [groups, negatives]
    weight: float
    """Turns a sum over these positives into this worker's part of the global batch's mean."""


class Graph:
    def __init__(self, arrays: Arrays, users: int, device: torch.device) -> None:
        self.adjacency = Adjacency(
            *(torch.from_numpy(arrays[name]).to(device) for name in ("offsets", "neighbours"))
        )
        self.users = users
        self.edges = len(arrays["neighbours"]) // 2
        self.degrees = self.adjacency.offsets.diff()
        linked = self.degrees.nonzero()[:, 0]
        self._linked_users, self._linked_items = linked[linked < users], linked[linked >= users]

    def draw(self, groups: int, group_size: int, negatives: int, random: torch.Generator) -> list[Tensor]:
        """Users drawn uniformly, one of its items for each, and each group's negatives."""

        def numbers(below: int, columns: int) -> Tensor:
            return torch.randint(below, (groups, columns), generator=random, device=random.device)

        users = self._linked_users[numbers(len(self._linked_users), group_size)]
        edges = self.adjacency.offsets[users] + numbers(2**62, group_size) % self.degrees[users]
        others = self._linked_items[numbers(len(self._linked_items), negatives)]
        return [users, self.adjacency.neighbours[edges].long(), others]
