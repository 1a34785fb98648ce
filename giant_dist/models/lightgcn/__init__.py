"""LightGCN: Simplifying and Powering Graph Convolution Network for Recommendation."""

from giant_dist.models.lightgcn.retriever import load_retriever
from giant_dist.models.lightgcn.settings import LightGCNSettings
from giant_dist.models.memory import GB, Need, Workload
from giant_dist.models.spec import ModelSpec, imported

SEARCH_SPACE = {
    "lightgcn.l2": {"low": 0.002, "high": 0.2, "log": True},
    "lightgcn.learning_rate": {"low": 0.02, "high": 0.2, "log": True},
    "lightgcn.layers": [2, 3, 4],
}


def _memory(work: Workload) -> dict[str, Need]:
    settings, workers = work.config.lightgcn, work.workers
    by_columns = work.config.layout == "columns"
    table = work.table_bytes(-(-settings.dim // workers) if by_columns else settings.dim / workers)
    # A worker holds the weights, two moments, and three tables for what a step propagates. By rows, two of
    # those have every node, in half as many bytes.
    tables = 6 * table + (work.table_bytes(settings.dim) if workers > 1 and not by_columns else 0)
    graph = 8 * work.reviews + 40 * work.nodes
    batch = 40 * settings.groups(work.reviews) * (settings.group_size + settings.negatives)
    # The host holds the best weights, and its part of the item vectors for validation.
    host = table + work.table_bytes(settings.dim) / workers / 2
    return {"LightGCN": work.need(host, tables + graph + batch + (2 * GB if work.on_gpu else 0))}


SPECS = (
    ModelSpec(
        name="lightgcn",
        summary="Embeddings of users and items, smoothed over the interaction graph.",
        role="retriever",
        fit=imported(f"{__name__}.fit", "fit_lightgcn"),
        load=load_retriever,
        settings=LightGCNSettings,
        search_space=SEARCH_SPACE,
        memory=_memory,
        stored_columns=lambda config: config.lightgcn.dim,
        takes_steps=True,
    ),
)
