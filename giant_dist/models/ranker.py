"""How a trained model ranks, from arrays alone. Evaluation and serving share it, and need no torch."""

from dataclasses import dataclass

import numpy as np

from giant_dist.formats.arrays import Arrays, Ragged
from giant_dist.models.scoring import PAIRS_PER_CHUNK, UNKNOWN
from giant_dist.ops.topk import top_k


@dataclass(frozen=True)
class Ranker:
    """Inner products for users with training reviews; popularity for all others."""

    user_vectors: np.ndarray
    item_vectors: np.ndarray
    user_reviews: np.ndarray  # counts of training reviews
    item_reviews: np.ndarray

    @classmethod
    def of_arrays(cls, arrays: Arrays) -> "Ranker":
        return cls(*(arrays[name] for name in cls.__annotations__))

    def knows(self, users: np.ndarray) -> np.ndarray:
        return (users != UNKNOWN) & (self.user_reviews[users] > 0)

    def trained(self, users: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pairs, with `UNKNOWN` for each user and item that has no training reviews."""
        return np.where(self.knows(users), users, UNKNOWN), np.where(
            self.item_reviews[items] > 0, items, UNKNOWN
        )

    def score(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Of each user for a row of `items`. [users], [users, n] -> [users, n]"""
        scores, size = self.item_reviews[items].astype(np.float64), PAIRS_PER_CHUNK // items.shape[1] + 1
        known = np.flatnonzero(self.knows(users))
        for rows in np.array_split(known, len(known) // size + 1):
            scores[rows] = (self.item_vectors[items[rows]] @ self.user_vectors[users[rows], :, None])[..., 0]
        return scores

    def rank(
        self, users: np.ndarray, k: int, excluded: Ragged, demoted: Ragged | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """[users, k] item numbers, padded with -1, and their scores. The lists are as `top_k` takes them."""
        best, scores = np.empty((len(users), k), np.int64), np.empty((len(users), k))
        known = self.knows(users)
        for rows, top in ((np.flatnonzero(known), self._nearest), (np.flatnonzero(~known), self._popular)):
            if len(rows):
                lists = (each.take(rows) for each in (excluded, demoted) if each is not None)
                best[rows], scores[rows] = top(users[rows], k, *lists)
        return best, scores

    def _nearest(self, users: np.ndarray, k: int, *lists: Ragged) -> tuple[np.ndarray, np.ndarray]:
        return top_k(self.user_vectors[users], self.item_vectors, k, *lists)

    def _popular(self, users: np.ndarray, k: int, *lists: Ragged) -> tuple[np.ndarray, np.ndarray]:
        """Only as many items are scored as the longest lists could leave a place for."""
        counts, reach = self.item_reviews, k + sum(int(each.lengths.max()) for each in lists)
        items = np.flatnonzero(counts >= (np.partition(counts, -reach)[-reach] if reach < len(counts) else 0))
        kept = (each.where(np.isin(each.values, items)) for each in lists)
        renumbered = (Ragged(items.searchsorted(each.values).astype(np.int32), each.offsets) for each in kept)
        queries = np.ones((len(users), 1), np.float32)
        best, scores = top_k(queries, counts[items].astype(np.float32)[:, None], k, *renumbered)
        return np.append(items, -1)[best], scores
