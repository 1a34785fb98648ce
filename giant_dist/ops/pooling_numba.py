"""The CPU kernels of `pooling`."""

import numba
import numpy as np
from torch import Tensor

from giant_dist.ops.vector_kernels import use_torchs_threads

_ANY_ORDER = {"reassoc", "contract"}


@numba.njit(cache=True, nogil=True, parallel=True, fastmath=_ANY_ORDER)
def _forward(
    entry_review: np.ndarray,
    entry_group: np.ndarray,
    node_offsets: np.ndarray,
    query_node: np.ndarray,
    query_group: np.ndarray,
    reviews: np.ndarray,
    logits: np.ndarray,
    pooled: np.ndarray,
    normalisers: np.ndarray,
    order: np.ndarray,
) -> None:
    for turn in numba.prange(len(order)):
        query = order[turn]
        first, last = node_offsets[query_node[query]], node_offsets[query_node[query] + 1]
        top, total, out = logits.dtype.type(-np.inf), logits.dtype.type(0), pooled[query]
        for entry in range(first, last):
            if entry_group[entry] != query_group[query]:
                top = max(top, logits[entry_review[entry]])
        out[:] = 0
        for entry in range(first, last):
            if entry_group[entry] != query_group[query]:
                weight, review = np.exp(logits[entry_review[entry]] - top), reviews[entry_review[entry]]
                total += weight
                for column in range(len(out)):
                    out[column] += weight * review[column]
        total = max(total, logits.dtype.type(1))  # It is at least 1 unless nothing is pooled.
        normalisers[query, 0], normalisers[query, 1] = top, total
        for column in range(len(out)):
            out[column] /= total


@numba.njit(cache=True, nogil=True, parallel=True, fastmath=_ANY_ORDER)
def _backward(
    entry_review: np.ndarray,
    entry_group: np.ndarray,
    node_offsets: np.ndarray,
    query_node: np.ndarray,
    query_group: np.ndarray,
    reviews: np.ndarray,
    logits: np.ndarray,
    pooled: np.ndarray,
    normalisers: np.ndarray,
    grad: np.ndarray,
    to_reviews: np.ndarray,
    to_logits: np.ndarray,
    order: np.ndarray,
    cuts: np.ndarray,
) -> None:
    # A part owns a range of the reviews, so there is no race and the sums' order is fixed.
    for part in numba.prange(len(cuts) - 1):
        low, high = cuts[part], cuts[part + 1]
        for query in order:
            upstream, out = grad[query], pooled[query]
            for entry in range(node_offsets[query_node[query]], node_offsets[query_node[query] + 1]):
                row = entry_review[entry]
                if low <= row < high and entry_group[entry] != query_group[query]:
                    share = np.exp(logits[row] - normalisers[query, 0]) / normalisers[query, 1]
                    review, target, lead = reviews[row], to_reviews[row], logits.dtype.type(0)
                    for column in range(len(out)):
                        lead += upstream[column] * (review[column] - out[column])
                    for column in range(len(out)):
                        target[column] += share * upstream[column]
                    to_logits[row] += share * lead


def _with_order(tensors: tuple[Tensor, ...]) -> list[np.ndarray]:
    """A node's queries go one after another, so that its reviews come from memory once."""
    query_node = tensors[3]
    return [each.numpy() for each in (*tensors, query_node.argsort(stable=True))]


def forward(*tensors: Tensor) -> None:
    use_torchs_threads()
    _forward(*_with_order(tensors))


def backward(*tensors: Tensor) -> None:
    reviews = tensors[5]
    arrays = [*_with_order(tensors), np.linspace(0, len(reviews), use_torchs_threads() + 1, dtype=np.int64)]
    _backward(*arrays)
