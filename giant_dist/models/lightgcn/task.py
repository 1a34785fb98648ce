"""LightGCN on one graph, for the training loop.

In the `rows` layout, a worker has a range of the nodes and a slice of the batch, and walks only its nodes'
edges. In the `columns` layout it has some of the columns, and the whole graph and batch. That repeats work,
but exchanges far less: only partial scores are summed.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from giant_dist.config import Config
from giant_dist.distributed.shards import RowShards, initial_table, whole_rows
from giant_dist.distributed.splits import Splits
from giant_dist.distributed.whole_tables import whole_tables
from giant_dist.distributed.world import World
from giant_dist.models.context import RECALL, Validator
from giant_dist.models.lightgcn.graph import EdgeBatch, Graph, Lookup
from giant_dist.models.lightgcn.network import LightGCN
from giant_dist.models.lightgcn.validation import ShardedRetriever
from giant_dist.ops.propagation import FusedLayers
from giant_dist.ops.propagation_dgl import DglLayers
from giant_dist.scoring.model import ScoringModel
from giant_dist.training.schedule import Schedule


class LightGCNTask:
    def __init__(self, splits: Splits, graph: Graph, config: Config, validator: Validator) -> None:
        self._splits, self._graph, self._seed, self._validator = splits, graph, config.seed, validator
        world = splits.world
        alone = World(world.device)
        self._by_column, self._by_row = (world, alone) if config.layout == "columns" else (alone, world)
        self._settings = settings = config.lightgcn.for_graph(graph.edges)
        self._groups = settings.groups(graph.edges)
        used = replace(settings, batch_size=self._groups * settings.group_size)
        self.used_settings = {f"lightgcn.{name}": getattr(used, name) for name in used.derived}
        epoch = max(1, round(graph.edges / (self._groups * settings.group_size)))
        self.schedule = Schedule(
            steps=config.limit(epoch * settings.epochs),
            validate_every=epoch,
            learning_rate=settings.learning_rate,
            decay=settings.decay,
            objective=RECALL,
            maximize=True,
            warm_up=settings.warm_up,
            patience=settings.patience,
            continued_rate=0.25,  # Its large steps would undo more than the new rows add.
        )
        bfloat16 = config.precision in ("auto", "bfloat16")
        self._shards = shards = RowShards(graph.cuts(self._by_row.size), self._by_row)
        layers = (
            DglLayers(graph.adjacency)
            if settings.backend == "dgl"
            else FusedLayers(graph.adjacency, bfloat16, whole_tables(shards, self._by_row))
        )
        columns, split = self._by_column.local_slice(settings.dim), self._by_column.size > 1
        self.shard_offsets = {"embeddings": (shards.own.start, columns.start)}
        embeddings = initial_table(
            lambda table, random: table.normal_(0, 0.1, generator=random),
            shape=(splits.nodes, settings.dim),
            part=(shards.own, columns),
            seed=config.seed,
            world=world,
        )
        self.model = world.place(
            lambda: LightGCN(embeddings, layers, settings, world.all_reduce if split else None), config
        )
        self.degrees = graph.degrees.cpu().numpy()

    def batch(self, step: int) -> EdgeBatch:
        settings, world = self._settings, self._by_row
        shape = self._groups, settings.group_size, settings.negatives
        random, part = world.random(self._seed, step), world.local_slice(self._groups)
        nodes, lookup = self._graph.draw(*shape, settings.positives == "users", random, part), None
        if world.size > 1:
            nodes, lookup = self._look_up(nodes)
        return EdgeBatch(nodes[0], nodes[1], nodes[2], 1 / (self._groups * settings.group_size), lookup)

    def _look_up(self, nodes: list[Tensor]) -> tuple[list[Tensor], Lookup]:
        """Return `nodes` as positions among their distinct values, and the lookup of those."""
        is_used = torch.zeros_like(self._graph.degrees, dtype=torch.bool)
        for each in nodes:
            is_used[each] = True
        distinct, positions = is_used.nonzero()[:, 0], is_used.cumsum(0).sub_(1)
        send, answer = self._shards.exchange(distinct)
        lookup = Lookup(send(distinct) - self._shards.own.start, answer, send, self._by_row.size)
        return [positions[each] for each in nodes], lookup

    def vectors(self, nodes: np.ndarray) -> np.ndarray:
        """Return the nodes' current vectors. A node without edges has learnt nothing, and gets zeros."""
        wanted, table = torch.from_numpy(nodes).to(self._graph.degrees.device), self.model.vectors()
        if self._by_row.size > 1:
            (positions,), lookup = self._look_up([wanted])
            vectors = lookup.answer(table[lookup.rows])[positions].cpu().numpy()
        else:
            vectors = whole_rows(table, wanted, self._by_column)
        vectors[self.degrees[nodes] == 0] = 0
        return vectors

    def validate(self) -> dict[str, float]:
        of_users, of_items = np.split(self.degrees, [self._splits.users])
        retriever = ShardedRetriever(self._splits, self.vectors)
        return self._validator.lists(ScoringModel(retriever, of_users, of_items))
