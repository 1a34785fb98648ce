"""GIANT's settings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from giant_dist.config import Count, CountOrZero, Positive, Settings, Weight, Width, Within

CLUSTER_PRIOR_SETTINGS = ("tau", "prior_width", "centroid_weight")
VARIATIONAL_SETTINGS = ("beta", "kl_cycles", "min_deviation", *CLUSTER_PRIOR_SETTINGS)
BOTTLENECK_SETTINGS = ("reconstruction", "reconstruction_weight", *VARIATIONAL_SETTINGS)
TEXT_SETTINGS = (
    *("k", "edges", "prior_effort", "standardise", "min_word_count", "word_dim", "filters", "attention_dim"),
    *("max_words", "max_user_reviews", "max_item_reviews", *BOTTLENECK_SETTINGS),
    *("tastes", "item_text_dim", "item_text_weight"),
)
"""Each group holds the one before it. A network that lacks a part of GIANT ignores that part's group."""
DEFAULT_CLUSTERS, NODES_PER_CLUSTER = 16, 5


def cluster_count(nodes: int) -> int:
    """Return the default k for a graph with so many nodes that have edges."""
    return max(min(nodes // NODES_PER_CLUSTER, DEFAULT_CLUSTERS), 2)


@dataclass
class GiantSettings(Settings):
    """The rating networks that GIANT is compared with use these too."""

    section: ClassVar = "giant"
    derived: ClassVar = ("k", "batch_size", "epochs")

    k: Annotated[int, Within(0, 4096)] = 0
    """Clusters, and so latent dimensions and topics. 0 makes 16, or fewer for under 80 users and items."""
    tau: Positive = 1.0
    """Temperature of the text's cluster distribution (Eq. 8)."""
    beta: Weight = 3.0
    """Weight of the KL term (Eq. 9)."""
    edges: Literal["corpus_mean", "item_mean", "all"] = "corpus_mean"
    """The prior's graph keeps the ratings above this mean."""
    prior_effort: Annotated[float, Within(0.001, 1)] = 0.4
    """Fraction of `lightgcn.epochs` that the prior's own graph gets. Clusters settle sooner than rankings."""
    prior_width: Positive = 0.05
    """Alpha squared of Eq. 5, as a multiple of the median squared distance to the nearest centroid."""
    kl_cycles: Count = 1
    """How often the KL schedule runs. It is off for half a cycle, then rises from 0.5 to 1."""
    centroid_weight: Weight = 0.03
    """Weight of Eq. 7 in the first half of training. At 0 the encoder does not start at the centroids."""
    reconstruction: Literal["squared", "cosine"] = "squared"
    """Eq. 10's squared error, or one minus the cosine."""
    reconstruction_weight: Weight = 1.0
    """Weight of Eq. 10."""
    min_deviation: Positive = 0.01
    """Floor on the deviation of the latent noise."""
    residual: bool = True
    """Whether the network predicts what tuned biases leave unexplained, or the whole rating."""
    profile_biases: bool = True
    """Whether those biases are first corrected from the ratings and words of each side's other reviews."""
    tastes: bool = True
    """Whether each user's taste for the topics is solved for, and text gives a bias where ratings cannot."""
    head_l2: Weight = 3.0
    """Penalty on the rating head's weights, against the sum of squared errors: it fades as data grows."""
    id_l2: Weight = 0.1
    """Penalty on the squared norms of a pair's ID features."""
    standardise: bool = True
    """Whether text vectors are centred and scaled to unit length before the variational encoder."""
    item_text_dim: Annotated[int, Within(0, 256)] = 32
    """Columns of an item's latent semantic vector that the encoder reads beside the CNN's output."""
    item_text_weight: Weight = 6.0
    """Weight of the error with which the topics reconstruct that vector."""
    min_word_count: Count = 5
    """Words that the training reviews use less often share one embedding."""
    word_dim: Width = 64
    """Columns of a word's embedding."""
    filters: Annotated[int, Within(1, 256)] = 32
    """Filters of each width. There are two widths, 2 and 3, and together they must equal `lightgcn.dim`."""
    attention_dim: Width = 32
    """Hidden units of the attention over a profile's reviews."""
    id_dim: Width = 64
    """Columns of a user's or an item's ID features."""
    max_words: Count = 100
    """Words read of a review."""
    max_user_reviews: Count = 24
    """Reviews in a user's profile."""
    max_item_reviews: Count = 24
    """Reviews in an item's profile."""
    batch_size: CountOrZero = 0
    """Pairs a step, over all workers. 0 derives it from the number of reviews."""
    run_length: Count = 8
    """Pairs of one item that go into a batch together, so that they share its profile."""
    epochs: CountOrZero = 0
    """Passes over the training reviews. 0 makes 7, fewer above 600,000 reviews, and at least 100 steps."""
    learning_rate: Positive = 0.015
    """Adam's highest learning rate."""
    decay: bool = True
    """Whether the learning rate falls linearly to zero."""
    l2: Weight = 1e-3
    """Weight decay of all parameters."""

    paper: ClassVar = {
        "k": 64,
        "prior_effort": 1,
        "beta": 0.01,
        "centroid_weight": 1,
        "residual": False,
        "item_text_dim": 0,
        "head_l2": 0,
        "id_l2": 0,
        "standardise": False,
        "min_word_count": 1,
        "word_dim": 300,
        "max_words": 400,
        "max_user_reviews": 100,
        "max_item_reviews": 100,
        "batch_size": 64,
        "run_length": 1,
        "epochs": 10,
        "learning_rate": 0.001,
        "decay": False,
        "l2": 0.001,
    }

    def steps(self, per_epoch: int, reviews: int) -> int:
        """Return the steps. With more reviews, each word and topic is met more often in one epoch."""
        by_size = min(max(round(7 * (500_000 / reviews) ** 0.5), 1), 7)
        return per_epoch * (self.epochs or max(by_size, -(-100 // per_epoch)))

    def pairs(self, reviews: int) -> int:
        """Return the pairs in a step: a quarter of few reviews, or of many enough to fill several GPUs."""
        wanted = min(reviews / 4, max(4096, reviews / 16))
        return self.batch_size or min(max(2 ** round(math.log2(wanted)), 64), 65_536)

    def unused_on(self, dataset: Mapping[str, Any]) -> dict[str, str]:
        unused = {}
        if not self.residual:
            unused = dict.fromkeys(("profile_biases", "tastes"), "giant.residual is false")
        if not dataset["counts"].get("item_words"):
            unused |= dict.fromkeys(
                ("item_text_dim", "item_text_weight"), "the data set has no words for its items"
            )
        if not dataset["counts"]["tokens"]:
            unused["profile_biases"] = "the data set has no review text"
        if not dataset.get("has_ratings", True):
            of_ratings = ("edges", "residual", "profile_biases", "tastes", "head_l2")
            unused |= dict.fromkeys(of_ratings, "the data set has no ratings")
        return unused
