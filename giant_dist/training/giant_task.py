"""GIANT on one data set and one prior, for the training loop.

A worker holds a range of the nodes' ID features and graph embeddings, and the pairs of a range of items.
"""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from giant_dist.config import Config
from giant_dist.data.order import RunOrder
from giant_dist.data.pairs import Pairs
from giant_dist.data.profiles import ProfileBatch, Profiles
from giant_dist.data.rows import Rows, Splits
from giant_dist.evaluation.metrics import cluster_agreement, rating_metrics
from giant_dist.formats.arrays import Arrays
from giant_dist.models.giant import Giant, PairBatch, kl_annealing
from giant_dist.models.prior import Prior
from giant_dist.models.review_encoder import initial_rows
from giant_dist.models.scoring import Rater, interaction
from giant_dist.parallel.shards import RowShards, initial_table
from giant_dist.training.schedule import Schedule

QUERIES_PER_CHUNK = 8192
MAX_STEPS_BETWEEN_VALIDATIONS = 500
RMSE_TOLERANCE = 0.001
"""The clusters keep improving while RMSE only wavers, so later weights win a near tie."""


def _chunks(count: int) -> Iterator[slice]:
    """At least one, so that a worker with nothing to do still has arrays of the right kind."""
    return (slice(start, start + QUERIES_PER_CHUNK) for start in range(0, max(count, 1), QUERIES_PER_CHUNK))


