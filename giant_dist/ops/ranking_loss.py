"""Ranking losses over negatives that a group of positives shares.

The gradient is worked out beside the loss, a few groups at a time. The scores then stay in the cache, and
memory does not grow with the batch.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

_CPU_SCORES_PER_CHUNK, _GPU_SCORES_PER_CHUNK = 1 << 19, 1 << 27


def _softmax(scores: Tensor, positive: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The losses, then `shares` and `pull`, whose product is the losses' derivative by `scores`."""
    shares = scores.softmax(2)
    lead = scores.amax(2, keepdim=True) - shares.amax(2, keepdim=True).log() - positive
    return softplus(lead), shares, lead.sigmoid()


def _bpr(scores: Tensor, positive: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    lead = scores.sub_(positive)
    losses, shares = softplus(lead).mean(2, keepdim=True), lead.sigmoid_()
    return losses, shares, torch.full_like(positive, 1 / scores.shape[2])


class _RankingLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor, kind: str, temperature: float, *nodes: Tensor) -> Tensor:
        total, grad = vectors.new_zeros(()), torch.zeros_like(vectors)
        scores = _CPU_SCORES_PER_CHUNK if vectors.is_cpu else _GPU_SCORES_PER_CHUNK
        groups = max(scores // (nodes[0].shape[1] * nodes[2].shape[1]), 1)
        for chunk in zip(*(each.split(groups) for each in nodes), strict=True):
            users, positives, negatives = (
                vectors.index_select(0, each.flatten()).unflatten(0, each.shape) for each in chunk
            )
            users /= temperature
            losses, shares, pull = {"softmax": _softmax, "bpr": _bpr}[kind](
                users @ negatives.mT, (users * positives).sum(2, keepdim=True)
            )
            total += losses.sum()
            push = shares.sum(2, keepdim=True)
            to_users = (shares @ negatives).addcmul_(positives, push, value=-1).mul_(pull / temperature)
            to_negatives = shares.mT @ users.mul_(pull)
            for rows, values in zip(chunk, (to_users, users.mul_(-push), to_negatives), strict=True):
                add_rows(grad, rows.flatten(), values.flatten(0, 1))
        ctx.save_for_backward(grad)
        return total

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.saved_tensors[0].mul_(grads[0]), *[None] * 5


def ranking_loss(
    vectors: Tensor, users: Tensor, positives: Tensor, negatives: Tensor, kind: str, temperature: float
) -> Tensor:
    """The sum over positives of sampled softmax's loss, or of BPR's mean over the negatives.

    vectors: [nodes, dim]; users and positives: [groups, group_size] nodes; negatives: [groups, negatives]
    """
    return _RankingLoss.apply(vectors, kind, temperature, users, positives, negatives)


class _SquaredNorms(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor) -> Tensor:
        ctx.save_for_backward(table)
        return torch.linalg.vector_norm(table, dim=1).square_()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Tensor:
        return ctx.saved_tensors[0] * (2 * grads[0][:, None])


def squared_norms(table: Tensor) -> Tensor:
    """[rows, dim] -> [rows], in one pass over the table each way."""
    return _SquaredNorms.apply(table)


def add_rows(target: Tensor, rows: Tensor, values: Tensor) -> None:
    if target.device.type == "cpu":
        _add_rows(target.numpy(), rows.numpy(), values.numpy())
    else:
        target.index_add_(0, rows, values)


@numba.njit(cache=True, nogil=True)
def _add_rows(target: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    for at in range(len(rows)):
        row = np.uint64(rows[at])
        for column in range(values.shape[1]):
            target[row, column] += values[at, column]
