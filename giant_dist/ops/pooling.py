"""Attention pooling of profiles, in one pass over ragged arrays. Each leaves out its pair's own review."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from giant_dist.ops.kernels import kernels_for


@dataclass(frozen=True)
class Bags:
    """Which reviews each query pools.

    An *entry* is one review in one node's profile. A *group* is a review together with its duplicates.
    A *query* pools one node's entries, except those of one group.
    """

    ragged: ClassVar = ("entry_review", "entry_group", "node_offsets")

    entry_review: Tensor  # [entries] rows of the encoded reviews
    entry_group: Tensor  # [entries]
    node_offsets: Tensor  # [nodes + 1] into the entries
    query_node: Tensor  # [queries]
    query_group: Tensor  # [queries] the group left out, or -1


class _AttentionPool(torch.autograd.Function):
    """If a query's gradient is g, a review of weight p gets p g, and its logit gets p g . (review - pooled).

    The forward pass saves each query's largest logit and softmax denominator as `normalisers`, from which
    the backward pass recomputes p.
    """

    @staticmethod
    def forward(ctx: Any, reviews: Tensor, logits: Tensor, bags: Bags) -> Tensor:
        queries = len(bags.query_node)
        pooled, normalisers = reviews.new_empty(queries, reviews.shape[1]), reviews.new_empty(queries, 2)
        # The kernels take the fields of `Bags` in order, and then these four.
        arrays = [each.contiguous() for each in (*vars(bags).values(), reviews, logits, pooled, normalisers)]
        kernels_for("pooling", reviews.device).forward(*(each.detach() for each in arrays))
        ctx.save_for_backward(*arrays)
        return pooled

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, None]:
        arrays = [each.detach() for each in ctx.saved_tensors]
        *_, reviews, logits, _, _ = arrays
        grad_reviews, grad_logits = torch.zeros_like(reviews), torch.zeros_like(logits)
        kernels = kernels_for("pooling", reviews.device)
        kernels.backward(*arrays, grads[0].contiguous(), grad_reviews, grad_logits)
        return grad_reviews, grad_logits, None


def attention_pool(reviews: Tensor, logits: Tensor, bags: Bags) -> Tensor:
    """Return the softmax-weighted mean of each query's reviews, or zeros for a query without any.

    reviews [reviews, dim], logits [reviews] -> [queries, dim]
    """
    return _AttentionPool.apply(reviews, logits, bags)
