"""Every training setting, with its default. `docs/settings.md` explains how they are given."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Annotated, Any, Literal, NamedTuple, get_args

import yaml

TextModel = Literal["giant", "narre", "deepconn", "autoencoder", "standprior", "wassersteinvae", "indivprior"]
RankingModel = Literal["lightgcn", "cvae", "fvae", "rvae", "ease", "slim", "cslim"]
TEXT_MODELS, RANKING_MODELS = get_args(TextModel), get_args(RankingModel)
RATING_NETWORKS = (*TEXT_MODELS, "mf")
SECTIONS = {
    **dict.fromkeys(("auto", "biases", *RATING_NETWORKS), "giant"),
    **dict.fromkeys(("cvae", "fvae", "rvae"), "cvae"),
    **dict.fromkeys(("ease", "slim", "cslim"), "linear"),
    "lightgcn": "lightgcn",
}
"""Where each model's own settings are."""
_INCIDENTAL = ("device", "layout", "memory_gb", "checkpoint_seconds")


class Within(NamedTuple):
    low: float
    high: float


Count = Annotated[int, Within(1, 10**9)]
CountOrZero = Annotated[int, Within(0, 10**9)]
Width = Annotated[int, Within(1, 4096)]
Positive = Annotated[float, Within(1e-9, 1e6)]
Weight = Annotated[float, Within(0, 1e6)]


@dataclass
class LightGCNConfig:
    dim: Width = 64
    """Columns of a node's embedding."""
    layers: Annotated[int, Within(0, 16)] = 3
    """Hops of propagation."""
    loss: Literal["softmax", "bpr"] = "softmax"
    """Sampled softmax or BPR, over inner products."""
    temperature: Positive = 1.0
    """Divides the scores in the loss."""
    margin: Weight = 4.0
    """How far a positive's score must lead. The loss then goes on as if there were more negatives."""
    positives: Literal["edges", "users"] = "edges"
    """Whether edges are drawn uniformly, or users and then one of each user's edges."""
    backend: Literal["native", "dgl"] = "native"
    """What propagates. DGL needs the `dgl` extra."""
    negatives: Width = 256
    """Items that each positive is compared with."""
    group_size: Width = 256
    """Positives that share their negatives."""
    batch_size: CountOrZero = 0
    """Positives a step, over all workers. 0 derives it from the number of edges."""
    epochs: Count = 20
    """An epoch draws as many positives as there are edges."""
    learning_rate: Positive = 0.08
    decay: bool = True
    """Whether the rate falls linearly to zero."""
    warm_up: Annotated[float, Within(0, 1)] = 0.05
    """Share of the steps over which the rate rises. A small graph is at its best early, at a low rate."""
    l2: Weight = 0.02
    """Penalty on the squared norm of the batch's own embeddings."""
    small_graph_edges: CountOrZero = 240_000
    """A graph with n times fewer edges, up to 15, gets n times the `l2` and `warm_up`, and `margin` / n."""
    patience: CountOrZero = 6
    """Epochs without a better validation recall before stopping. 0 never stops early."""

    def for_graph(self, edges: int) -> "LightGCNConfig":
        """A small graph is soon learnt by heart."""
        times = min(max(self.small_graph_edges / edges, 1), 15)
        warm_up = max(min(self.warm_up * times, 0.3), self.warm_up)
        return replace(self, l2=self.l2 * times, margin=self.margin / times, warm_up=warm_up)

    def groups(self, edges: int) -> int:
        """Groups a step. Each step walks the whole graph, so the batch grows with it and their number not."""
        return max(1, round((self.batch_size or min(edges / 24, 1 << 21)) / self.group_size))


