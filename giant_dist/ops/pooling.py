"""Attention pooling of profiles, once per node, with each pair's own review taken out afterwards."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad


@dataclass(frozen=True)
class Bags:
    """Which reviews each query pools.

    An *entry* is one review in one node's profile. Entries are ordered by node and, inside a node, by
    *group*: a review together with its copies. A *query* pools one node's entries, less one group.
    """

    entry_review: Tensor  # [entries] rows of the encoded reviews
    entry_node: Tensor  # [entries]
    entry_group: Tensor  # [entries]
    node_offsets: Tensor  # [nodes + 1] into the entries
    query_node: Tensor  # [queries]
    query_group: Tensor  # [queries] the group left out, or -1
    left_entry: Tensor  # [entries left out, over all queries]
    left_offsets: Tensor  # [queries + 1] into `left_entry`


def _node_max(values: Tensor, bags: Bags, floor: float) -> Tensor:
    start = values.new_full((len(bags.node_offsets) - 1,), floor)
    return start.scatter_reduce_(0, bags.entry_node, values, "amax")


def attention_pool(reviews: Tensor, logits: Tensor, bags: Bags) -> Tensor:
    """Softmax-weighted mean of each query's reviews; zero where it has none.

    reviews [reviews, dim], logits [reviews] -> [queries, dim]

    Subtracting a group from its node's sum loses all precision if the group holds nearly all the weight.
    Only the group with the largest logit can, so it is kept apart: a query adds it or leaves it, and
    subtracts only from the rest. No branch depends on the values, so a GPU never waits for the host.
    """
    lowest = torch.finfo(logits.dtype).min
    entry_logit = logits.index_select(0, bags.entry_review)
    fixed = entry_logit.detach()
    top = _node_max(fixed, bags, lowest)
    top_group = _node_max(torch.where(fixed == top[bags.entry_node], bags.entry_group, -1), bags, -1)
    in_top = bags.entry_group == top_group[bags.entry_node]
    second = _node_max(fixed.masked_fill(in_top, lowest), bags, lowest)
    weight = (entry_logit - torch.where(in_top, top[bags.entry_node], second[bags.entry_node])).exp()

    # A column of ones makes each sum carry its own normaliser.
    values = pad(reviews, (0, 1), value=1.0)
    top_weight = weight * in_top
    rest_weight = weight - top_weight

    def sums(entries: Tensor, offsets: Tensor, weights: Tensor) -> Tensor:
        return embedding_bag(
            entries, values, offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
        )

    node = bags.query_node
    top_sum = sums(bags.entry_review, bags.node_offsets, top_weight).index_select(0, node)
    rest_sum = sums(bags.entry_review, bags.node_offsets, rest_weight).index_select(0, node)
    left_weight = rest_weight.index_select(0, bags.left_entry)
    rest_sum = rest_sum - sums(bags.entry_review[bags.left_entry], bags.left_offsets, left_weight)
    without_top = (bags.query_group == top_group[node])[:, None]
    total = torch.where(without_top, rest_sum, top_sum + rest_sum * (second - top).exp()[node, None])
    # A normaliser is at least 1 unless nothing is pooled.
    return total[:, :-1] / total[:, -1:].clamp(min=0.5)
