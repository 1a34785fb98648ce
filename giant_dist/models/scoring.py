"""How a trained model scores, from arrays alone. Evaluation and serving share it, and need no torch."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from giant_dist.formats.arrays import Arrays, Ragged
from giant_dist.ops.topk import top_k

UNKNOWN = -1
PAIRS_PER_CHUNK = 16_384


def interaction(user_factors: Any, item_factors: Any, head: Any) -> Any:
    """GIANT's f_cls, for arrays or tensors. [pairs, dim] twice, [dim] -> [pairs]"""
    return ((user_factors * item_factors).clip(min=0) * head).sum(1)


@dataclass(frozen=True)
class Rater:
    """mean + user bias + item bias + interaction, clipped to the training ratings' range."""

    scale: np.ndarray  # lowest, mean, highest
    user_bias: np.ndarray
    item_bias: np.ndarray
    user_factors: np.ndarray  # without columns in a model of biases alone
    item_factors: np.ndarray
    head: np.ndarray

    @classmethod
    def of_arrays(cls, arrays: Arrays) -> "Rater":
        return cls(*(arrays[name] for name in cls.__annotations__))

    @classmethod
    def of_nodes(cls, scale: np.ndarray, bias: np.ndarray, factors: np.ndarray, head: np.ndarray) -> "Rater":
        """For users and items that are numbered together, as rows of `bias` and `factors`."""
        return cls(scale, bias, bias, factors, factors, head)

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Ratings of pairs of numbers. An `UNKNOWN` side adds no bias, and the pair no interaction."""
        low, mean, high = self.scale
        has_user, has_item = users != UNKNOWN, items != UNKNOWN
        ratings = mean + self.user_bias[users] * has_user + self.item_bias[items] * has_item
        for start in range(0, len(users), PAIRS_PER_CHUNK):
            part = slice(start, start + PAIRS_PER_CHUNK)
            extra = interaction(self.user_factors[users[part]], self.item_factors[items[part]], self.head)
            ratings[part] += extra * (has_user[part] & has_item[part])
        return ratings.clip(low, high)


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
