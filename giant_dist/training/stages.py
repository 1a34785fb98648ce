"""The stages that predict ratings and find topics, on top of those that rank."""

from dataclasses import asdict
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from giant_dist.config import RATING_NETWORKS, TEXT_MODELS
from giant_dist.data.graph import choose_edges
from giant_dist.data.pairs import choose_profiles, deal_pairs
from giant_dist.data.texts import copy_tokens
from giant_dist.evaluation.clusters import cluster_metrics
from giant_dist.explain.tone import word_tones
from giant_dist.formats.arrays import Arrays, Ragged
from giant_dist.formats.storage import Location
from giant_dist.models.biases import (
    Biases,
    cross_fitted,
    fit_biases,
    rating_scale,
    share_that_holds,
    tune_shrinkage,
)
from giant_dist.models.factorisation import InnerProduct
from giant_dist.models.prior import SAMPLE_NODES, Prior, fit_prior
from giant_dist.models.profile_biases import ProfileRegression
from giant_dist.parallel.node_copy import per_node
from giant_dist.parallel.snapshots import Block, Snapshot, by_side, read_nodes
from giant_dist.training.giant_task import GiantTask
from giant_dist.training.memory import release_freed_memory
from giant_dist.training.ranking_stages import RankingStages
from giant_dist.training.rating_task import RatingTask
from giant_dist.training.stage_store import WEIGHT_PREFIX, Result
from giant_dist.training.topic_study import coherences, removal_curves

TARGET = "target"
TRUSTED_ROWS = 5000
"""The correction is small, so few validation rows say little about it: it starts with this many in favour."""
TITLES = {"giant": "GIANT", "narre": "NARRE", "mf": "Matrix factorisation"}


