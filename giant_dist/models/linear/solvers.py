"""Item-to-item linear models, which reproduce each user's row, and with a weight each word's row.

SLIM and cSLIM are from SLIM: Sparse Linear Methods for Top-N Recommender Systems, and Sparse Linear Methods
with Side Information for Top-N Recommendations. EASE is from Embarrassingly Shallow Autoencoders for Sparse
Data. All need only the rows' Gram matrix, [items, items].
"""

import warnings
from contextlib import nullcontext

import numpy as np
from scipy import linalg, sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import enet_path

from giant_dist.distributed.world import ALONE, World
from giant_dist.ops.threads import one_blas_thread

_BLOCK = 2048
_ITEMS_FOR_THREADS = 4000
"""On a smaller matrix LAPACK's threads mostly spin, waiting for each other, which a busy machine punishes."""


def dense_gram(rows: sparse.csr_matrix) -> np.ndarray:
    """Return the rows' inner products with each other, for rows too full for a sparse product."""
    gram, columns = np.zeros((rows.shape[0],) * 2, rows.dtype), rows.tocsc()
    for start in range(0, rows.shape[1], _BLOCK):
        block = columns[:, start : start + _BLOCK].toarray()
        gram += block @ block.T
    return gram


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """Return which of each row's values are above its `count + 1`th largest by more than rounding."""
    if count >= values.shape[-1]:
        return values > 0
    return values > np.partition(values, -count - 1)[..., [-count - 1]] * (1 + 1e-6)


def ease(gram: np.ndarray, l2: float, neighbours: int) -> sparse.csr_matrix:
    """Solve a ridge regression with a zero diagonal. An item keeps its `neighbours` largest weights."""
    regular = gram.copy()
    regular[np.diag_indices_from(gram)] += l2
    with one_blas_thread() if len(gram) < _ITEMS_FOR_THREADS else nullcontext():
        weights = linalg.inv(regular, overwrite_a=True, check_finite=False)
    weights /= -weights.diagonal()
    np.fill_diagonal(weights, 0)
    blocks = (weights[start : start + _BLOCK] for start in range(0, len(weights), _BLOCK))
    return sparse.vstack(
        [sparse.csr_matrix(each * _largest(abs(each), neighbours)) for each in blocks], "csr"
    )


def slim(gram: np.ndarray, l1: float, l2: float, neighbours: int, world: World = ALONE) -> sparse.csr_matrix:
    """Solve a non-negative elastic net for each item, on its `neighbours` nearest items by cosine."""
    norms = np.sqrt(gram.diagonal()).clip(min=1e-12)
    columns = [sparse.csr_matrix((0, len(gram)), dtype=gram.dtype)]
    for item in range(len(gram))[world.local_slice(len(gram))]:
        closeness, column = gram[item] / norms, np.zeros(len(gram), gram.dtype)
        closeness[item] = 0
        if len(near := np.flatnonzero(_largest(closeness, neighbours))):
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                # Given the Gram matrix, the solver takes only shapes and the target's norm from its data.
                column[near] = enet_path(
                    np.zeros((1, len(near)), gram.dtype, order="F"),
                    norms[[item]],
                    alphas=[l1 + l2],
                    l1_ratio=l1 / (l1 + l2),
                    positive=True,
                    check_input=False,
                    precompute=gram[np.ix_(near, near)],
                    Xy=gram[item, near],
                    tol=1e-6,
                )[1][:, 0]
        columns.append(sparse.csr_matrix(column))
    return sparse.vstack(world.gather(sparse.vstack(columns))).T.tocsr()
