"""Compares a run's needs with what its workers really have, before anything is trained."""

import os
import shutil
import tempfile
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

from giant_dist.config import Config
from giant_dist.distributed.world import World
from giant_dist.errors import GiantError
from giant_dist.models.memory import GB, Counts, Need
from giant_dist.pipeline.allocator import keep_freed_memory
from giant_dist.pipeline.planning import choose_layout
from giant_dist.pipeline.sizing import Sizing

_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def use_cores(cores: int) -> None:
    """Let torch and BLAS use `cores` threads. Ray gives every worker one, whatever it has reserved."""
    keep_freed_memory()
    torch.set_num_threads(cores)
    threadpool_limits(cores)


def worker_memory(config: Config, device: torch.device, node_workers: int) -> Need:
    """Return the memory of one worker, if `node_workers` share this node equally."""
    limits = [file.read_text().strip() for file in _CONTAINER_LIMITS if file.exists()]
    whole = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    host = min([whole, *(int(limit) for limit in limits if limit.isdigit())]) / node_workers
    if device.type == "cuda":
        return Need(host, config.memory_gb * GB or torch.cuda.get_device_properties(device).total_memory)
    return Need(config.memory_gb * GB or host)


def fit_to_workers(counts: Counts, config: Config, world: World) -> Config:
    """Return `config` with a layout that fits the smallest worker. A run that cannot fit is refused."""
    nodes = world.gather(world.node)
    limits = world.gather(worker_memory(config, world.device, nodes.count(world.node)))
    least = Need(min(each.host for each in limits), min(each.gpu for each in limits))
    config = choose_layout(counts, config, world.size, least)
    needed = Sizing(counts, config, world.size, least.gpu > 0).scratch_bytes(nodes.count(world.node))
    scratch = tempfile.gettempdir()
    for folder, wanted, free in world.gather((scratch, needed, shutil.disk_usage(scratch).free)):
        if wanted > free:
            raise GiantError(
                f"a node needs about {wanted / GB:.1f} GB in {folder}, and has {free / GB:.1f} GB free: "
                "set TMPDIR to a larger disk"
            )
    return config
