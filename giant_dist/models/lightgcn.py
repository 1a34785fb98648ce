"""LightGCN: Simplifying and Powering Graph Convolution Network for Recommendation."""

import torch
from torch import Tensor, nn

from giant_dist.config import LightGCNConfig
from giant_dist.data.graph import EdgeBatch
from giant_dist.ops.propagation import Layers, propagate
from giant_dist.ops.ranking_loss import ranking_loss, squared_norms


class LightGCN(nn.Module):
    def __init__(self, nodes: int, graph: Layers, config: LightGCNConfig) -> None:
        super().__init__()
        self.embeddings = nn.Parameter(0.1 * torch.randn(nodes, config.dim))
        self.graph, self.config = graph, config

    def vectors(self) -> Tensor:
        """[nodes, dim]. A user's score for an item is the inner product of their rows."""
        return propagate(self.graph, self.embeddings, self.config.layers)

    def forward(self, batch: EdgeBatch) -> dict[str, Tensor]:
        config, nodes = self.config, (batch.users, batch.positives, batch.negatives)
        ranking = ranking_loss(self.vectors(), *nodes, config.loss, config.temperature)
        # Each positive pays for the norms of its user, its item and its negatives' mean.
        uses = self.embeddings.new_zeros(len(self.embeddings))
        for drawn in nodes:
            uses.index_add_(
                0, drawn.flatten(), uses.new_full((drawn.numel(),), nodes[0].shape[1] / drawn.shape[1])
            )
        penalty = squared_norms(self.embeddings) @ uses
        return {"loss": (ranking + config.l2 / 2 * penalty) * batch.weight}
