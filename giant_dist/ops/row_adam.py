"""Adam for some rows of a table on the CPU, in one pass and in place."""

import numba
import numpy as np
from torch import Tensor

from giant_dist.ops.numba_support import torch_threads

BETAS, EPSILON = (0.9, 0.999), 1e-8


def update_rows(
    state: list[Tensor], rows: Tensor, gradients: Tensor, number: int, learning_rate: float, l2: float
) -> None:
    """Take the step that is `number`, counted from 1. `state` is the table and its two moments.

    A row may repeat, if it has the same gradient each time.
    """
    distinct, values = rows.numpy(), gradients.contiguous().numpy()
    if (distinct[1:] <= distinct[:-1]).any():
        distinct, first = np.unique(distinct, return_index=True)
        values = values[first]
    step_size, spread = learning_rate / (1 - BETAS[0] ** number), (1 - BETAS[1] ** number) ** -0.5
    factors = np.array([l2, 1 - BETAS[0], 1 - BETAS[1], step_size, spread, EPSILON], values.dtype)
    table, firsts, seconds = (each.detach().numpy() for each in state)
    with torch_threads():
        _update(table, firsts, seconds, distinct, values, factors)


@numba.njit(cache=True, nogil=True, parallel=True, error_model="numpy")
def _update(
    table: np.ndarray,
    firsts: np.ndarray,
    seconds: np.ndarray,
    rows: np.ndarray,
    gradients: np.ndarray,
    factors: np.ndarray,
) -> None:
    l2, first_rate, second_rate, step_size, spread, epsilon = factors
    for at in numba.prange(len(rows)):
        weights, first, second, gradient = table[rows[at]], firsts[rows[at]], seconds[rows[at]], gradients[at]
        for i in range(len(weights)):
            slope = gradient[i] + l2 * weights[i]
            first[i] += first_rate * (slope - first[i])
            second[i] += second_rate * (slope * slope - second[i])
            weights[i] -= step_size * first[i] / (np.sqrt(second[i]) * spread + epsilon)
