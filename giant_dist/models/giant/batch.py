"""What a network that reads reviews is built from, and what it is trained on."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from giant_dist.models.giant.profiles import ProfileBatch
from giant_dist.models.rating.head import PairBatch


@dataclass(frozen=True)
class NetworkInputs:
    """What a new network takes from the data and from the earlier stages."""

    words: int
    ids: Tensor  # [this worker's nodes, id_dim]
    centroids: Tensor  # [k, the graph's dim]
    text_to_clusters: Tensor  # [item_text_dim, k]
    bfloat16: bool


@dataclass(frozen=True)
class TextBatch(PairBatch):
    profiles: ProfileBatch
    collect: Callable[[Tensor], Tensor]
    """Takes the pooled `profiles` to the workers that need them, and returns each query's text vector."""
    mean_over_workers: Callable[[Tensor], Tensor]
    """Gradients flow back through it."""
    graph: Tensor  # [2 * pairs, dim] LightGCN's embeddings; zero for a node without edges
    item_text: Tensor  # [pairs, item_text_dim]
    reads_profile: Tensor  # [2 * pairs] false for an item that must do with `item_text`, as a new one does
    has_prior: Tensor  # [2 * pairs] false for such a node
    log_prior: Tensor  # [2 * pairs, k]
    noise: Tensor  # [2 * pairs, k]
    kl_weight: Tensor  # a scalar, which changes from step to step
    centroid_weight: float
