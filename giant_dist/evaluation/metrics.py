"""Rating and ranking metrics on held-out rows. The workers share the work, and all get the result."""

import numpy as np

from giant_dist.data.hashing import pair_key
from giant_dist.data.rows import Splits
from giant_dist.formats.arrays import Ragged
from giant_dist.formats.dataset import SPLITS
from giant_dist.models.scoring import Ranker
from giant_dist.parallel.world import ALONE, World

CUTOFF = 20


def rating_metrics(predicted: np.ndarray, actual: np.ndarray, world: World = ALONE) -> dict[str, float]:
    errors = predicted.astype(np.float64) - actual
    squared, absolute, count = world.sum([np.square(errors).sum(), np.abs(errors).sum(), len(errors)])
    return {"rmse": float(np.sqrt(squared / count)), "mae": float(absolute / count)}


class RankingTest:
    """Full ranking for the users of one held-out split, leaving out their items in earlier splits.

    Each worker ranks its share of the items for all these users. `nodes` are the users, then those items.
    """

    def __init__(self, splits: Splits, split: str, most_users: int) -> None:
        self._world = world = splits.world
        wanted = splits.items_by_user(split)
        users = np.flatnonzero(wanted.lengths)
        users = users[world.sample(len(users), most_users)]
        earlier = splits.items_by_user(*SPLITS[: SPLITS.index(split)])
        self._wanted, self._earlier = (
            Ragged.concatenated(world.gather(rows.take(users))) for rows in (wanted, earlier)
        )
        self.users, self._items = world.concatenate(users + splits.own.start), world.share(splits.items)
        self.nodes = np.concatenate([self.users, np.r_[self._items] + splits.users])

    def _best(self, vectors: np.ndarray, reviews: np.ndarray) -> np.ndarray:
        users, first = len(self.users), self._items.start
        ranker = Ranker(vectors[:users], vectors[users:], reviews[:users], reviews[users:])
        lists = (Ragged(rows.values - first, rows.offsets) for rows in (self._earlier, self._wanted))
        best, scores = ranker.rank(np.arange(users), CUTOFF, *lists)
        found = self._world.gather((np.where(best < 0, best, best + first), scores))
        best, scores = map(np.hstack, zip(*found, strict=True))
        return np.take_along_axis(best, np.argsort(-scores, 1, kind="stable")[:, :CUTOFF], 1)

    def metrics(self, vectors: np.ndarray, reviews: np.ndarray) -> dict[str, float]:
        """Recall and NDCG, as means over users, from the vectors and training reviews of `nodes`.

        A held-out item loses every tie.
        """
        best = self._best(vectors, reviews)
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


def cluster_agreement(text: np.ndarray, graph: np.ndarray, k: int, world: World = ALONE) -> dict[str, float]:
    """How often a node's text cluster is its graph cluster, and how often if the labels were permuted.

    `chance` is the exact mean over all permutations of one labelling among the nodes, so a model that
    puts every node in the largest cluster scores no better than it. Nodes with a label of -1 are left out.
    """
    both = (text >= 0) & (graph >= 0)
    of_text, of_graph, alike = world.sum(
        [
            np.bincount(labels, minlength=k)
            for labels in (text[both], graph[both], text[both & (text == graph)])
        ]
    )
    if not (count := int(of_text.sum())):
        return {}
    return {"agreement": int(alike.sum()) / count, "chance": int(of_text @ of_graph) / count**2}
