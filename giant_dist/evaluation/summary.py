"""A trained model beside its baselines: the content of `metrics.json`."""

from dataclasses import replace
from typing import Any

import numpy as np

from giant_dist.data.rows import Rows, Splits
from giant_dist.evaluation.metrics import RankingTest, rating_metrics
from giant_dist.models.scoring import Ranker, Rater


def evaluate(
    splits: Splits, ranker: Ranker, rater: Rater | None, biases: Rater | None, most_users: int
) -> dict[str, Any]:
    """Scores exactly what serving would answer. A split without rows has no metrics."""
    popularity = replace(ranker, user_reviews=np.zeros_like(ranker.user_reviews))
    baselines: dict[str, dict[str, object]] = {"popularity": {}}
    metrics: dict[str, Any] = {"valid": {}, "test": {}, "baselines": baselines}
    for split in ("valid", "test"):
        rows: Rows = getattr(splits, split)
        if not len(rows):
            continue
        if rater and biases:
            pairs = ranker.trained(rows.user, rows.item)
            metrics[split] |= rating_metrics(rater.predict(*pairs), rows.rating)
            baselines.setdefault("biases", {})[split] = rating_metrics(biases.predict(*pairs), rows.rating)
        test = RankingTest(splits, split, most_users)
        metrics[split] |= test.metrics(ranker) | {"rows": len(rows), "ranked_users": len(test.users)}
        baselines["popularity"][split] = test.metrics(popularity)
    return metrics
