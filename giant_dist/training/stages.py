"""The stages between a data set and a model. Every worker runs them all, in the same order.

A stage hands its result on through storage: each worker writes its part, and later reads what it needs.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from giant_dist.config import Config
from giant_dist.data.graph import Graph, choose_edges
from giant_dist.data.pairs import deal_pairs
from giant_dist.data.rows import read_splits
from giant_dist.data.texts import copy_tokens
from giant_dist.evaluation.metrics import cluster_agreement
from giant_dist.formats.arrays import Ragged
from giant_dist.formats.dataset import Dataset
from giant_dist.formats.storage import Location, digest
from giant_dist.models.biases import cross_fitted, fit_biases, rating_scale, tune_shrinkage
from giant_dist.models.prior import SAMPLE_NODES, Prior, fit_prior
from giant_dist.parallel.node_copy import joined_rows, per_node
from giant_dist.parallel.snapshots import Block, Snapshot, by_side, read_nodes
from giant_dist.parallel.world import World
from giant_dist.training.giant_task import GiantTask
from giant_dist.training.lightgcn_task import LightGCNTask
from giant_dist.training.loop import Task, Trainer
from giant_dist.training.memory import release_freed_memory
from giant_dist.training.tracking import Tracker

WEIGHT_PREFIX = "weight."

Result = tuple[Mapping[str, np.ndarray | Block], dict[str, Any]]
"""A stage's arrays and its facts, with a `note` for the user among them."""