class GiantTask:
    """`inputs` holds the token store and the profiles. The last of the `words` stands for all rarer ones.

    `base` has, for this worker's nodes, the graph's `embeddings`, zero for a node without edges, and the
    `bias` that the network adds to; and for data with ratings, their `scale`.
    """

    def __init__(
        self,
        splits: Splits,
        pairs: Pairs,
        inputs: Arrays,
        words: int,
        base: Arrays,
        prior: Prior,
        config: Config,
    ) -> None:
        self._splits, self._pairs, self.inputs, self._base = splits, pairs, inputs, base
        self.world = world = splits.world
        self._seed, self._config = config.seed, config.giant
        settings = config.giant
        self.order = RunOrder(
            splits.reviews, settings.pairs(splits.reviews), settings.run_length, config.seed
        )
        steps = config.limit(settings.steps(self.order.steps_per_epoch))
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
        self._shards, self._users = RowShards(splits.nodes, world), RowShards(splits.users, world)
        self.own, self.corners = self._shards.own, {"ids.weight": (self._shards.own.start, 0)}
        ids = initial_table(
            initial_rows, (splits.nodes, settings.id_dim), (self.own, slice(None)), config.seed, world
        )
        bfloat16 = config.precision == "bfloat16" or (
            config.precision == "auto" and world.device.type == "cuda"
        )
        self.model = world.place(lambda: Giant(words, ids, prior.centroids, settings, bfloat16), config)
        self._prior = Prior(prior.centroids.to(world.device), prior.variance)
        self._embeddings = self._tensor(base.pop("embeddings"))
        self.profiles = Profiles(inputs, settings.max_words, words - 1, world.device)
        valid = splits.valid[world.sample(len(splits.valid), config.validation_sample)]
        self._valid = Rows(*map(world.concatenate, vars(valid).values()))

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.world.device, self.model.head.dtype)

    def batch(self, step: int) -> PairBatch:
        return self.pairs(self.order.places_of(step), step)

    def pairs(self, everyone: np.ndarray, step: int) -> PairBatch:
        """This worker's pairs among the places `everyone`."""
        world, pairs, steps = self.world, self._pairs, self.schedule.steps
        mine = np.flatnonzero((everyone >= pairs.first) & (everyone < pairs.first + len(pairs.user)))
        mine = mine[np.argsort(pairs.user[everyone[mine] - pairs.first], kind="stable")]
        rows = everyone[mine] - pairs.first
        nodes = torch.from_numpy(self._splits.nodes_of(pairs.user[rows], pairs.item[rows])).to(world.device)
        profiles, collect = self._profiles_of(nodes, torch.from_numpy(pairs.group[rows]).to(world.device))
        distinct, query_node = (
            nodes.unique(return_inverse=True)
            if world.size > 1
            else (profiles.nodes, profiles.bags.query_node)
        )
        route = self._shards.route(distinct)

        def spread(values: Tensor) -> Tensor:
            return route.carry(values).index_select(0, query_node)

        embeddings = route.carry(self._embeddings.index_select(0, route.rows))
        shape = (2, len(everyone), self._config.k)
        noise = torch.randn(shape, generator=world.random(self._seed, step), device=world.device)
        return PairBatch(
            profiles=profiles,
            collect=collect,
            id_rows=route.rows,
            spread=spread,
            target=self._tensor(pairs.target[rows]) if self._splits.rated else None,
            log_prior=self._prior.log_probabilities(embeddings).index_select(0, query_node),
            has_prior=(embeddings.square().sum(1) > 0)[query_node],
            noise=noise[:, torch.from_numpy(mine)].flatten(0, 1),
            kl_weight=kl_annealing(step, steps, self._config.kl_cycles),
            centroid_weight=float(2 * step < steps),
            head_penalty=self._config.head_l2 / self._splits.reviews,
            weight=world.size / len(everyone),
            pool=world.mean,
        )

    def _profiles_of(self, nodes: Tensor, groups: Tensor) -> tuple[ProfileBatch, Callable[[Tensor], Tensor]]:
        """The profiles that this worker pools, and the way from them to its own pairs' users and items.

        A user's profile is pooled by the user's worker, so no two workers encode it in one step.
        """
        if self.world.size == 1:
            return self.profiles.batch(nodes, groups.repeat(2)), lambda pooled: pooled
        users, items = nodes.tensor_split(2)
        (visitors, without), answer = self._users.visit(users, groups)
        return (
            self.profiles.batch(torch.cat([visitors, items]), torch.cat([without, groups])),
            lambda pooled: torch.cat([answer(pooled[: len(visitors)]), pooled[len(visitors) :]]),
        )

    @torch.no_grad()
    def describe(self, nodes: np.ndarray) -> Arrays:
        """For sorted nodes of this worker, from their whole profiles: `factors`, `bias`, and the clusters.

        The text's `topic` is -1 for a node without text, and the graph's `cluster` for one without edges.
        """
        offsets, model = self.inputs["profile_offsets"], self.model
        described: Arrays = {}
        for part in _chunks(len(nodes)):
            chunk = nodes[part]
            rows = torch.from_numpy(chunk - self.own.start).to(self.world.device)
            z = model.latent(model.text(self.profiles.batch(torch.from_numpy(chunk))))
            factors, bias = model.factors(z, model.ids.weight[rows], int((chunk < self._splits.users).sum()))
            embeddings = self._embeddings[rows]
            cluster = self._prior.log_probabilities(embeddings).argmax(1).where(embeddings.any(1), -1)
            topic = z.argmax(1).where(self._tensor(offsets[chunk + 1] - offsets[chunk]) > 0, -1)
            found = {
                "factors": factors,
                "bias": bias.double(),
                "topic": topic.short(),
                "cluster": cluster.short(),
            }
            for name, tensor in found.items():
                values = tensor.cpu().numpy()
                if name not in described:
                    described[name] = np.empty((len(nodes), *values.shape[1:]), values.dtype)
                described[name][part] = values
        described["bias"] += self._base["bias"][nodes - self.own.start]
        return described

    @torch.no_grad()
    def review_topics(self) -> np.ndarray:
        """The most prominent topic of each of the reviews by this worker's users."""
        reviews = torch.from_numpy(self._splits.review_numbers())
        texts = (
            self.model.text.encode(self.profiles.reviews(reviews[part])) for part in _chunks(len(reviews))
        )
        return np.concatenate([self.model.latent(text).argmax(1).short().cpu().numpy() for text in texts])

    def held_out(self) -> tuple[dict[str, float], np.ndarray]:
        """The metrics of the validation sample, and the rating head that they are of.

        A residual network is scaled by the share of it that holds up there: the KL term keeps training
        going after its rating head has begun to overfit.
        """
        valid, world, head = self._valid, self.world, self.model.head.detach().cpu().numpy()
        if not len(valid):
            return {}, head
        nodes, places = np.unique(self._splits.nodes_of(valid.user, valid.item), return_inverse=True)
        own = self.describe(nodes[(nodes >= self.own.start) & (nodes < self.own.stop)])
        agreement = cluster_agreement(own["topic"], own["cluster"], self._config.k, world)
        metrics = {f"cluster_{name}": value for name, value in agreement.items()}
        if not self._splits.rated:
            return metrics, head
        bias, factors, (users, items) = (
            *map(world.concatenate, (own["bias"], own["factors"])),
            np.split(places, 2),
        )

        def predict(weights: np.ndarray) -> np.ndarray:
            return Rater.of_nodes(self._base["scale"], bias, factors, weights).predict(users, items)

        if self._config.residual:
            left, added = valid.rating - predict(0 * head), interaction(factors[users], factors[items], head)
            head = head * float(np.clip(added @ left / max(added @ added, 1e-12), 0, 1))
        errors = rating_metrics(predict(head), valid.rating)
        return metrics | {f"valid_{name}": value for name, value in errors.items()}, head

    def validate(self) -> dict[str, float]:
        return self.held_out()[0]
