"""Attention pooling of profiles, each without its pair's own review, in one pass over ragged arrays."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from giant_dist.ops.kernels import kernels_for


@dataclass(frozen=True)
class Bags:
    """Which reviews each query pools.

    An *entry* is one review in one node's profile. A *group* is a review together with its copies. A
    *query* pools one node's entries, less one group.
    """

    entry_review: Tensor  # [entries] rows of the encoded reviews
    entry_group: Tensor  # [entries]
    node_offsets: Tensor  # [nodes + 1] into the entries
    query_node: Tensor  # [queries]
    query_group: Tensor  # [queries] the group left out, or -1


class _AttentionPool(torch.autograd.Function):
    """From a query's gradient g, a review of weight p gets p g, and its logit p g . (review - pooled)."""

    @staticmethod
    def forward(ctx: Any, reviews: Tensor, logits: Tensor, bags: Bags) -> Tensor:
        queries = len(bags.query_node)
        pooled, normalisers = reviews.new_empty(queries, reviews.shape[1]), reviews.new_empty(queries, 2)
        arrays = [each.contiguous() for each in (*vars(bags).values(), reviews, logits, pooled, normalisers)]
        kernels_for("pooling", reviews.device).forward(*(each.detach() for each in arrays))
        ctx.save_for_backward(*arrays)
        return pooled

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, None]:
        arrays = [each.detach() for each in ctx.saved_tensors]
        to_reviews, to_logits = map(torch.zeros_like, arrays[-4:-2])
        kernels_for("pooling", to_reviews.device).backward(
            *arrays, grads[0].contiguous(), to_reviews, to_logits
        )
        return to_reviews, to_logits, None


def attention_pool(reviews: Tensor, logits: Tensor, bags: Bags) -> Tensor:
    """Softmax-weighted mean of each query's reviews; zero where it has none.

    reviews [reviews, dim], logits [reviews] -> [queries, dim]
    """
    return _AttentionPool.apply(reviews, logits, bags)
