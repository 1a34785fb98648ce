"""LightGCN on one graph, for the training loop."""

from dataclasses import replace

import numpy as np
import torch

from giant_dist.config import Config
from giant_dist.data.graph import EdgeBatch, Graph
from giant_dist.data.rows import Splits
from giant_dist.evaluation.metrics import CUTOFF, RankingTest
from giant_dist.models.lightgcn import LightGCN
from giant_dist.models.scoring import Ranker
from giant_dist.ops.propagation import FusedLayers
from giant_dist.ops.propagation_dgl import DglLayers
from giant_dist.training.loop import Schedule
from giant_dist.training.world import World

STEPS_PER_EPOCH = 24
MAX_BATCH = 1 << 21


class LightGCNTask:
    def __init__(self, splits: Splits, graph: Graph, config: Config, world: World) -> None:
        self._graph, self._world, self._seed = graph, world, config.seed
        shortfall = float(np.clip(config.lightgcn.small_graph_edges / graph.edges, 1, 100))
        self._config = settings = replace(config.lightgcn, l2=config.lightgcn.l2 * shortfall**0.5)
        # Every step walks the whole graph, so the batch grows with it and the number of steps does not.
        batch_size = settings.batch_size or min(graph.edges / STEPS_PER_EPOCH, MAX_BATCH)
        self._groups = max(1, round(batch_size / settings.group_size))
        epoch = max(1, round(graph.edges / (self._groups * settings.group_size)))
        self.schedule = Schedule(
            steps=epoch * settings.epochs,
            validate_every=epoch,
            learning_rate=settings.learning_rate,
            decay=settings.decay,
            objective=f"valid_recall_at_{CUTOFF}",
            maximize=True,
            warm_up=settings.warm_up,
            patience=settings.patience,
        )
        bfloat16 = config.precision in ("auto", "bfloat16")
        layers = (
            DglLayers(graph.adjacency)
            if settings.backend == "dgl"
            else FusedLayers(graph.adjacency, bfloat16)
        )
        self.model = world.place(lambda: LightGCN(splits.nodes, layers, settings), config)
        self._test = RankingTest(splits, "valid", config.validation_sample) if len(splits.valid) else None

    def batch(self, step: int) -> EdgeBatch:
        config, world = self._config, self._world
        drawn = self._graph.draw(
            self._groups, config.group_size, config.negatives, world.random(self._seed, step)
        )
        users, positives, negatives = (nodes[world.share(self._groups)] for nodes in drawn)
        return EdgeBatch(users, positives, negatives, world.size / (self._groups * config.group_size))

    @torch.no_grad()
    def ranker(self) -> Ranker:
        """The model's vectors. A node without edges has learnt nothing, and gets zeros."""
        degrees = self._graph.degrees
        vectors = (self.model.vectors() * (degrees > 0)[:, None]).cpu().numpy()
        cut = [self._graph.users]
        return Ranker(*np.split(vectors, cut), *np.split(degrees.cpu().numpy(), cut))

    def validate(self) -> dict[str, float]:
        test = self._test
        metrics = self._world.from_leader(lambda: test.metrics(self.ranker())) if test else {}
        return {f"valid_{name}": value for name, value in metrics.items()}