class Stages:
    """A stage's result is stored under a digest of all that it depends on.

    A run that is started again therefore skips what is finished, and never meets the results or the
    checkpoints of other data or settings.
    """

    def __init__(
        self, dataset: Dataset, config: Config, work: Location, world: World, tracker: Tracker
    ) -> None:
        self.dataset, self.config = dataset, config
        self._work, self.world, self._tracker = work, world, tracker
        self.splits = read_splits(dataset, world)
        self._own = world.share(self.splits.nodes)
        self._common = (
            dataset.fingerprint,
            config.seed,
            config.precision,
            config.validation_sample,
            config.max_steps,
        )

    def _stage(self, title: str, key: object, compute: Callable[[Location], Result]) -> Snapshot:
        """`compute` gets a folder for checkpoints."""
        folder, world = self._work / digest(title, self._common, key), self.world
        self._tracker.begin(title)
        finished = world.from_leader(lambda: Snapshot.exists(folder / "result"))
        if not finished:
            arrays, facts = compute(folder / "checkpoints")
            Snapshot.save(folder / "result", arrays.items(), facts, world)
            del arrays
            world.from_leader((folder / "checkpoints").delete)
            release_freed_memory()
        result = Snapshot(folder / "result")
        self._tracker.end("kept from the interrupted run" if finished else result.facts["note"])
        return result

    def _fit(self, name: str, task: Task, checkpoints: Location) -> dict[str, Any]:
        progress = Trainer(task, self.world).fit(
            name, self._tracker, checkpoints, self.config.checkpoint_seconds
        )
        release_freed_memory()
        note = f"step {progress.kept_step:,} of {progress.step:,} kept"
        if progress.kept_score is not None:
            note += f", {task.schedule.objective} {progress.kept_score:.4f}"
        return {"note": note, "curve": progress.history}

    @cached_property
    def biases(self) -> Snapshot:
        """A `Rater`'s arrays, for data with ratings."""

        def compute(_: Location) -> Result:
            splits, shrinkage = self.splits, tune_shrinkage(self.splits)
            fitted = fit_biases(splits, shrinkage)
            arrays: dict[str, np.ndarray | Block] = {
                "scale": rating_scale(splits),
                "user_bias": Block(fitted.user, (splits.own.start, 0)),
                "item_bias": fitted.item,
                "user_factors": np.zeros((splits.users, 0)),
                "item_factors": np.zeros((splits.items, 0)),
                "head": np.zeros(0),
            }
            note = "shrinkage {:.3g} for users, {:.3g} for items".format(*shrinkage)
            return arrays, {"note": note, "shrinkage": shrinkage}

        return self._stage("Biases", None, compute)

    def lightgcn(self, name: str, edges: np.ndarray | None, key: object, effort: float = 1) -> Snapshot:
        """A `Ranker`'s arrays."""
        settings = replace(self.config.lightgcn, epochs=math.ceil(effort * self.config.lightgcn.epochs))

        def compute(checkpoints: Location) -> Result:
            task = LightGCNTask(
                self.splits, Graph(self.splits, edges), replace(self.config, lightgcn=settings)
            )
            facts = self._fit(name, task, checkpoints)
            return by_side(task.describe(np.r_[self._own]), self._own, self.splits.users), facts

        title = "LightGCN" if name == "lightgcn" else "LightGCN for the prior"
        return self._stage(title, (asdict(settings), key), compute)

    @cached_property
    def ranker(self) -> Snapshot:
        """LightGCN on all training rows. It ranks far better than predicted ratings do."""
        return self.lightgcn("lightgcn", None, "all")

    @cached_property
    def prior_graph(self) -> Snapshot:
        """LightGCN on the edges that the prior uses."""
        rule, effort = self.config.giant.edges, self.config.giant.prior_effort
        edges = choose_edges(self.splits, rule)
        return self.ranker if edges is None else self.lightgcn("prior_lightgcn", edges, rule, effort)

    @cached_property
    def prior(self) -> Snapshot:
        """The `centroids`. Only nodes with edges take part."""
        graph, settings, world = self.prior_graph, self.config.giant, self.world

        def compute(_: Location) -> Result:
            linked = np.flatnonzero(read_nodes(graph, "reviews", self._own))
            chosen, count = linked[world.sample(len(linked), SAMPLE_NODES)], world.locate(len(linked))[1]
            points = world.concatenate(read_nodes(graph, "vectors", self._own)[chosen])
            prior = world.from_leader(
                lambda: fit_prior(points, settings.k, settings.prior_width, self.config.seed, world.device)
            )
            alone = self.splits.nodes - count
            note = f"{settings.k} clusters of {count:,} nodes, {alone:,} without edges left out"
            facts = {"note": note, "variance": prior.variance, "nodes_without_edges": alone}
            return {"centroids": prior.centroids.numpy()}, facts

        key = (
            asdict(self.config.lightgcn),
            settings.edges,
            settings.prior_effort,
            settings.k,
            settings.prior_width,
        )
        return self._stage("K-Means", key, compute)

    @cached_property
    def training_items(self) -> Ragged:
        """Every user's training items, so that a position is a review."""
        return joined_rows(self.world, self.splits.items_by_user("train"))

    @cached_property
    def tokens(self) -> Ragged:
        """The token store, by training review."""
        train = self.training_items
        copied = per_node(self.world, lambda folder: folder and copy_tokens(self.dataset, train, folder))
        return Ragged.named("tokens", copied)

    def giant_task(self) -> GiantTask:
        splits, settings, tokens, own = self.splits, self.config.giant, self.tokens, self._own
        base, target = {"bias": np.zeros(own.stop - own.start)}, splits.train.rating
        if splits.rated:
            base["scale"] = baseline = self.biases["scale"]
            if settings.residual:
                base["bias"] = read_nodes(self.biases, "bias", own)
            target = target - (
                cross_fitted(splits, self.biases.facts["shrinkage"]) if settings.residual else baseline[1]
            )
        has_words = np.diff(tokens.offsets[splits.first_review :][: len(splits.train) + 1]) > 0
        caps = settings.max_user_reviews, settings.max_item_reviews
        pairs, inputs = deal_pairs(splits, target.astype(self.config.float_type), has_words, *caps)
        del target
        release_freed_memory()
        prior = Prior(torch.from_numpy(self.prior["centroids"]), self.prior.facts["variance"])
        base["embeddings"] = read_nodes(self.prior_graph, "vectors", own)
        counts = self.dataset.table("vocabulary", ["count"])["count"].to_numpy()
        words = int((counts >= settings.min_word_count).sum()) + 1
        return GiantTask(splits, pairs, inputs | tokens.arrays("tokens"), words, base, prior, self.config)

    @cached_property
    def giant(self) -> Snapshot:
        """The network's weights, the topics of users, items and reviews, and a `Rater`'s arrays."""

        def compute(checkpoints: Location) -> Result:
            task, splits = self.giant_task(), self.splits
            facts = self._fit("giant", task, checkpoints)
            described = task.describe(np.r_[self._own])
            facts["clusters"] = cluster_agreement(
                described["topic"], described.pop("cluster"), self.config.giant.k, self.world
            )
            arrays: dict[str, np.ndarray | Block] = {
                "review_topic": Block(task.review_topics(), (splits.first_review, 0)),
                **by_side(
                    described if splits.rated else {"topic": described["topic"]}, self._own, splits.users
                ),
            }
            if splits.rated:
                arrays |= {"scale": self.biases["scale"], "head": task.held_out()[1]}
            for name, weight in task.model.state_dict().items():
                values = weight.cpu().numpy()
                arrays[WEIGHT_PREFIX + name] = (
                    Block(values, task.corners[name]) if name in task.corners else values
                )
            return arrays, facts

        # Stages do not nest, so those that this one needs run first.
        _ = self.prior, self.splits.rated and self.biases
        return self._stage("GIANT", (asdict(self.config.lightgcn), asdict(self.config.giant)), compute)
