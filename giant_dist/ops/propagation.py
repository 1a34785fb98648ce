"""LightGCN's propagation over a symmetric, normalised graph."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from giant_dist.ops.propagation_numba import FusedLayers
from giant_dist.ops.ragged import offsets_of, spans

Hop = Callable[[Tensor], Tensor]
"""One multiplication by the normalised adjacency matrix: [nodes, dim] -> a new [nodes, dim]."""
Layers = Callable[[Tensor, int], Tensor]
"""(E + AE + ... + A^n E) / (n + 1), from E and n, without autograd."""

GPU_EDGES_PER_BAG = 256


@dataclass(frozen=True)
class Adjacency:
    """A symmetric matrix in CSR form."""

    offsets: Tensor
    neighbours: Tensor
    weights: Tensor

    def hop(self, dtype: torch.dtype | None = None, edges_per_bag: int | None = None) -> Hop:
        """One `embedding_bag`, which reads the embeddings as `dtype`.

        A GPU sums a bag serially, so one very popular item would hold up the whole hop. There a long row
        is cut into several bags, and a second pass adds them up.
        """
        weights = self.weights.to(dtype or self.weights.dtype)
        edges_per_bag = edges_per_bag or (GPU_EDGES_PER_BAG if weights.is_cuda else None)
        total = partial(embedding_bag, mode="sum", include_last_offset=True)
        offsets, pieces = self.offsets, None
        if edges_per_bag:
            counts = (offsets.diff().long() + edges_per_bag - 1) // edges_per_bag
            place, row = spans(torch.zeros_like(counts), counts)
            offsets = torch.cat([offsets[row] + place * edges_per_bag, offsets[-1:]]).to(offsets.dtype)
            pieces = torch.arange(len(row), device=row.device), offsets_of(counts)

        def multiply(embeddings: Tensor) -> Tensor:
            sums = total(self.neighbours, embeddings.to(weights.dtype), offsets, per_sample_weights=weights)
            sums = sums.to(embeddings.dtype)
            return total(pieces[0], sums, pieces[1]) if pieces else sums

        return multiply

    def layers(self, bfloat16: bool = False) -> Layers:
        """The fastest way on the graph's device. With `bfloat16`, what is gathered is rounded to 16 bits."""
        if self.offsets.device.type == "cpu":
            return FusedLayers(self.offsets, self.neighbours, bfloat16)
        return partial(mean_of_hops, self.hop(torch.bfloat16 if bfloat16 else None))


def mean_of_hops(hop: Hop, embeddings: Tensor, layers: int) -> Tensor:
    """`Layers` from a single hop, by Horner's rule."""
    total = share = embeddings / (layers + 1)
    for _ in range(layers):
        total = hop(total).add_(share)
    return total


class _Propagate(torch.autograd.Function):
    """The map is linear and symmetric, so it is its own backward pass and no layer is stored."""

    @staticmethod
    def forward(ctx: Any, embeddings: Tensor, graph: Layers, layers: int) -> Tensor:
        ctx.graph, ctx.layers = graph, layers
        return graph(embeddings.detach().contiguous(), layers)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None]:
        return ctx.graph(grads[0].contiguous(), ctx.layers), None, None


def propagate(graph: Layers, embeddings: Tensor, layers: int) -> Tensor:
    """The mean of the embeddings after 0 to `layers` hops. [nodes, dim] -> [nodes, dim]"""
    return _Propagate.apply(embeddings, graph, layers)
