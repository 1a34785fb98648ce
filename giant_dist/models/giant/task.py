"""GIANT, or another network that reads profiles, for the training loop."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from giant_dist.distributed.shards import RowShards
from giant_dist.distributed.world import to_device
from giant_dist.models.context import FitContext
from giant_dist.models.giant.batch import NetworkInputs, TextBatch
from giant_dist.models.giant.bottleneck import VariationalBottleneck, kl_annealing
from giant_dist.models.giant.item_text import item_vectors, map_to_clusters
from giant_dist.models.giant.network import Architecture, ReviewNetwork
from giant_dist.models.giant.prior import Prior
from giant_dist.models.giant.profiles import ProfileBatch, Profiles
from giant_dist.models.giant.review_encoder import ReviewEncoder
from giant_dist.models.giant.topic_metrics import cluster_metrics
from giant_dist.models.rating.pairs import Pairs
from giant_dist.models.rating.task import RATING_OUTPUTS, RatingTask, chunks
from giant_dist.storage.arrays import Arrays

PROFILE_DROPOUT = 0.2
"""How often an item is known by its latent semantic vector alone."""
MOST_PAIRS_IN_GRAPH = 8192
"""A larger batch keeps a GPU busy without CUDA graphs."""
RMSE_TOLERANCE = 0.001
"""The clusters keep improving while RMSE only wavers, so later weights win a near tie."""


class GiantTask(RatingTask):
    """`texts` holds the reviews' tokens and the nodes' profiles.

    `embeddings` are the graph's, for this worker's nodes. They are zero for a node without edges.
    """

    model: ReviewNetwork

    def __init__(
        self,
        context: FitContext,
        architecture: Architecture,
        pairs: Pairs,
        base: Arrays,
        texts: Arrays,
        embeddings: np.ndarray,
        prior: Prior,
    ) -> None:
        world, precision = context.world, context.config.precision
        settings = replace(context.config.giant, k=len(prior.centroids))
        bfloat16 = precision == "bfloat16" or (precision == "auto" and world.device.type == "cuda")
        # The last word stands for all the rare ones.
        words = int((context.word_counts >= settings.min_word_count).sum()) + 1

        item_text = item_vectors(context)
        to_clusters = map_to_clusters(context, item_text, embeddings, prior.centroids)

        def build(ids: Tensor) -> ReviewNetwork:
            return ReviewNetwork(
                architecture,
                NetworkInputs(words, ids, prior.centroids, to_clusters, bfloat16),
                settings,
            )

        super().__init__(context, pairs, base, build)
        self._settings = settings
        if isinstance(self.model.bottleneck, VariationalBottleneck):
            # No weights are kept from before the KL term has first risen to its full weight.
            risen = -(-3 * self.schedule.steps // (4 * settings.kl_cycles))
            self.schedule = replace(self.schedule, tolerance=RMSE_TOLERANCE, first_candidate=risen)
        # DeepCoNN's encoder reads sizes back from the GPU, which a graph cannot do.
        is_replayable = isinstance(self.model.text, ReviewEncoder) and precision != "float64"
        is_small = world.size == 1 and settings.pairs(pairs.total) <= MOST_PAIRS_IN_GRAPH
        if context.config.cuda_graphs and world.device.type == "cuda" and is_replayable and is_small:
            self.schedule = replace(self.schedule, cuda_graphs=True)
        self.texts, self._users = texts, RowShards(context.splits.users, world)
        self._prior = Prior(prior.centroids.to(world.device), prior.variance)
        self._embeddings, self.item_text = self.tensor(embeddings), item_text
        self._has_rows = self.tensor(np.concatenate(context.review_counts)[self.own] > 0)
        self.profiles = Profiles(texts, settings.max_words, words - 1, world.device)

    def batch(self, step: int) -> TextBatch:
        return self.pairs(self.order.places_of(step), step)

    def pairs(self, everyone: np.ndarray, step: int) -> TextBatch:
        """Return this worker's part of the global batch that has the training rows `everyone`."""
        world, steps, is_annealed = self.world, self.schedule.steps, self.schedule.continues
        mine, rows, nodes = self._own_pairs(everyone)
        groups = torch.from_numpy(self._pairs.duplicate_group[rows]).to(world.device)
        profiles, collect = self._profiles_of(nodes, groups)
        distinct, query_node = (
            nodes.unique(return_inverse=True)
            if world.size > 1
            else (profiles.nodes, profiles.bags.query_node)
        )
        route = self._shards.route(distinct)
        embeddings = route.carry(self._embeddings.index_select(0, route.rows))
        return TextBatch(
            **vars(self._pair_batch(rows, len(everyone), route, query_node)),
            profiles=profiles,
            collect=collect,
            mean_over_workers=world.mean,
            graph=embeddings.index_select(0, query_node),
            item_text=to_device(torch.from_numpy(self.item_text[self._pairs.item[rows]]), world.device),
            reads_profile=self._reads_profile(step, len(everyone), mine),
            has_prior=embeddings.any(1)[query_node],
            log_prior=self._prior.log_probabilities(embeddings).index_select(0, query_node),
            noise=self.noise(step, len(everyone), mine),
            kl_weight=embeddings.new_full(
                (), 1.0 if is_annealed else kl_annealing(step, steps, self._settings.kl_cycles)
            ),
            centroid_weight=float(2 * step < steps and not is_annealed),
        )

    def noise(self, step: int, pairs: int, mine: np.ndarray) -> Tensor:
        """Return the latent noise [2 * len(mine), k] for the positions `mine` in a batch of `pairs`."""
        noise = torch.randn((2, pairs, self._settings.k), generator=self.world.random(self._seed, step))
        return to_device(noise.index_select(1, torch.from_numpy(mine)).flatten(0, 1), self.world.device)

    def _reads_profile(self, step: int, pairs: int, mine: np.ndarray) -> Tensor:
        draws = np.random.default_rng([self._seed, step, 1]).random(pairs)[mine]
        of_items = draws >= PROFILE_DROPOUT * bool(self.item_text.size)
        return to_device(torch.from_numpy(np.append(np.ones(len(mine), bool), of_items)), self.world.device)

    def _profiles_of(self, nodes: Tensor, groups: Tensor) -> tuple[ProfileBatch, Callable[[Tensor], Tensor]]:
        """Return the profiles that this worker pools, and a function that takes them to their pairs.

        A user's profile is pooled by the user's worker, so no two workers encode it in one step.
        """
        if self.world.size == 1:
            return self.profiles.batch(nodes, groups.repeat(2)), lambda pooled: pooled
        users, items = nodes.tensor_split(2)
        (arrived, without), answer = self._users.visit(users, groups)
        return (
            self.profiles.batch(torch.cat([arrived, items]), torch.cat([without, groups])),
            lambda pooled: torch.cat([answer(pooled[: len(arrived)]), pooled[len(arrived) :]]),
        )

    def _outputs(self, nodes: np.ndarray, rows: Tensor, users: int) -> dict[str, Tensor]:
        """Read whole profiles. `topic` is -1 without text, and the graph's `cluster` -1 without edges."""
        offsets, model, embeddings = self.texts["profile_offsets"], self.model, self._embeddings[rows]
        text = model.standardise(model.text(self.profiles.batch(torch.from_numpy(nodes))))
        item_text = self.tensor(self.item_text[nodes[users:] - self._splits.users])
        z = model.bottleneck.mean(text, model.item_text.shift(item_text, len(text)))
        has_text = self.tensor(offsets[nodes + 1] - offsets[nodes]) > 0
        has_text[users:] |= item_text.any(1)
        ids = self.head.ids.weight[rows] * self._has_rows[rows, None]  # The others are still random.
        factors, bias = self.head.factors(ids, model.text_factors(z, users), users)
        cluster = self._prior.log_probabilities(embeddings).argmax(1)
        return {
            "factors": factors,
            "bias": bias.double(),
            "text": text,
            "latent": z,
            "topic": z.argmax(1).where(has_text, -1).short(),
            "lead": (z.amax(1) - z.mean(1)) * has_text,
            "cluster": cluster.where(embeddings.any(1), -1).short(),
        }

    @torch.no_grad()
    def topic_factors(self) -> np.ndarray:
        """Return what a unit of each topic adds to a user's factors, and then to an item's. [2 k, columns]"""
        k, model = self._settings.k, self.model
        added = model.text_factors(self.tensor(np.tile(np.eye(k), (2, 1))), k)
        return self.head.factors(0 * added, added, k)[0].cpu().numpy()

    @torch.no_grad()
    def review_outputs(self) -> Arrays:
        """Return the leading topic of each review by this worker's users, and its logit in the attention."""
        reviews, model = torch.from_numpy(self._splits.review_numbers()), self.model
        found: dict[str, list[Tensor]] = {"review_topic": []}
        for part in chunks(len(reviews)):
            text = model.text.encode(self.profiles.reviews(reviews[part]))
            found["review_topic"].append(
                model.bottleneck.mean(model.standardise(text)).argmax(1).short().cpu()
            )
            if isinstance(model.text, ReviewEncoder):
                found.setdefault("review_attention", []).append(model.text.attention(text)[:, 0].cpu())
        return {name: torch.cat(parts).numpy() for name, parts in found.items()}

    def validate(self) -> dict[str, float]:
        outputs = self.valid_outputs((*RATING_OUTPUTS, "topic", "cluster"))
        clusters = cluster_metrics(outputs["topic"], outputs["cluster"], self._settings.k)
        named = {f"clusters_{name}": value for name, value in clusters.items()}
        return named | self._rating_metrics(outputs)
