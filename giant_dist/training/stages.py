"""The stages between a data set and a model. Every worker runs them all, in the same order."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from giant_dist.config import Config
from giant_dist.data.graph import Graph, choose_edges, graph_arrays
from giant_dist.data.profiles import profile_arrays
from giant_dist.data.rows import Splits, read_splits
from giant_dist.data.texts import copy_tokens
from giant_dist.formats.arrays import Arrays, Ragged
from giant_dist.formats.dataset import Dataset
from giant_dist.formats.storage import Location, digest
from giant_dist.models.biases import cross_fitted, fit_biases, tune_shrinkage
from giant_dist.models.prior import Prior, fit_prior
from giant_dist.models.scoring import Rater
from giant_dist.training.giant_task import GiantTask
from giant_dist.training.lightgcn_task import LightGCNTask
from giant_dist.training.loop import Progress, Task, Trainer
from giant_dist.training.snapshots import Snapshot
from giant_dist.training.tracking import Tracker
from giant_dist.training.world import World

WEIGHT_PREFIX = "weight."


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
        self.splits = Splits.of_arrays(world.per_node(lambda _: read_splits(dataset).arrays()))
        self._common = (dataset.fingerprint, config.seed, config.precision, config.validation_sample)

    def _stage(self, title: str, key: object, compute: Callable[[Location], Snapshot | None]) -> Snapshot:
        """`compute` gets a folder for checkpoints, and returns the result on the leading worker."""
        folder = self._work / digest(title, self._common, key)
        self._tracker.begin(title)
        finished = self.world.from_leader(lambda: Snapshot.exists(folder / "result"))
        if not finished:
            if result := compute(folder / "checkpoints"):
                result.save(folder / "result")
                (folder / "checkpoints").delete()
            self.world.gather(None)
        result = Snapshot.load(folder / "result")
        self._tracker.end("kept from the interrupted run" if finished else result.facts["note"])
        return result

    def _fit(self, name: str, task: Task, checkpoints: Location) -> Progress:
        return Trainer(task, self.world).fit(name, self._tracker, checkpoints, self.config.checkpoint_seconds)

    @cached_property
    def biases(self) -> Snapshot:
        """A `Rater`'s arrays, for data with ratings."""

        def compute(_: Location) -> Snapshot | None:
            if not self.world.leads:
                return None
            splits, shrinkage = self.splits, tune_shrinkage(self.splits)
            fitted, ratings = fit_biases(splits, shrinkage), splits.train.rating
            scale = np.array([ratings.min(), fitted.mean, ratings.max()], np.float64)
            no_factors = np.zeros((splits.users, 0)), np.zeros((splits.items, 0)), np.zeros(0)
            note = "shrinkage {:.3g} for users, {:.3g} for items".format(*shrinkage)
            return Snapshot(
                vars(Rater(scale, fitted.user, fitted.item, *no_factors)),
                {"note": note, "shrinkage": shrinkage},
            )

        return self._stage("Biases", None, compute)

    def lightgcn(self, name: str, edges: np.ndarray, key: object) -> Snapshot:
        """A `Ranker`'s arrays."""

        def compute(checkpoints: Location) -> Snapshot | None:
            arrays = self.world.per_node(lambda _: graph_arrays(self.splits, edges))
            graph = Graph(arrays, self.splits.users, self.world.device)
            task = LightGCNTask(self.splits, graph, self.config, self.world)
            progress = self._fit(name, task, checkpoints)
            return Snapshot(vars(task.ranker()), _facts(progress, task)) if self.world.leads else None

        title = "LightGCN" if name == "lightgcn" else "LightGCN for the prior"
        return self._stage(title, (asdict(self.config.lightgcn), key), compute)

    @cached_property
    def ranker(self) -> Snapshot:
        """LightGCN on all training rows. It ranks far better than predicted ratings do."""
        return self.lightgcn("lightgcn", choose_edges(self.splits, "all"), "all")

    @cached_property
    def prior_graph(self) -> Snapshot:
        """LightGCN on the edges that the prior uses."""
        rule = self.config.giant.edges
        edges = choose_edges(self.splits, rule)
        return self.ranker if edges.all() else self.lightgcn("prior_lightgcn", edges, rule)

    @cached_property
    def prior(self) -> Snapshot:
        """The `centroids`, and every node's `embeddings`."""
        graph, settings = self.prior_graph.arrays, self.config.giant

        def compute(_: Location) -> Snapshot | None:
            if not self.world.leads:
                return None
            embeddings = np.concatenate([graph["user_vectors"], graph["item_vectors"]])
            linked = np.flatnonzero(np.concatenate([graph["user_reviews"], graph["item_reviews"]]))
            prior = fit_prior(
                embeddings, linked, settings.k, settings.prior_width, self.config.seed, self.world.device
            )
            alone = len(embeddings) - len(linked)
            note = f"{settings.k} clusters of {len(linked):,} nodes, {alone:,} without edges left out"
            facts = {"note": note, "variance": prior.variance, "nodes_without_edges": alone}
            return Snapshot({"centroids": prior.centroids.numpy(), "embeddings": embeddings}, facts)

        key = (asdict(self.config.lightgcn), settings.edges, settings.k, settings.prior_width)
        return self._stage("K-Means", key, compute)

    @cached_property
    def tokens(self) -> Ragged:
        """The token store, by training review."""

        def build(folder: Path) -> Arrays:
            copy_tokens(self.dataset, self.splits.train, folder)
            return {}

        return Ragged.named("tokens", self.world.per_node(build))

    def giant_task(self) -> GiantTask:
        splits, settings, tokens = self.splits, self.config.giant, self.tokens
        base = Rater.of_arrays(self.biases.arrays) if splits.rated else None
        if base and not settings.residual:
            base = replace(base, user_bias=np.zeros(splits.users), item_bias=np.zeros(splits.items))

        def build(_: Path) -> Arrays:
            arrays = profile_arrays(
                splits, tokens.lengths > 0, settings.max_user_reviews, settings.max_item_reviews
            )
            arrays["by_item"] = splits.reviews_by_item().values
            if base and settings.residual:
                arrays["baseline"] = cross_fitted(splits, self.biases.facts["shrinkage"])
            elif base:
                arrays["baseline"] = np.full(len(splits.train), base.scale[1])
            return arrays

        inputs = self.world.per_node(build) | tokens.arrays("tokens")
        prior = Prior(torch.tensor(self.prior.arrays["centroids"]), self.prior.facts["variance"])
        counts = self.dataset.table("vocabulary", ["count"])["count"].to_numpy()
        words, embeddings = (
            int((counts >= settings.min_word_count).sum()) + 1,
            self.prior.arrays["embeddings"],
        )
        return GiantTask(splits, inputs, words, embeddings, prior, base, self.config, self.world)

    @cached_property
    def giant(self) -> Snapshot:
        """The network's weights, the topics of users, items and reviews, and a `Rater`'s arrays."""

        def compute(checkpoints: Location) -> Snapshot | None:
            task = self.giant_task()
            progress = self._fit("giant", task, checkpoints)
            if not self.world.leads:
                return None
            nodes = np.arange(self.splits.nodes)
            described = task.describe(nodes)
            arrays = {
                WEIGHT_PREFIX + name: value.cpu().numpy() for name, value in task.model.state_dict().items()
            }
            arrays["user_topic"], arrays["item_topic"] = np.split(
                described["text_cluster"], [self.splits.users]
            )
            arrays["review_topic"] = task.review_clusters()
            if self.splits.rated:
                arrays |= vars(task.rater(nodes, described))
            return Snapshot(arrays, {**_facts(progress, task), "clusters": task.agreement(described)})

        # Stages do not nest, so those that this one needs run first.
        _ = self.prior, self.splits.rated and self.biases
        return self._stage("GIANT", (asdict(self.config.lightgcn), asdict(self.config.giant)), compute)


def _facts(progress: Progress, task: Task) -> dict[str, object]:
    note = f"step {progress.kept_step:,} of {progress.step:,} kept"
    if progress.kept_score is not None:
        note += f", {task.schedule.objective} {progress.kept_score:.4f}"
    return {"note": note, "curve": progress.history}
