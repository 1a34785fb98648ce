"""LightGCN: Simplifying and Powering Graph Convolution Network for Recommendation."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from giant_dist.config import LightGCNConfig
from giant_dist.data.graph import EdgeBatch
from giant_dist.ops.propagation import Hop, propagate


def _rows(table: Tensor, nodes: Tensor) -> Tensor:
    return table.index_select(0, nodes.flatten()).unflatten(0, nodes.shape)


class LightGCN(nn.Module):
    def __init__(self, nodes: int, hop: Hop, config: LightGCNConfig) -> None:
        super().__init__()
        self.embeddings = nn.Parameter(0.1 * torch.randn(nodes, config.dim))
        self.hop, self.config = hop, config

    def vectors(self) -> Tensor:
        """[nodes, dim]. A user's score for an item is the inner product of their rows."""
        return propagate(self.hop, self.embeddings, self.config.layers)

    def forward(self, batch: EdgeBatch) -> dict[str, Tensor]:
        vectors = self.vectors()
        users, positives, negatives = (
            _rows(vectors, nodes) for nodes in (batch.users, batch.positives, batch.negatives)
        )
        # [groups, group_size, negatives]: how far each negative is ahead of each positive.
        users = users / self.config.temperature
        lead = users @ negatives.mT - (users * positives).sum(2, keepdim=True)
        if self.config.loss == "softmax":
            ranking = softplus(lead.logsumexp(2)).sum()
        else:
            ranking = softplus(lead).mean(2).sum()

        norms = self.embeddings.square().sum(1)
        penalty = _rows(norms, batch.users).sum() + _rows(norms, batch.positives).sum()
        penalty = penalty + _rows(norms, batch.negatives).mean(1).sum() * batch.users.shape[1]
        return {"loss": (ranking + self.config.l2 / 2 * penalty) * batch.weight}
