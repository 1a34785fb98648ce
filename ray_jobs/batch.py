"""Writes a batch's parts on Ray Data."""

import fcntl
import logging
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import ray
import ray.data
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from threadpoolctl import threadpool_limits

from giant_dist.errors import GiantError
from giant_dist.serving.batch import Batch, PartWriter
from giant_dist.serving.index import Index
from giant_dist.serving.loaded_model import LoadedModel
from giant_dist.storage.large_files import fetch_folder
from giant_dist.storage.location import Location
from giant_dist.storage.model_folder import StoredModel
from ray_jobs.capacity import WorkerResources, live_nodes
from ray_jobs.cluster import connect


def _on_this_node(folder: Location, name: str, fetch: Callable[[Location], object]) -> Location:
    """Return a local copy of `folder`. The node's first worker fetches it, and all of them map its files."""
    if folder.is_local:
        return folder
    root = Path(tempfile.gettempdir(), name)
    root.mkdir(0o700, exist_ok=True)
    copy = Location.of(root) / str(uuid.uuid5(uuid.NAMESPACE_URL, folder.url))
    draft = Location.of(root) / "draft"
    with (root / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not copy.exists():
            draft.delete()
            fetch(draft)
            draft.move_to(copy)
    return copy


def _remove_copies(name: str) -> None:
    """Delete the folder of local copies from every node that is still alive."""
    remove = ray.remote(num_cpus=0)(
        lambda: shutil.rmtree(Path(tempfile.gettempdir(), name), ignore_errors=True)
    )
    with suppress(RayError):
        nodes = [
            NodeAffinitySchedulingStrategy(node["NodeID"], False) for node in ray.nodes() if node["Alive"]
        ]
        ray.get([remove.options(scheduling_strategy=node).remote() for node in nodes], timeout=60)


_writers: dict[str, PartWriter] = {}
"""Ray gives a process many tasks, and it opens the model once for them all."""


def _writer(batch: Batch, copies: str, gpu_cores: int) -> PartWriter:
    if copies not in _writers:
        threadpool_limits(gpu_cores or 1)
        if not batch.query.exists():
            raise GiantError(
                "it does not see --out: use an object-store URL, or a folder that all nodes share"
            )
        model = batch.model
        model.check_not_swapped()
        folder = _on_this_node(model.folder, copies, partial(model.copy_to, entries=False))
        answers = LoadedModel(StoredModel(folder, model.manifest), batch.method)
        model.check_not_swapped()
        query = _on_this_node(batch.query, copies, partial(fetch_folder, batch.query))
        _writers[copies] = PartWriter(batch, answers, query, _on_gpu if gpu_cores else None)
    return _writers[copies]


def _on_gpu(vectors: np.ndarray) -> Index:
    from giant_dist.distributed.world import choose_device
    from giant_dist.ops.topk_torch import DeviceIndex

    return DeviceIndex(vectors, choose_device("auto"))


@dataclass
class _Write:
    """Writes the parts in its rows. An error is returned as a value, since Ray Data would print a page."""

    batch: Batch
    copies: str
    gpu_cores: int = 0
    """The cores that go with this worker's GPU, if it has one."""

    def __call__(self, rows: dict[str, Any]) -> dict[str, Any]:
        try:
            for part in rows["item"].tolist():
                _writer(self.batch, self.copies, self.gpu_cores)(part)
        except (GiantError, OSError) as error:
            return {"error": [f"node {ray.util.get_node_ip_address()}: {error}"]}
        return {"error": [""]}


def count_gpus() -> int:
    """Return the number of GPUs on the live nodes. Ray must be connected."""
    return WorkerResources(gpu=True).capacity(live_nodes())


def write_on_ray(
    workers: int | None, gpus: int, batch: Batch, _: LoadedModel, parts: list[int]
) -> Iterator[object]:
    """Write the parts, and yield once for each. A worker has one of `gpus`, or else one CPU."""
    memo = batch.work / "copies.json"
    if not memo.exists():  # A resumed job finds the copies that a killed one left.
        memo.write_json(f"giant-dist-{uuid.uuid4().hex}")
    copies, context = memo.read_json(), ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    with connect(workers or 1):
        numbers = ray.data.from_items(parts, override_num_blocks=len(parts))
        if gpus:  # Ray ends a task's process once it has used a GPU, so only an actor keeps its vectors.
            cores = WorkerResources(gpu=True).with_most_cores(gpus, live_nodes()).cores
            written = numbers.map_batches(
                _Write,
                fn_constructor_args=(batch, copies, cores),
                num_cpus=cores,
                num_gpus=1,
                batch_size=1,
                compute=ray.data.ActorPoolStrategy(min_size=1, max_size=gpus),
            )
        else:
            write = _Write(batch, copies)
            written = numbers.map_batches(
                lambda rows: write(rows), num_cpus=1, compute=ray.data.TaskPoolStrategy(workers)
            )
        try:
            for row in written.iter_rows():
                if row["error"]:
                    raise GiantError(row["error"])
                yield row
        finally:
            if not (batch.model.folder.is_local and batch.work.is_local):
                _remove_copies(copies)
