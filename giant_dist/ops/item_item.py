"""Item-to-item weights: a user's score for an item is the sum of those from the user's own items."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numba
import numpy as np

from giant_dist.data.ragged import Ragged
from giant_dist.ops.hash_table import EMPTY, new_table, slot_of
from giant_dist.storage.arrays import Arrays


@dataclass(frozen=True)
class ItemItemWeights:
    """A sparse matrix in CSR form, multiplied by `scale`."""

    targets: Ragged
    """For each item, the sorted items that it has a weight for."""
    weights: np.ndarray
    scale: float = 1

    @classmethod
    def of_matrix(cls, matrix: Any) -> "ItemItemWeights":
        matrix.sort_indices()
        return cls(Ragged(matrix.indices.astype(np.int32), matrix.indptr.astype(np.int64)), matrix.data)

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "ItemItemWeights":
        return cls(Ragged.named("links", arrays), arrays["link_weights"])

    def arrays(self) -> Arrays:
        return self.targets.arrays("links") | {"link_weights": self.weights}

    def times(self, factor: float) -> "ItemItemWeights":
        return replace(self, scale=self.scale * factor)

    def within(self, items: np.ndarray) -> "ItemItemWeights":
        """Return only the weights for the sorted `items`, which are numbered anew as targets."""
        kept = np.isin(self.targets.values, items)
        return replace(self, targets=self.targets.within(items), weights=self.weights[kept])

    def add_to(self, history: Ragged, scores: np.ndarray, rows: slice, first_item: int) -> None:
        """Add to a tile of `scores`, which has the `rows` of `history` and the items from `first_item` on."""
        offsets, scale = history.offsets[rows.start :], self.weights.dtype.type(self.scale)
        targets = self.targets
        _add(
            scores, history.values, offsets, targets.values, targets.offsets, self.weights, scale, first_item
        )

    def score(self, history: Ragged, items: np.ndarray, factors: np.ndarray | None = None) -> np.ndarray:
        """Return the score of each row of `history` for its row of `items`.

        `factors` says what each value of `history` counts for, and is 1 by default.
        """
        matrix = self.targets.values, self.targets.offsets, self.weights
        return self.scale * _look_up(items, history.values, history.offsets, factors, *matrix)

    def best(
        self, history: Ragged, factors: np.ndarray, k: int, excluded: Ragged, allowed: np.ndarray | None
    ) -> np.ndarray:
        """Return [rows, k] items with the highest scores above 0, padded with -1. It visits only links."""
        matrix = self.targets.values, self.targets.offsets, self.weights
        return _best(
            history.values, history.offsets, factors, *matrix, k, excluded.values, excluded.offsets, allowed
        )


@numba.njit(cache=True, nogil=True)
def _best(
    history: np.ndarray,
    history_offsets: np.ndarray,
    factors: np.ndarray,
    targets: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    k: int,
    excluded: np.ndarray,
    excluded_offsets: np.ndarray,
    allowed: np.ndarray | None,
) -> np.ndarray:
    best, scores = np.full((len(history_offsets) - 1, k), -1), np.zeros(k)
    for row in range(len(best)):
        entries, links = range(history_offsets[row], history_offsets[row + 1]), 0
        for entry in entries:
            links += offsets[history[entry] + 1] - offsets[history[entry]]
        table, reached, count = new_table(links), np.empty(links, np.int64), 0
        sums = np.zeros(len(table))
        for entry in entries:
            for link in range(offsets[history[entry]], offsets[history[entry] + 1]):
                slot = slot_of(table, targets[link])
                reached[count] = slot
                count += table[slot] == EMPTY
                table[slot] = targets[link]
                sums[slot] += factors[entry] * weights[link]
        for at in range(excluded_offsets[row], excluded_offsets[row + 1]):
            sums[slot_of(table, excluded[at])] = 0
        scores[:] = 0
        for slot in reached[:count]:
            item, score, position = table[slot], sums[slot], k - 1
            if score <= scores[position]:
                continue
            if allowed is not None and allowed[min(np.searchsorted(allowed, item), len(allowed) - 1)] != item:
                continue
            while position > 0 and scores[position - 1] < score:
                scores[position], best[row, position] = scores[position - 1], best[row, position - 1]
                position -= 1
            scores[position], best[row, position] = score, item
    return best


@numba.njit(cache=True, nogil=True)
def _look_up(
    items: np.ndarray,
    history: np.ndarray,
    history_offsets: np.ndarray,
    factors: np.ndarray | None,
    targets: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    scores = np.zeros(items.shape)
    for row in range(len(items)):
        for entry in range(history_offsets[row], history_offsets[row + 1]):
            item, factor = history[entry], 1.0 if factors is None else factors[entry]
            linked = targets[offsets[item] : offsets[item + 1]]
            for column in range(items.shape[1]):
                at = np.searchsorted(linked, items[row, column])
                if at < len(linked) and linked[at] == items[row, column]:
                    scores[row, column] += factor * weights[offsets[item] + at]
    return scores


@numba.njit(cache=True, nogil=True)
def _add(
    scores: np.ndarray,
    history: np.ndarray,
    history_offsets: np.ndarray,
    targets: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    scale: np.floating,
    first: int,
) -> None:
    for row in range(len(scores)):
        for item in history[history_offsets[row] : history_offsets[row + 1]]:
            low, linked = offsets[item], targets[offsets[item] : offsets[item + 1]]
            start, stop = np.searchsorted(linked, first), np.searchsorted(linked, first + scores.shape[1])
            for at in range(np.uint64(low + start), np.uint64(low + stop)):
                scores[row, np.uint32(targets[at] - first)] += scale * weights[at]
