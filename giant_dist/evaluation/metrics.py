"""Rating and ranking metrics on held-out rows."""

import numpy as np

from giant_dist.data.hashing import fixed_sample, pair_key
from giant_dist.data.rows import Splits
from giant_dist.formats.dataset import SPLITS
from giant_dist.models.scoring import Ranker

CUTOFF = 20


def rating_metrics(predicted: np.ndarray, actual: np.ndarray) -> dict[str, float]:
    errors = predicted.astype(np.float64) - actual
    return {"rmse": float(np.sqrt(np.square(errors).mean())), "mae": float(np.abs(errors).mean())}


class RankingTest:
    """Full ranking for the users of one held-out split, leaving out their items in earlier splits."""

    def __init__(self, splits: Splits, split: str, most_users: int) -> None:
        wanted = splits.items_by_user(split)
        users = np.flatnonzero(wanted.lengths)
        self.users = users[fixed_sample(len(users), most_users)]
        self._wanted = wanted.take(self.users)
        self._earlier = splits.items_by_user(*SPLITS[: SPLITS.index(split)]).take(self.users)

    def metrics(self, ranker: Ranker) -> dict[str, float]:
        """Recall and NDCG, as means over users. A held-out item loses every tie."""
        best = ranker.rank(self.users, CUTOFF, self._earlier, self._wanted)
        rows, counts = np.arange(len(best)), self._wanted.lengths
        wanted = pair_key(np.repeat(rows, counts), self._wanted.values)
        ranked = pair_key(rows[:, None], best)
        hits = wanted[np.searchsorted(wanted, ranked).clip(max=len(wanted) - 1)] == ranked
        gains = 1 / np.log2(np.arange(2, CUTOFF + 2))
        ideal = gains.cumsum()[counts.clip(max=CUTOFF) - 1]
        return {
            f"recall_at_{CUTOFF}": float((hits.sum(1) / counts).mean()),
            f"ndcg_at_{CUTOFF}": float(((hits * gains).sum(1) / ideal).mean()),
        }


def cluster_agreement(text: np.ndarray, graph: np.ndarray, k: int) -> dict[str, float]:
    """How often a node's text cluster is its graph cluster, and how often if the labels were permuted.

    `chance` is the exact mean over all permutations of one labelling among the nodes, so a model that
    puts every node in the largest cluster scores no better than it.
    """
    shares = [np.bincount(labels, minlength=k) / len(labels) for labels in (text, graph)]
    return {"agreement": float((text == graph).mean()), "chance": float(shares[0] @ shares[1])}