@dataclass
class GiantConfig:
    """Also of the rating networks that GIANT is compared with."""

    k: Annotated[int, Within(2, 4096)] = 16
    """Clusters, and so latent dimensions and topics."""
    tau: Positive = 1.0
    """Temperature of the text's cluster distribution (Eq. 8)."""
    beta: Weight = 3.0
    """Weight of the KL term (Eq. 9)."""
    edges: Literal["corpus_mean", "item_mean", "all"] = "corpus_mean"
    """The prior's graph keeps the ratings above this mean."""
    prior_effort: Annotated[float, Within(0.001, 1)] = 0.4
    """Share of `lightgcn.epochs` that the prior's own graph gets. Clusters settle sooner than rankings."""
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
    """Whether the network predicts what tuned biases leave over, or the whole rating."""
    profile_biases: bool = True
    """Whether those biases are first corrected from the ratings and words of each side's other reviews."""
    head_l2: Weight = 3.0
    """Penalty on the rating head's weights, against the sum of squared errors: it fades as data grows."""
    id_l2: Weight = 0.1
    """Penalty on the squared norms of a pair's ID features."""
    standardise: bool = True
    """Whether text vectors are centred and scaled to unit length before the variational encoder."""
    min_word_count: Count = 5
    """Words that the training reviews use less often share one embedding."""
    word_dim: Width = 64
    filters: Annotated[int, Within(1, 256)] = 32
    """Filters of each width. There are two widths, 2 and 3, and together they must equal `lightgcn.dim`."""
    attention_dim: Width = 32
    id_dim: Width = 64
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
    """Passes over the training reviews. 0 makes 7, or on small data enough for 70 steps."""
    learning_rate: Positive = 0.015
    decay: bool = True
    """Whether the rate falls linearly to zero."""
    l2: Weight = 1e-3
    """Weight decay of all parameters."""

    def steps(self, per_epoch: int) -> int:
        return per_epoch * (self.epochs or max(7, -(-70 // per_epoch)))

    def pairs(self, reviews: int) -> int:
        """Pairs a step: a quarter of few reviews, and on many a batch that fills several GPUs."""
        wanted = min(reviews / 4, max(4096, reviews / 16))
        return self.batch_size or min(max(2 ** round(math.log2(wanted)), 64), 65_536)


@dataclass
class CvaeConfig:
    """Also of its single phases, fVAE and rVAE."""

    alpha: Positive = 3.0
    """Weight of a user's own items in the loss."""
    beta: Weight = 2.0
    """Weight of the KL term for a user's row."""
    word_alpha: Positive = 10.0
    """Weight of a word's own items in the loss."""
    word_beta: Weight = 0.025
    """Weight of the KL term for a word's row."""
    hidden: Width = 256
    """Units of the layers next to the input and the output."""
    latent: Width = 64
    """Dimensions of z."""
    dropout: Annotated[float, Within(0, 0.95)] = 0.3
    """Share of a row's items that the encoder does not see in training."""
    words: Count = 4000
    """Word rows, of the most frequent words."""
    word_items: Count = 500
    """Items in a word's row: those in whose text it weighs most."""
    outputs: Count = 4096
    """Items that a step samples beside its rows' own. A catalogue of up to twice as many is decoded whole."""
    batch_size: CountOrZero = 0
    """Rows a step, over all workers. 0 takes a 16th of the rows, from 100 to 500."""
    epochs: Count = 30
    """Passes over the users' rows."""
    word_epochs: Count = 40
    """Passes over the words' rows."""
    learning_rate: Positive = 0.0035
    """Adam's highest rate."""
    decay: bool = True
    """Whether the rate falls linearly to zero."""
    patience: CountOrZero = 0
    """Validations without a better recall before a phase stops. 0 never stops early."""

    def rows(self, count: int) -> int:
        return self.batch_size or min(max(count // 16, 100), 500)


@dataclass
class LinearConfig:
    """Of EASE, SLIM and cSLIM."""

    l2: Positive = 200.0
    """Penalty on the squared weights."""
    l1: Weight = 0.1
    """SLIM's and cSLIM's penalty on the weights."""
    word_weight: Weight = 0.3
    """Weight of the words' rows, as a multiple of `l2`. 0 leaves them out, as SLIM always does."""
    tune: bool = True
    """Whether `l2` and `word_weight` are only where a search on validation data starts."""
    words: Count = 8000
    """Word rows, of the most frequent words."""
    neighbours: Count = 500
    """Weights kept for each item."""


@dataclass
class Config:
    model: Literal["auto", TextModel, "mf", "biases", RankingModel] = "auto"
    """`auto` is GIANT for data with text, else tuned biases."""
    ranker: Literal["auto", RankingModel] = "auto"
    """What ranks for a model that only rates. `auto` chooses, or blends, on validation data."""
    seed: Annotated[int, Within(0, 2**32 - 1)] = 0
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "bfloat16", "float32", "float64"] = "auto"
    """`bfloat16` rounds only the tables that are gathered from. `auto` does so where it is faster."""
    word_vectors: str = ""
    """A GloVe text file. With one, sentences are chosen by the paper's method."""
    validation_sample: Count = 5000
    """Users, or pairs, that validation scores during training."""
    evaluation_users: Count = 50_000
    """Users whose full ranking the final metrics score."""
    explanation_sample: CountOrZero = 500
    """Held-out reviews that explanations are scored against."""
    max_steps: CountOrZero = 0
    """Steps that a stage takes at most. Its schedules shrink to fit. 0 sets no limit."""
    layout: Literal["auto", "ddp", "columns"] = "auto"
    """How workers share LightGCN. `auto` is DDP where that fits in memory."""
    memory_gb: Weight = 0.0
    """What each worker has, on its GPU if it uses one. 0 finds that out."""
    checkpoint_seconds: Weight = 120.0
    """Time between checkpoints."""
    lightgcn: LightGCNConfig = field(default_factory=LightGCNConfig)
    giant: GiantConfig = field(default_factory=GiantConfig)
    cvae: CvaeConfig = field(default_factory=CvaeConfig)
    linear: LinearConfig = field(default_factory=LinearConfig)

    @property
    def float_type(self) -> str:
        """Of weights and sums."""
        return "float64" if self.precision == "float64" else "float32"

    def limit(self, steps: int) -> int:
        return min(steps, self.max_steps or steps)

    def to_yaml(self) -> str:
        return yaml.safe_dump(asdict(self), sort_keys=False)

    def outcome(self) -> dict[str, Any]:
        """The settings that decide what is trained, as opposed to where and how safely."""
        return {name: value for name, value in asdict(self).items() if name not in _INCIDENTAL}

    def parameters(self) -> dict[str, Any]:
        """Flat settings for a tracker. The trained model's own go by their plain names."""
        own = SECTIONS[self.model]
        used = set() if self.model in ("auto", "biases") else {own}
        if self.model not in RANKING_MODELS:
            used |= {"lightgcn", "linear", SECTIONS[self.ranker]} - {"giant"}
        flat = [(key, value) for key, value in flatten(asdict(self)) if key.rpartition(".")[0] in {"", *used}]
        return {key.removeprefix(f"{own}."): value for key, value in flat}


def flatten(settings: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from ((f"{key}.{name}", inner) for name, inner in flatten(value))
        else:
            yield str(key), value
