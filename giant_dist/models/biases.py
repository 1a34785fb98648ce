"""The mean rating plus shrunk user and item biases: a baseline, and GIANT's starting point."""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numba
import numpy as np

from giant_dist.data.rows import Rows, Splits

SWEEPS = 10
FOLDS = 10


@dataclass(frozen=True)
class Biases:
    mean: float
    user: np.ndarray
    item: np.ndarray

    def predict(self, rows: Rows) -> np.ndarray:
        return self.mean + self.user[rows.user] + self.item[rows.item]


def fit_biases(splits: Splits, shrinkage: tuple[float, float], used: np.ndarray | None = None) -> Biases:
    """Ridge regression on the `used` training rows, with one penalty for users and one for items."""
    rows = splits.train if used is None else splits.train[used]
    mean = float(rows.rating.mean(dtype=np.float64))
    user_totals = np.bincount(rows.user, minlength=splits.users) + shrinkage[0]
    item_totals = np.bincount(rows.item, minlength=splits.items) + shrinkage[1]
    return Biases(mean, *_alternate(rows.user, rows.item, rows.rating, mean, user_totals, item_totals))


def tune_shrinkage(splits: Splits) -> tuple[float, float]:
    """The penalties, in powers of the square root of 2, that descend to the least validation error."""
    low, high = splits.train.rating.min(), splits.train.rating.max()

    def penalties(point: tuple[int, ...]) -> tuple[float, float]:
        return 2 ** (point[0] / 2), 2 ** (point[1] / 2)

    @cache
    def error(point: tuple[int, ...]) -> float:
        predicted = fit_biases(splits, penalties(point)).predict(splits.valid).clip(low, high)
        return float(np.square(predicted - splits.valid.rating).sum())

    best: tuple[int, ...] = (6, 6)
    for stride in (2, 1):
        previous = None
        while best != previous:
            previous = best
            for axis, move in product(range(2), (stride, -stride)):
                point = tuple(value + move * (at == axis) for at, value in enumerate(best))
                if -4 <= point[axis] <= 20 and error(point) < error(best):
                    best = point
    return penalties(best)


def cross_fitted(splits: Splits, shrinkage: tuple[float, float]) -> np.ndarray:
    """For each training row, the prediction of biases fitted without that row and its copies."""
    fold = (splits.train.draw(salt=2) * FOLDS).astype(np.int8)
    predicted = np.full(len(fold), splits.train.rating.mean(dtype=np.float64))
    for held in range(FOLDS):
        inside = fold == held
        if not inside.all():
            predicted[inside] = fit_biases(splits, shrinkage, ~inside).predict(splits.train[inside])
    return predicted


@numba.njit(cache=True, nogil=True)
def _alternate(
    user: np.ndarray,
    item: np.ndarray,
    rating: np.ndarray,
    mean: float,
    user_totals: np.ndarray,
    item_totals: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    user_bias, item_bias = np.zeros(len(user_totals)), np.zeros(len(item_totals))
    for _ in range(SWEEPS):
        item_bias[:] = 0
        for row in range(len(user)):
            item_bias[item[row]] += rating[row] - mean - user_bias[user[row]]
        item_bias /= item_totals
        user_bias[:] = 0
        for row in range(len(user)):
            user_bias[user[row]] += rating[row] - mean - item_bias[item[row]]
        user_bias /= user_totals
    return user_bias, item_bias
