"""Propagation by DGL, which the `dgl` extra installs."""

import os
from types import ModuleType

import torch
from torch import Tensor

from giant_dist.errors import GiantError
from giant_dist.ops.propagation import Adjacency


def import_dgl() -> ModuleType:
    # Without this DGL prints a notice and writes a settings file into the home folder.
    os.environ.setdefault("DGLBACKEND", "pytorch")
    try:
        import dgl
    except ImportError:
        raise GiantError(
            "DGL is not installed: pip install '.[dgl]' in giant-dist's folder, with Python 3.11"
        ) from None
    module: ModuleType = dgl
    return module


class DglLayers:
    """The same map as `FusedLayers`."""

    def __init__(self, adjacency: Adjacency) -> None:
        self._dgl = dgl = import_dgl()
        offsets, neighbours = adjacency.offsets.int(), adjacency.neighbours
        try:
            self._graph = dgl.graph(
                ("csc", (offsets, neighbours, neighbours[:0])), num_nodes=len(offsets) - 1
            )
        except dgl.DGLError:
            raise GiantError(f"this build of DGL cannot use {offsets.device}: use --device cpu") from None
        self._scale = adjacency.scale()[:, None]

    def __call__(self, embeddings: Tensor, layers: int) -> Tensor:
        self._scale = scale = self._scale.to(embeddings.dtype)
        total = share = embeddings / (layers + 1)
        for _ in range(layers):
            total = torch.addcmul(share, self._dgl.ops.copy_u_sum(self._graph, total * scale), scale)
        return total
