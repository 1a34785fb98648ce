"""A trained model beside its baselines: the content of `metrics.json`."""

from typing import Any

import numpy as np

from giant_dist.data.rows import Rows, Splits
from giant_dist.evaluation.metrics import RankingTest, rating_metrics
from giant_dist.formats.arrays import Arrays
from giant_dist.models.scoring import UNKNOWN, Rater
from giant_dist.parallel.shards import RowShards
from giant_dist.parallel.snapshots import Snapshot, read_nodes

PAIRS_PER_FETCH = 1 << 17
MEAN_PREDICTION_SAMPLE = 100_000


class Scorer:
    """Scores exactly what serving would answer, from stored models of which each worker reads a shard."""

    def __init__(self, splits: Splits, ranker: Snapshot) -> None:
        self._splits, self._ranker = splits, ranker
        self._shards = RowShards(splits.nodes, splits.world)

    def _shard(self, model: Snapshot, *names: str) -> Arrays:
        return {name: read_nodes(model, name, self._shards.own) for name in names}

    def ranking(self, test: RankingTest) -> tuple[dict[str, float], dict[str, float]]:
        """The model's metrics, and popularity's."""
        fetched = self._shards.fetch(self._shard(self._ranker, "vectors", "reviews"), test.nodes)
        vectors, reviews = fetched.values()
        return test.metrics(vectors, reviews), test.metrics(
            vectors, reviews * (test.nodes >= self._splits.users)
        )

    def predict(self, rater: Snapshot, rows: Rows) -> np.ndarray:
        shard = self._shard(rater, "bias", "factors") | self._shard(self._ranker, "reviews")
        scale, head, predicted = rater["scale"], rater["head"], []
        for chunk in np.array_split(
            np.arange(len(rows)), max(self._splits.world.gather(len(rows))) // PAIRS_PER_FETCH + 1
        ):
            nodes, places = np.unique(
                self._splits.nodes_of(rows.user[chunk], rows.item[chunk]), return_inverse=True
            )
            bias, factors, reviews = self._shards.fetch(shard, nodes).values()
            pairs = np.split(np.where(reviews[places] > 0, places, UNKNOWN), 2)
            predicted.append(Rater.of_nodes(scale, bias, factors, head).predict(*pairs))
        return np.concatenate(predicted)

    def mean_prediction(self, rater: Snapshot) -> float:
        splits = self._splits
        sample = splits.train[splits.world.sample(len(splits.train), MEAN_PREDICTION_SAMPLE)]
        return splits.mean(self.predict(rater, sample))

    def metrics(self, rater: Snapshot | None, biases: Snapshot | None, most_users: int) -> dict[str, Any]:
        """A split without rows has none."""
        splits = self._splits
        baselines: dict[str, dict[str, object]] = {"popularity": {}}
        metrics: dict[str, Any] = {"valid": {}, "test": {}, "baselines": baselines}
        for split in ("valid", "test"):
            rows: Rows = getattr(splits, split)
            if not splits.counts[split]:
                continue
            if rater and biases:
                metrics[split], baselines.setdefault("biases", {})[split] = (
                    rating_metrics(self.predict(model, rows), rows.rating, splits.world)
                    for model in (rater, biases)
                )
            test = RankingTest(splits, split, most_users)
            ranked, baselines["popularity"][split] = self.ranking(test)
            metrics[split] |= ranked | {"rows": splits.counts[split], "ranked_users": len(test.users)}
        return metrics
