"""LightGCN's propagation over a symmetric graph, normalised as D^-1/2 A D^-1/2."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from giant_dist.ops.kernels import kernels_for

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

    def __init__(self, graph: Adjacency, bfloat16: bool = False) -> None:
        kernels, self._bfloat16 = kernels_for("propagation", graph.offsets.device), bfloat16
        self._layer = kernels.Layer(graph.offsets, graph.neighbours, graph.scale())

    def __call__(self, embeddings: Tensor, layers: int) -> Tensor:
        stored = torch.bfloat16 if self._bfloat16 else embeddings.dtype
        source, spare = (torch.empty_like(embeddings, dtype=stored) for _ in range(2))
        for layer in range(layers):
            self._layer(source, embeddings, 1 / (layers + 1), layer == 0, False, spare)
            source, spare = spare, source
        del spare
        out = torch.empty_like(embeddings)
        self._layer(source, embeddings, 1 / (layers + 1), layers == 0, True, out)
        return out
