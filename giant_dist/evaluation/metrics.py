"""Rating metrics, and means that also say how much they depend on the users who were scored."""

import numpy as np

from giant_dist.data.hashing import uniform
from giant_dist.data.rows import Rows
from giant_dist.parallel.world import ALONE, World

GROUPS = 20

Scores = dict[str, np.ndarray]
"""Each metric on all users, then without each of `GROUPS` fixed groups of them: the jackknife's values."""


def means(values: np.ndarray, users: np.ndarray, world: World = ALONE) -> np.ndarray:
    group = (uniform(users, salt=3) * GROUPS).astype(np.int64) + 1
    sums, counts = world.sum([np.bincount(group, by, GROUPS + 1) * 1.0 for by in (values, None)])
    return (sums.sum() - sums) / (counts.sum() - counts).clip(min=1)


def jackknife_variance(without: np.ndarray) -> float:
    """Of a metric on all users, from its values without each group."""
    return float(without.var() * (len(without) - 1))


def on_all(scores: Scores) -> dict[str, float]:
    return {name: float(values[0]) for name, values in scores.items()}


def rating_scores(predicted: np.ndarray, rows: Rows, world: World = ALONE) -> Scores:
    errors = predicted.astype(np.float64) - rows.rating
    return {"rmse": np.sqrt(means(errors**2, rows.user, world)), "mae": means(abs(errors), rows.user, world)}
