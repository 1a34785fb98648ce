"""The stage that trains LightGCN."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace

import numpy as np
import torch

from giant_dist.distributed.snapshots import Snapshot, by_side
from giant_dist.models.context import FitContext, Result
from giant_dist.models.lightgcn.graph import Graph
from giant_dist.models.lightgcn.task import LightGCNTask

_EDGES_FOR_THREADS = 100_000


def fit_lightgcn(context: FitContext) -> Snapshot:
    """Train on all edges."""
    return fit_on_edges(context, "LightGCN", "lightgcn", None, "all")


def fit_on_edges(
    context: FitContext, title: str, name: str, edges: np.ndarray | None, rule: str, effort: float = 1
) -> Snapshot:
    """Return each side's `vectors`, and its edge counts as `reviews`.

    `edges` marks the training rows that `rule` keeps, and `effort` scales the number of epochs.
    """
    splits, config = context.splits, context.config
    settings = replace(config.lightgcn, epochs=math.ceil(effort * config.lightgcn.epochs))

    def compute() -> Result:
        with _threads_for(splits.counts["train"]):
            task = LightGCNTask(
                splits, Graph(splits, edges), config.with_section(settings), context.validator
            )
            facts, own = context.train(name, task), splits.own_nodes
        arrays = {"vectors": task.vectors(np.r_[own]), "reviews": task.degrees[own]}
        return by_side(arrays, own, splits.users), facts | {"used": task.used_settings}

    return context.cached(title, (asdict(settings), rule), compute)


@contextmanager
def _threads_for(edges: int) -> Iterator[None]:
    """Train a small graph on one thread.

    Its step is a hundred brief operators, after each of which threads spin until all are done. On a busy
    machine, one of them is seldom running.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if edges < _EDGES_FOR_THREADS else threads)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