class Stages(RankingStages):
    @property
    def explains(self) -> bool:
        return self.config.model in TEXT_MODELS

    @property
    def rater(self) -> Snapshot | None:
        """The model's `Rater`."""
        if not self.splits.rated:
            return None
        return self.network if self.config.model in RATING_NETWORKS else self.biases

    def _of_biases(self, biases: Biases, target: np.ndarray) -> dict[str, np.ndarray | Block]:
        """A `Rater`'s arrays, and the `target`: what biases that never saw a training row leave of it."""
        splits = self.splits
        return {
            "scale": rating_scale(splits),
            "user_bias": Block(biases.user, (splits.own.start, 0)),
            "item_bias": biases.item,
            "user_factors": np.zeros((splits.users, 0)),
            "item_factors": np.zeros((splits.items, 0)),
            "head": np.zeros(0),
            TARGET: Block(target.astype(self.config.float_type), (splits.first_review, 0)),
        }

    def _own_target(self, biases: Snapshot) -> np.ndarray:
        first = self.splits.first_review
        return biases.read(TARGET, slice(first, first + len(self.splits.train)))

    @cached_property
    def biases(self) -> Snapshot:
        def compute(_: Location) -> Result:
            splits, shrinkage = self.splits, self.choose("shrinkage", lambda: tune_shrinkage(self.splits))
            left = splits.train.rating - cross_fitted(splits, shrinkage)
            note = "shrinkage {:.3g} for users, {:.3g} for items".format(*shrinkage)
            return self._of_biases(fit_biases(splits, shrinkage), left), {"note": note}

        return self.stage("Biases", None, compute)

    @cached_property
    def profile_biases(self) -> Snapshot:
        """The biases with their correction."""
        splits, plain = self.splits, self.biases

        def compute(_: Location) -> Result:
            low, mean, high = plain["scale"]
            left = self._own_target(plain)
            added = ProfileRegression(splits, self.tokens, self.word_counts, high).fit(
                left.astype(np.float64)
            )
            first, valid = splits.own.start, splits.valid
            before = Biases(mean, first, plain.read("user_bias", splits.own), plain["item_bias"])
            errors = valid.rating - before.predict(valid).clip(low, high)
            change = Biases(0, first, added.user, added.item).predict(valid)
            share = self.choose(
                "correction", lambda: share_that_holds(change, errors, self.world, TRUSTED_ROWS)
            )
            after = Biases(mean, first, before.user + share * added.user, before.item + share * added.item)
            arrays = self._of_biases(after, left - share * added.rows)
            return arrays, {"note": f"{share:.0%} of the correction holds"}

        return self.stage("Biases from profiles", None, compute)

    @property
    def baseline(self) -> Snapshot | None:
        """What the network adds to."""
        if not self.splits.rated:
            return None
        corrected = self.config.giant.residual and self.config.giant.profile_biases and len(self.word_counts)
        return self.profile_biases if corrected else self.biases

    @cached_property
    def prior_graph(self) -> Snapshot:
        """LightGCN on the edges that the prior uses."""
        rule, effort = self.config.giant.edges, self.config.giant.prior_effort
        edges = choose_edges(self.splits, rule)
        return (
            self.lightgcn("lightgcn", None, "all")
            if edges is None
            else self.lightgcn("prior_lightgcn", edges, rule, effort)
        )

    @cached_property
    def prior(self) -> Snapshot:
        return self.clusters(self.config.giant.k)

    def clusters(self, k: int) -> Snapshot:
        """The `centroids`. Only nodes with edges take part."""
        graph, settings, world = self.prior_graph, self.config.giant, self.world

        def compute(_: Location) -> Result:
            linked = np.flatnonzero(read_nodes(graph, "reviews", self.own))
            chosen, count = linked[world.sample(len(linked), SAMPLE_NODES)], world.locate(len(linked))[1]
            points = world.concatenate(read_nodes(graph, "vectors", self.own)[chosen])
            prior = world.from_leader(
                lambda: fit_prior(points, k, settings.prior_width, self.config.seed, world.device)
            )
            alone = self.splits.nodes - count
            note = f"{k} clusters of {count:,} nodes, {alone:,} without edges left out"
            facts = {"note": note, "variance": prior.variance, "nodes_without_edges": alone}
            return {"centroids": prior.centroids.numpy()}, facts

        key = (
            asdict(self.config.lightgcn),
            settings.edges,
            settings.prior_effort,
            k,
            settings.prior_width,
        )
        return self.stage("K-Means", key, compute)

    @cached_property
    def word_counts(self) -> np.ndarray:
        return self.dataset.table("vocabulary", ["count"])["count"].to_numpy()

    @cached_property
    def tokens(self) -> Ragged:
        """The token store, by training review."""
        copy = partial(copy_tokens, self.dataset, self.splits, self.training_items)
        return Ragged.named("tokens", per_node(self.world, lambda folder: folder and copy(folder)))

    def _base(self) -> tuple[Arrays, np.ndarray]:
        """What the network adds to, for this worker's nodes, and what is left of its training ratings."""
        base, ratings = {"bias": np.zeros(self.own.stop - self.own.start)}, self.splits.train.rating
        if not (baseline := self.baseline):
            return base, ratings
        base["scale"] = baseline["scale"]
        if self.config.giant.residual:
            return base | {"bias": read_nodes(baseline, "bias", self.own)}, self._own_target(baseline)
        return base, (ratings - base["scale"][1]).astype(self.config.float_type)

    def giant_task(self) -> GiantTask:
        splits, settings, tokens = self.splits, self.config.giant, self.tokens
        base, target = self._base()
        has_words = np.diff(tokens.offsets[splits.first_review :][: len(splits.train) + 1]) > 0
        pairs, by_item, group = deal_pairs(splits, target)
        caps = settings.max_user_reviews, settings.max_item_reviews
        inputs = choose_profiles(splits, by_item, group, has_words, *caps) | tokens.arrays("tokens")
        del target, by_item, group
        release_freed_memory()
        prior = Prior(torch.from_numpy(self.prior["centroids"]), self.prior.facts["variance"])
        base["embeddings"] = read_nodes(self.prior_graph, "vectors", self.own)
        words = int((self.word_counts >= settings.min_word_count).sum()) + 1
        return GiantTask(splits, pairs, inputs, words, base, prior, self.config)

    def factorisation_task(self) -> RatingTask:
        base, target = self._base()
        build = partial(InnerProduct, config=self.config.giant)
        return RatingTask(self.splits, deal_pairs(self.splits, target)[0], base, build, self.config)

    def _topics(self, task: GiantTask, nodes: Arrays, valid: Arrays, share: float) -> Result:
        """The arrays that explanations need, and the measures of the topics."""
        words = self.dataset.table("vocabulary", ["word"])["word"].to_pylist()
        clusters: dict[str, Any] = cluster_metrics(
            nodes["topic"], nodes.pop("cluster"), self.config.giant.k, self.world
        )
        clusters["nodes_without_edges"] = self.prior.facts["nodes_without_edges"]
        clusters["coherence"] = coherences(task, valid, words)
        if self.splits.rated and len(task.valid):
            clusters["comprehensiveness"] = removal_curves(task, valid, self.splits.users, share)
        splits, reviews = self.splits, task.describe_reviews()
        reviews["review_liked"] = np.sign(
            np.nan_to_num(splits.train.rating - splits.mean(splits.train.rating))
        ).astype(np.int8)
        arrays = {name: Block(values, (splits.first_review, 0)) for name, values in reviews.items()}
        tone = word_tones(splits, self.tokens, len(words))
        return {**arrays, "topic_factors": task.topic_factors(), "word_tone": tone}, {"clusters": clusters}

    @cached_property
    def network(self) -> Snapshot:
        """The network's weights, a `Rater`'s arrays, and the topics of users, items and reviews."""
        name, baseline = self.config.model, self.baseline

        def compute(checkpoints: Location) -> Result:
            task = self.giant_task() if self.explains else self.factorisation_task()
            facts = self.fit(name, task, checkpoints)
            rating, topics = ["factors", "bias"] * self.splits.rated, ["topic", "cluster"] * self.explains
            valid = task.describe_valid(*rating, *topics, *["text", "latent"] * self.explains)
            nodes = task.describe(np.r_[self.own], *rating, *topics, *["lead"] * self.explains)
            share = self.choose("share", lambda: task.share(valid) if baseline else 0)
            arrays: dict[str, np.ndarray | Block] = {}
            if baseline:
                arrays |= {"scale": baseline["scale"], "head": task.head(share)}
            if isinstance(task, GiantTask):
                of_topics, measures = self._topics(task, nodes, valid, share)
                arrays, facts = {**arrays, **of_topics}, facts | measures
            for weight, tensor in task.model.state_dict().items():
                values, corner = tensor.cpu().numpy(), task.corners.get(weight)
                arrays[WEIGHT_PREFIX + weight] = Block(values, corner) if corner else values
            return arrays | by_side(nodes, self.own, self.splits.users), facts

        _ = self.explains and self.prior
        return self.stage(
            TITLES.get(name, name), (asdict(self.config.lightgcn), asdict(self.config.giant)), compute
        )
