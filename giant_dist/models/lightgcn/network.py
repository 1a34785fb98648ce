"""LightGCN: Simplifying and Powering Graph Convolution Network for Recommendation."""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from giant_dist.models.lightgcn.graph import EdgeBatch
from giant_dist.models.lightgcn.loss import add_rows, ranking_loss
from giant_dist.models.lightgcn.settings import LightGCNSettings
from giant_dist.ops.propagation import Layers


class _PrecomputedGradient(torch.autograd.Function):
    """Hands autograd a loss whose gradient is already worked out."""

    @staticmethod
    def forward(ctx: Any, parameter: Tensor, loss: Tensor, grad: Tensor) -> Tensor:
        ctx.grad = grad
        return loss.clone()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None]:
        grad, factor = vars(ctx).pop("grad"), grads[0]
        return grad if factor.is_cpu and factor == 1 else grad.mul_(factor), None, None


class LightGCN(nn.Module):
    """`embeddings` may hold only the rows that `graph` computes, or only some of the columns.

    No step mixes columns, and `over_columns` adds a sum over these to the other workers' sums over theirs.
    """

    numbered_by: ClassVar = {"embeddings": "nodes"}

    def __init__(
        self,
        embeddings: Tensor,
        graph: Layers,
        settings: LightGCNSettings,
        over_columns: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        super().__init__()
        self.embeddings = nn.Parameter(embeddings)
        self.graph, self.settings, self.over_columns = graph, settings, over_columns

    def vectors(self) -> Tensor:
        """Return [nodes, dim]. A user's score for an item is the inner product of their rows."""
        return self.graph(self.embeddings.detach(), self.settings.layers)

    def forward(self, batch: EdgeBatch) -> dict[str, Tensor]:
        settings, own, lookup = self.settings, self.embeddings.detach(), batch.lookup
        nodes, vectors = (batch.users, batch.positives, batch.negatives), self.vectors()
        if lookup:
            vectors = lookup.answer(vectors.index_select(0, lookup.rows))
        ranking, grad = ranking_loss(vectors, nodes, batch.weight, settings, self.over_columns)
        del vectors
        # Each positive pays for the norms of its user, its item and its negatives' mean.
        uses = own.new_zeros(len(grad))
        for drawn in nodes:
            uses.index_add_(
                0, drawn.flatten(), uses.new_full((drawn.numel(),), nodes[0].shape[1] / drawn.shape[1])
            )
        if lookup:
            arrived, grad = lookup.send(grad), torch.zeros_like(own)
            add_rows(grad, lookup.rows, arrived)
            uses = own.new_zeros(len(own)).index_add_(0, lookup.rows, lookup.send(uses))
        # Propagation is linear and symmetric, so it is its own backward pass and no layer is stored.
        grad = self.graph(grad, settings.layers)

        penalty = torch.linalg.vector_norm(own, dim=1).square_() @ uses
        penalty = self.over_columns(penalty) if self.over_columns else penalty
        l2 = settings.l2 * batch.weight
        grad.addcmul_(own, uses[:, None], value=l2)
        # The loop takes the mean of the workers' losses, and with a lookup each has only a part of the sum.
        loss = (ranking + l2 / 2 * penalty) * (lookup.workers if lookup else 1)
        return {"loss": _PrecomputedGradient.apply(self.embeddings, loss, grad)}
