"""What the training benchmarks share."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from statistics import median
from typing import Any

import torch

from benchmarks.processes import giant_dist
from giant_dist.config import Config
from giant_dist.data.dataset import Dataset
from giant_dist.distributed.splits import Splits
from giant_dist.distributed.world import World, choose_device
from giant_dist.evaluation.held_out import Validation
from giant_dist.models.giant.fit import review_task
from giant_dist.models.giant.network import Architecture
from giant_dist.models.giant.task import GiantTask
from giant_dist.models.lightgcn.graph import Graph
from giant_dist.models.lightgcn.task import LightGCNTask
from giant_dist.pipeline.configure import build_config
from giant_dist.pipeline.environment import tune_environment
from giant_dist.pipeline.job import Job
from giant_dist.pipeline.resolve import resolve_config
from giant_dist.pipeline.resources import use_cores
from giant_dist.pipeline.stage_cache import StageCache
from giant_dist.storage.location import Location
from giant_dist.training.tracker import Tracker


@contextmanager
def workshop(dataset: str, *common: str) -> Iterator[Callable[..., StageCache]]:
    """Yield a maker of contexts for any settings. They share one folder, so that no stage runs twice."""
    data = Dataset.open(dataset)
    with tempfile.TemporaryDirectory() as work:

        def context(*settings: str) -> StageCache:
            config = resolve_config(build_config(assignments=[*common, *settings]), data)
            return StageCache(
                Job(data, config, Location.of(work)), World(choose_device(config.device)), Tracker()
            )

        yield context


def giant_task(context: StageCache) -> GiantTask:
    return review_task(context, Architecture())


def lightgcn_task(splits: Splits, graph: Graph, config: Config) -> LightGCNTask:
    return LightGCNTask(splits, graph, config, Validation(splits, config))


def _work(
    rank: int, size: int, cores: int, store: str, kind: str, part: Callable[..., Any], arguments: tuple
) -> Any:
    os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = "lo"
    use_cores(cores)
    device, backend = (
        (torch.device("cuda", rank % torch.cuda.device_count()), "nccl")
        if kind == "cuda"
        else (torch.device("cpu"), "gloo")
    )
    if kind == "cuda":
        torch.cuda.set_device(device)
        if size > torch.cuda.device_count():  # NCCL lets workers share a GPU if they seem to be on two hosts.
            os.environ["NCCL_HOSTID"] = f"host-{rank}"
    torch.distributed.init_process_group(backend, f"file://{store}/store", rank=rank, world_size=size)
    return part(World(device, rank, size), *arguments)


def on_workers(
    size: int, cores: int, part: Callable[..., Any], *arguments: object, device: str = "cpu"
) -> Any:
    """The leader's `part(world, *arguments)`, from new processes. With 0 `cores` they share the machine's."""
    tune_environment()
    cores = cores or max(torch.get_num_threads() // size, 1)
    with tempfile.TemporaryDirectory() as store, ProcessPoolExecutor(size, get_context("spawn")) as pool:
        results = [
            pool.submit(_work, rank, size, cores, store, device, part, arguments) for rank in range(size)
        ]
        return results[0].result()


def _now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def seconds_per_step(step: Callable[[int], object], seconds: float = 10, warm_up: int = 2) -> float:
    """The median of three rounds that take about `seconds` in all, after `warm_up` steps."""
    for number in range(warm_up):
        started = _now()
        step(number)
    count, rounds = max(1, int(seconds / 3 / (_now() - started))), []
    for turn in range(3):
        started = _now()
        for number in range(count):
            step(warm_up + turn * count + number)
        rounds.append((_now() - started) / count)
    return median(rounds)


def timed_training(dataset: str, *options: str) -> tuple[float, dict]:
    """The seconds of a whole `giant-dist train` into a new folder, and its metrics."""
    with tempfile.TemporaryDirectory() as folder:
        seconds = giant_dist("train", dataset, "--out", f"{folder}/model", *options).seconds
        return seconds, Location.of(f"{folder}/model/metrics.json").read_json()
