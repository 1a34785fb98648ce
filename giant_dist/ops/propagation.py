"""LightGCN's propagation over a symmetric graph, normalised as D^-1/2 A D^-1/2."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from giant_dist.ops.kernels import kernels_for

Layers = Callable[[Tensor, int], Tensor]
"""Maps embeddings E and a number of layers n to (E + AE + ... + A^n E) / (n + 1).

The map is linear and symmetric in E.
"""


@dataclass(frozen=True)
class Adjacency:
    """A symmetric matrix of ones in CSR form."""

    offsets: Tensor
    neighbours: Tensor

    def scale(self) -> Tensor:
        """Return the diagonal of D^-1/2."""
        return self.offsets.diff().clamp(min=1).double().rsqrt()


class WholeTables(Protocol):
    """Tables with a row for each node, of which this worker writes the rows `own`."""

    own: slice

    def pair(self, columns: int, dtype: torch.dtype) -> list[Tensor]:
        """Return two tables to write into."""

    def publish(self, table: Tensor) -> None:
        """Return once the table has the rows that all workers have written."""


class OwnTables:
    """The tables of a worker that shares them with no other."""

    def __init__(self, rows: int, device: torch.device) -> None:
        self.own, self._rows, self._device = slice(0, rows), rows, device

    def pair(self, columns: int, dtype: torch.dtype) -> list[Tensor]:
        return [torch.empty(self._rows, columns, dtype=dtype, device=self._device) for _ in range(2)]

    def publish(self, table: Tensor) -> None:
        """There is nobody to tell."""


class FusedLayers:
    """Computes `Layers` by Horner's rule, in one pass over the graph for each layer.

    No edge weights are stored. Instead a row is scaled when it is written, and a sum of neighbours when it
    is read. Each pass computes, for every row,

        out = outgoing * (scale * (the sum of `source` over the row's neighbours) + own_weight * own)

    where `own` is the input embedding. The first pass has no sum. `outgoing` is `scale`, except in the last
    pass, where it is 1. With `bfloat16`, the tables between the passes are rounded to 16 bits.
    """

    def __init__(self, graph: Adjacency, bfloat16: bool = False, tables: WholeTables | None = None) -> None:
        """With `tables`, the embeddings and the result have only this worker's rows."""
        self._tables = tables or OwnTables(len(graph.offsets) - 1, graph.offsets.device)
        own, kernels = self._tables.own, kernels_for("propagation", graph.offsets.device)
        self._layer = kernels.Layer(
            graph.offsets[own.start : own.stop + 1], graph.neighbours, graph.scale()[own].clone()
        )
        self._bfloat16 = bfloat16

    def __call__(self, embeddings: Tensor, layers: int) -> Tensor:
        tables, own_weight = self._tables, 1 / (layers + 1)
        source, spare = tables.pair(
            embeddings.shape[1], torch.bfloat16 if self._bfloat16 else embeddings.dtype
        )
        for layer in range(layers):
            self._layer(source, embeddings, own_weight, first=layer == 0, last=False, out=spare[tables.own])
            tables.publish(spare)
            source, spare = spare, source
        del spare  # Freeing it before the result is allocated lowers the peak memory.
        out = torch.empty_like(embeddings)
        self._layer(source, embeddings, own_weight, first=layers == 0, last=True, out=out)
        return out
