"""Ranking losses over negatives that a group of positives shares.

The gradient is worked out beside the loss, a few groups at a time. The scores then stay in the cache, and
memory does not grow with the batch.
"""

from collections.abc import Callable

import numba
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from giant_dist.models.lightgcn.settings import LightGCNSettings

_CPU_VALUES_PER_CHUNK, _GPU_VALUES_PER_CHUNK = 1 << 19, 1 << 27


def _softmax(scores: Tensor, positive: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the losses, and then `weights` and `pull`, whose product is their derivative by `scores`."""
    weights = scores.softmax(2)
    lead = scores.amax(2, keepdim=True) - weights.amax(2, keepdim=True).log() - positive
    return softplus(lead), weights, lead.sigmoid()


def _bpr(scores: Tensor, positive: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the same three as `_softmax`."""
    lead = scores.sub_(positive)
    losses, weights = softplus(lead).mean(2, keepdim=True), lead.sigmoid_()
    return losses, weights, torch.full_like(positive, 1 / scores.shape[2])


def _product(left: Tensor, right: Tensor) -> Tensor:
    """Multiply batches of matrices. BLAS is slow on outer products, as when a positive has one negative."""
    return left * right if left.shape[2] == 1 else left @ right


def ranking_loss(
    vectors: Tensor,
    nodes: tuple[Tensor, Tensor, Tensor],
    weight: float,
    settings: LightGCNSettings,
    over_columns: Callable[[Tensor], Tensor] | None = None,
) -> tuple[Tensor, Tensor]:
    """Return `weight` times the positives' summed loss, and its gradient by `vectors`.

    vectors: [nodes, dim]
    nodes: users and positives, [groups, group_size] each, and negatives, [groups, negatives]
    """
    total, grad = vectors.new_zeros(()), torch.zeros_like(vectors)
    values = _CPU_VALUES_PER_CHUNK if vectors.is_cpu else _GPU_VALUES_PER_CHUNK
    groups = max(values // (nodes[0].shape[1] * max(nodes[2].shape[1], 2 * settings.dim)), 1)
    for chunk in zip(*(each.split(groups) for each in nodes), strict=True):
        users, positives, negatives = (
            vectors.index_select(0, each.flatten()).unflatten(0, each.shape) for each in chunk
        )
        users /= settings.temperature
        scores, positive = users @ negatives.mT, (users * positives).sum(2, keepdim=True)
        if over_columns:
            scores, positive = over_columns(scores), over_columns(positive)
        losses, weights, pull = {"softmax": _softmax, "bpr": _bpr}[settings.loss](
            scores, positive - settings.margin
        )
        total += losses.sum() * weight
        pull *= weight
        push = weights.sum(2, keepdim=True)
        to_users = (
            _product(weights, negatives).addcmul_(positives, push, value=-1).mul_(pull / settings.temperature)
        )
        to_negatives = _product(weights.mT, users.mul_(pull))
        for rows, part in zip(chunk, (to_users, users.mul_(-push), to_negatives), strict=True):
            add_rows(grad, rows.flatten(), part.flatten(0, 1))
    return total, grad


def add_rows(target: Tensor, rows: Tensor, values: Tensor) -> None:
    if target.is_cpu:
        _add_rows_on_cpu(target.numpy(), rows.numpy(), values.numpy())
    else:
        target.index_add_(0, rows, values)


@numba.njit(cache=True, nogil=True)
def _add_rows_on_cpu(target: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    for at in range(len(rows)):
        row = np.uint64(rows[at])
        for column in range(values.shape[1]):
            target[row, column] += values[at, column]
