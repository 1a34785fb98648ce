"""LightGCN's propagation over a symmetric, normalised graph."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

Hop = Callable[[Tensor], Tensor]
"""One multiplication by the normalised adjacency matrix: [nodes, dim] -> a new [nodes, dim]."""


@dataclass(frozen=True)
class Adjacency:
    """A symmetric matrix in CSR form. Calling it is one hop."""

    offsets: Tensor
    neighbours: Tensor
    weights: Tensor

    def __call__(self, embeddings: Tensor) -> Tensor:
        return embedding_bag(
            self.neighbours,
            embeddings,
            self.offsets,
            mode="sum",
            per_sample_weights=self.weights,
            include_last_offset=True,
        )


def _mean_of_hops(hop: Hop, embeddings: Tensor, layers: int) -> Tensor:
    """(E + AE + ... + A^layers E) / (layers + 1), by Horner's rule."""
    total = share = embeddings.detach() / (layers + 1)
    for _ in range(layers):
        total = hop(total).add_(share)
    return total


class _Propagate(torch.autograd.Function):
    """The map is linear and symmetric, so it is its own backward pass and no layer is stored."""

    @staticmethod
    def forward(ctx: Any, embeddings: Tensor, hop: Hop, layers: int) -> Tensor:
        ctx.hop, ctx.layers = hop, layers
        return _mean_of_hops(hop, embeddings, layers)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None]:
        return _mean_of_hops(ctx.hop, grads[0].contiguous(), ctx.layers), None, None


def propagate(hop: Hop, embeddings: Tensor, layers: int) -> Tensor:
    """The mean of the embeddings after 0 to `layers` hops. [nodes, dim] -> [nodes, dim]"""
    return _Propagate.apply(embeddings, hop, layers)
