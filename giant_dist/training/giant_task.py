"""GIANT on one data set and one prior, for the training loop."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from giant_dist.config import Config
from giant_dist.data.hashing import fixed_sample
from giant_dist.data.order import RunOrder
from giant_dist.data.profiles import Profiles
from giant_dist.data.rows import Splits
from giant_dist.evaluation.metrics import cluster_agreement, rating_metrics
from giant_dist.formats.arrays import Arrays
from giant_dist.models.giant import Giant, PairBatch, kl_annealing
from giant_dist.models.prior import Prior
from giant_dist.models.scoring import Rater, interaction
from giant_dist.training.loop import Schedule
from giant_dist.training.world import World

QUERIES_PER_CHUNK = 8192
MAX_STEPS_BETWEEN_VALIDATIONS = 500
RMSE_TOLERANCE = 0.001
"""The clusters keep improving while RMSE only wavers, so later weights win a near tie."""


def default_batch_size(reviews: int) -> int:
    return int(np.clip(2 ** round(np.log2(reviews / 8)), 64, 4096))


def _chunks(values: np.ndarray) -> Iterator[np.ndarray]:
    return (values[start : start + QUERIES_PER_CHUNK] for start in range(0, len(values), QUERIES_PER_CHUNK))


class GiantTask:
    """`inputs` holds the token store and profiles, `by_item`, and each training row's `baseline`.

    `embeddings` are the graph's, zero for a node without edges. `base` predicts what the network adds to.
    The last of the `words` stands for all rarer ones too.
    """

    def __init__(
        self,
        splits: Splits,
        inputs: Arrays,
        words: int,
        embeddings: np.ndarray,
        prior: Prior,
        base: Rater | None,
        config: Config,
        world: World,
    ) -> None:
        self._splits, self.inputs, self._embeddings, self._base = splits, inputs, embeddings, base
        self.world, self._seed = world, config.seed
        self._config = settings = config.giant
        self._prior = Prior(prior.centroids.to(world.device), prior.variance)
        self.profiles = Profiles(inputs, settings.max_words, words - 1, world.device)
        batch_size = settings.batch_size or default_batch_size(len(splits.train))
        self.order = RunOrder(inputs["by_item"], batch_size, settings.run_length, config.seed)
        steps = self.order.steps_per_epoch * settings.epochs
        self.schedule = Schedule(
            steps=steps,
            validate_every=min(self.order.steps_per_epoch, MAX_STEPS_BETWEEN_VALIDATIONS),
            learning_rate=settings.learning_rate,
            decay=settings.decay,
            objective="valid_rmse",
            maximize=False,
            l2=settings.l2,
            tolerance=RMSE_TOLERANCE,
            # The KL term has then risen to its full weight for the first time.
            first_candidate=-(-3 * steps // (4 * settings.kl_cycles)),
        )
        bfloat16 = config.precision == "bfloat16" or (
            config.precision == "auto" and world.device.type == "cuda"
        )
        self.model = world.place(
            lambda: Giant(words, splits.nodes, prior.centroids, settings, bfloat16), config
        )
        self._valid = splits.valid[fixed_sample(len(splits.valid), config.validation_sample)]

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.world.device, self.model.head.dtype)

    def _nodes(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return np.concatenate([users, items + self._splits.users], dtype=np.int64)

    def batch(self, step: int) -> PairBatch:
        return self.pairs(self.order.rows_of(step), step)

    def pairs(self, everyone: np.ndarray, step: int) -> PairBatch:
        """This worker's slice of the training rows `everyone`."""
        world, train, steps = self.world, self._splits.train, self.schedule.steps
        share = world.share(len(everyone))
        rows = everyone[share]
        nodes = self._nodes(train.user[rows], train.item[rows])
        own = torch.from_numpy(np.tile(self.inputs["group"][rows], 2))
        embeddings = self._tensor(self._embeddings[nodes])
        shape = (2, len(everyone), self._config.k)
        noise = torch.randn(shape, generator=world.random(self._seed, step), device=world.device)
        return PairBatch(
            profiles=self.profiles.batch(torch.from_numpy(nodes), without=own),
            target=self._tensor(train.rating[rows] - self.inputs["baseline"][rows]) if self._base else None,
            log_prior=self._prior.log_probabilities(embeddings),
            has_prior=embeddings.any(1),
            noise=noise[:, share].flatten(0, 1),
            kl_weight=kl_annealing(step, steps, self._config.kl_cycles),
            centroid_weight=float(2 * step < steps),
            head_penalty=self._config.head_l2 / len(train),
            weight=world.size / len(everyone),
            pool=world.mean,
        )

    @torch.no_grad()
    def describe(self, nodes: np.ndarray) -> Arrays:
        """For sorted nodes, from their whole profiles: `factors`, `bias`, and the text's and graph's cluster.

        A cluster is -1 for a node without text, or without edges.
        """
        offsets, parts = self.inputs["profile_offsets"], []
        for chunk in _chunks(nodes):
            profiles = self.profiles.batch(torch.from_numpy(chunk))
            z = self.model.latent(self.model.text(profiles))
            factors, bias = self.model.factors(
                z, self.model.id_features(profiles), int((chunk < self._splits.users).sum())
            )
            embeddings = self._tensor(self._embeddings[chunk])
            graph = self._prior.log_probabilities(embeddings).argmax(1).where(embeddings.any(1), -1)
            text = z.argmax(1).where(self._tensor(offsets[chunk + 1] - offsets[chunk]) > 0, -1)
            parts.append([part.cpu().numpy() for part in (factors, bias, text.short(), graph.short())])
        columns = map(np.concatenate, zip(*parts, strict=True))
        return dict(zip(("factors", "bias", "text_cluster", "graph_cluster"), columns, strict=True))

    @torch.no_grad()
    def review_clusters(self) -> np.ndarray:
        """Each training review's own most prominent topic."""
        parts = []
        for chunk in _chunks(np.arange(len(self._splits.train))):
            text = self.model.text.encode(self.profiles.reviews(torch.from_numpy(chunk)))
            parts.append(self.model.latent(text).argmax(1).short().cpu().numpy())
        return np.concatenate(parts)

    def rater(self, nodes: np.ndarray, described: Arrays) -> Rater:
        """The base with the network added, for `nodes`, which hold those of the validation sample.

        It numbers the users, and the items, in their order in `nodes`. A residual network is scaled by the
        share of it that holds up on validation data: the KL term keeps training going after its rating
        head has begun to overfit.
        """
        base = self._base
        assert base is not None
        users, items = np.split(nodes, [np.searchsorted(nodes, self._splits.users)])
        items = items - self._splits.users
        bias, factors = (np.split(described[name], [len(users)]) for name in ("bias", "factors"))
        head = self.model.head.detach().cpu().numpy()
        if self._config.residual and len(self._valid):
            left = self._valid.rating - base.predict(self._valid.user, self._valid.item)
            at_user, at_item = self._places(nodes)
            added = interaction(factors[0][at_user], factors[1][at_item], head)
            head = head * float(np.clip(added @ left / max(added @ added, 1e-12), 0, 1))
        biases = base.user_bias[users] + bias[0], base.item_bias[items] + bias[1]
        return Rater(base.scale, *biases, factors[0], factors[1], head)

    def _places(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The validation pairs, as `rater` numbers them."""
        users, items = np.split(np.searchsorted(nodes, self._nodes(self._valid.user, self._valid.item)), 2)
        return users, items - np.searchsorted(nodes, self._splits.users)

    def agreement(self, described: Arrays) -> dict[str, float]:
        text, graph = described["text_cluster"], described["graph_cluster"]
        both = (text >= 0) & (graph >= 0)
        return cluster_agreement(text[both], graph[both], self._config.k) if both.any() else {}

    def validate(self) -> dict[str, float]:
        return self.world.from_leader(self._validate) if len(self._valid) else {}

    def _validate(self) -> dict[str, float]:
        valid = self._valid
        nodes = np.unique(self._nodes(valid.user, valid.item))
        described = self.describe(nodes)
        metrics = {f"cluster_{name}": value for name, value in self.agreement(described).items()}
        if self._base:
            predicted = self.rater(nodes, described).predict(*self._places(nodes))
            metrics |= {
                f"valid_{name}": value for name, value in rating_metrics(predicted, valid.rating).items()
            }
        return metrics
