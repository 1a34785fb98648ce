"""Approximate top-k by inner product, through an inverted file: a user visits a few cells of similar items.

The usual way to search such an index reads a cell once for each user, and memory then sets the speed. Here
the users of a batch are grouped by cell, so that each cell is one matrix product, as fast as exact search's.
"""

from dataclasses import dataclass

import numpy as np

from giant_dist.data.hashing import fixed_sample
from giant_dist.data.ragged import Ragged, offsets_of
from giant_dist.ops.threads import map_parts, split_evenly
from giant_dist.ops.topk import SCORES_PER_TILE, merge_tile, no_rows, top_k, unfilled_lists
from giant_dist.storage.arrays import Arrays

_POINTS_PER_CELL, _ITERATIONS = 40, 6
_ITEMS_PER_PART, _USERS_PER_PART = 1 << 16, 10_001


@dataclass(frozen=True)
class CellIndex:
    centres: np.ndarray  # [cells, dim]
    items: Ragged
    """Each cell's items."""
    vectors: np.ndarray
    """The items' vectors, cell after cell."""
    probes: int = 1
    """How many cells a user visits."""

    @classmethod
    def of(cls, vectors: np.ndarray) -> "CellIndex":
        """Cluster the vectors by K-Means, into as many cells as each has items."""
        count = max(int(len(vectors) ** 0.5), 1)
        sample = vectors[fixed_sample(len(vectors), _POINTS_PER_CELL * count)]
        centres = sample[fixed_sample(len(sample), count)]
        for _ in range(_ITERATIONS):
            centres = _means(sample, _nearest(sample, centres))
        _, cells = np.unique(_nearest(vectors, centres), return_inverse=True)
        items = Ragged(np.argsort(cells, kind="stable"), offsets_of(np.bincount(cells)))
        return cls(_means(vectors, cells), items, vectors[items.values])

    @classmethod
    def of_arrays(cls, arrays: Arrays) -> "CellIndex":
        return cls(
            arrays["centres"], Ragged.named("items", arrays), arrays["vectors"], int(arrays["probes"][0])
        )

    def arrays(self) -> Arrays:
        return self.items.arrays("items") | {
            "centres": self.centres,
            "vectors": self.vectors,
            "probes": np.array([self.probes]),
        }

    def top_k(self, users: np.ndarray, k: int, excluded: Ragged) -> tuple[np.ndarray, np.ndarray]:
        """Do as the exact `top_k` does, within each user's cells."""
        best, scores = unfilled_lists(len(users), k, users.dtype)
        demoted = no_rows(len(users), excluded)
        filters = excluded.values, excluded.offsets, demoted.values, demoted.offsets

        def search(rows: np.ndarray) -> None:
            probed = top_k(
                users[rows], self.centres, min(self.probes, len(self.centres)), no_rows(len(rows), excluded)
            )[0]
            # Each user's best cell goes first. Few scores of the others then enter the list.
            for cells in (probed[:, :1], probed[:, 1:]):
                order = np.argsort(cells.ravel(), kind="stable")
                visitors = Ragged.grouped(
                    rows.repeat(cells.shape[1])[order], cells.ravel()[order], len(self.centres)
                )
                for cell in np.flatnonzero(visitors.lengths).tolist():
                    items, vectors = (
                        self.items[cell],
                        self.vectors[slice(*self.items.offsets[cell : cell + 2])],
                    )
                    for part in split_evenly(visitors[cell], SCORES_PER_TILE // len(items) + 2):
                        merge_tile(users[part] @ vectors.T, part, items, *filters, best, scores)

        map_parts(search, split_evenly(np.arange(len(users)), _USERS_PER_PART))
        return best, scores


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the number of each point's nearest centre."""
    # A column of ones picks up each centre's squared norm.
    targets = np.column_stack([centres, -np.vecdot(centres, centres) / 2])

    def of_part(start: int) -> np.ndarray:
        part = np.pad(points[start : start + _ITEMS_PER_PART], [(0, 0), (0, 1)], constant_values=1)
        return top_k(part, targets, 1, no_rows(len(part)))[0][:, 0]

    return np.concatenate(map_parts(of_part, range(0, len(points), _ITEMS_PER_PART)))


def _means(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Return the mean of each cell that has points."""
    sizes = np.bincount(cells)
    members = Ragged(np.argsort(cells, kind="stable"), offsets_of(sizes)).matrix(
        np.ones(len(cells), points.dtype), len(cells)
    )
    return (members @ points)[sizes > 0] / sizes[sizes > 0, None].astype(points.dtype)
