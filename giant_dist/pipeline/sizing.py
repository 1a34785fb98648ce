"""What a run will need of memory and disk, from a data set's counts alone.

`benchmarks/pipeline.py` sets these estimates beside measured peaks.
"""

from giant_dist.config import Config
from giant_dist.models.limits import TEXT_DIM
from giant_dist.models.memory import GB, Counts, Need, Workload
from giant_dist.models.registry import model_spec, retriever_specs, specs_of_run

_TEXT_BYTES_PER_TOKEN = 6
_NAME_BYTES_PER_NODE = 70
_HISTORY_BYTES_PER_REVIEW = 16


class Sizing:
    """`config` names its model and its layout."""

    def __init__(self, counts: Counts, config: Config, workers: int, on_gpu: bool) -> None:
        self._work = work = Workload(counts, config, workers, on_gpu)
        spec, retrievers = model_spec(config), retriever_specs(config, counts)
        self._explains = spec.explains
        self._vectors = work.table_bytes(sum(each.stored_columns(config) for each in retrievers))
        self._others = sum(each.other_bytes(work) for each in retrievers)
        self._rater_tables = work.table_bytes(spec.stored_columns(config)) if spec.role == "rater" else 0

    def stages(self) -> dict[str, Need]:
        """Return the stages in which memory can peak."""
        work = self._work
        needs: dict[str, Need] = {}
        specs = specs_of_run(work.config, work.counts)
        for spec in sorted(specs, key=lambda spec: spec.role == "rater"):
            needs |= spec.memory(work)
        # A lone worker reads the served tables into memory. Several workers map one copy on each node.
        tables = self._vectors + self._others + self._rater_tables / 2 if work.workers == 1 else 0
        evaluating = tables + 40 * work.counts["kept"] / work.workers
        # Each worker sorts the texts of its own users, and then gathers its own part of the names.
        quoting = evaluating + 100 * work.reviews / work.workers + 0.8 * GB if self._explains else 0
        needs["Evaluating"] = work.need(max(evaluating, quoting))
        own_rows = (
            3 * _NAME_BYTES_PER_NODE * work.nodes + 2 * _HISTORY_BYTES_PER_REVIEW * work.reviews
        ) / work.workers
        needs["Writing the model"] = work.need(max(own_rows + quoting / 3, quoting))
        return needs

    def peak(self) -> Need:
        needs = self.stages().values()
        return Need(max(need.host for need in needs), max(need.gpu for need in needs))

    def scratch_bytes(self, node_workers: int) -> float:
        """Return what a node with so many of the workers needs in `TMPDIR`."""
        work, size = self._work, 0.0
        if work.workers > 1:
            size += (
                28 * work.reviews + 32 * work.nodes + self._vectors + self._others + self._rater_tables / 2
            )
        if self._explains:
            # A node has all the tokens, and its workers' texts, whose copy passes through sorted runs.
            per_token = 2 + 2 * _TEXT_BYTES_PER_TOKEN * node_workers / work.workers
            size += per_token * work.counts["tokens"] + 32 * work.reviews
        return size

    def model_bytes(self) -> float:
        work = self._work
        size = self._vectors + self._others + self._rater_tables + (_NAME_BYTES_PER_NODE + 36) * work.nodes
        size += 4 * work.counts["kept"] + _HISTORY_BYTES_PER_REVIEW * work.reviews
        # An update goes on from the retrievers' own weights, the items' text vectors and the prior's graph.
        size += (
            self._vectors
            + bool(work.counts.get("item_words")) * work.counts["items"] * TEXT_DIM * work.float_bytes
        )
        if self._explains:
            size += _TEXT_BYTES_PER_TOKEN * work.counts["tokens"] + 18 * work.reviews
            size += work.table_bytes(work.config.lightgcn.dim)
        return size

    def out_bytes(self) -> float:
        """Return the size of `--out` at its fullest: finished stages, and three checkpoints or the model."""
        # A checkpoint holds a table four times: the weights, the best weights, and Adam's two moments.
        vectors, ids = self._vectors, self._rater_tables / 2
        finished = 2 * vectors if self._explains else vectors  # The prior has a graph of its own.
        # Each of the three passes leaves its results, and the weights to go on from.
        at_the_end = 6 * finished + 8 * ids + 3 * self._others
        return at_the_end + max(11 * vectors, 10 * ids, self.model_bytes())
