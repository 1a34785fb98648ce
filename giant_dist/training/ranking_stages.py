"""The stages that rank items."""

import math
from dataclasses import asdict, replace
from functools import cached_property

import numpy as np

from giant_dist.data.graph import Graph
from giant_dist.formats.storage import Location
from giant_dist.parallel.snapshots import Snapshot, by_side
from giant_dist.training.lightgcn_task import LightGCNTask
from giant_dist.training.stage_store import Result, StageStore


class RankingStages(StageStore):
    def lightgcn(self, name: str, edges: np.ndarray | None, key: object, effort: float = 1) -> Snapshot:
        """A `Ranker`'s arrays."""
        settings = replace(self.config.lightgcn, epochs=math.ceil(effort * self.config.lightgcn.epochs))

        def compute(checkpoints: Location) -> Result:
            task = LightGCNTask(
                self.splits, Graph(self.splits, edges), replace(self.config, lightgcn=settings)
            )
            facts = self.fit(name, task, checkpoints)
            return by_side(task.describe(np.r_[self.own]), self.own, self.splits.users), facts

        title = "LightGCN" if name == "lightgcn" else "LightGCN for the prior"
        return self.stage(title, (asdict(settings), key), compute)

    @cached_property
    def ranker(self) -> Snapshot:
        """LightGCN on all training rows. It ranks far better than predicted ratings do."""
        return self.lightgcn("lightgcn", None, "all")
