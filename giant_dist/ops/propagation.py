"""LightGCN's propagation over a symmetric graph, normalised as D^-1/2 A D^-1/2."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

Layers = Callable[[Tensor, int], Tensor]
"""(E + AE + ... + A^n E) / (n + 1), from E and n. The map is linear and symmetric."""


@dataclass(frozen=True)
class Adjacency:
    """A symmetric matrix of ones in CSR form."""

    offsets: Tensor
    neighbours: Tensor

    def scale(self) -> Tensor:
        """The diagonal of D^-1/2."""
        return self.offsets.diff().clamp(min=1).double().rsqrt()


class FusedLayers:
    """Horner's rule, one pass a layer, with no edge weights: a row is scaled as it is written, and its sum
    when read. With `bfloat16`, what is gathered is rounded to 16 bits.

    A kernel writes `out = outgoing * (scale * (the sum of source over a row's neighbours) + share * own)`,
    where the first pass has no sum, and `outgoing` is `scale` but for the last pass.
    """

    def __init__(self, graph: Adjacency, bfloat16: bool = False, kernel: Any = None) -> None:
        if kernel is None and graph.offsets.is_cuda:
            from giant_dist.ops.propagation_triton import TritonLayer as kernel
        elif kernel is None:
            from giant_dist.ops.propagation_numba import NumbaLayer as kernel
        self._layer, self._bfloat16 = kernel(graph.offsets, graph.neighbours, graph.scale()), bfloat16

    def __call__(self, embeddings: Tensor, layers: int) -> Tensor:
        stored = torch.bfloat16 if self._bfloat16 else embeddings.dtype
        source = torch.empty_like(embeddings, dtype=stored)
        for layer in range(layers + 1):
            out = torch.empty_like(embeddings, dtype=None if layer == layers else stored)
            self._layer(source, embeddings, 1 / (layers + 1), layer == 0, layer == layers, out)
            source = out
        return source
