"""The training pipeline on Ray Train's workers, with DDP between them."""

import time
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

import ray
import ray.train.torch
import torch
import torch.distributed as dist
from ray.train import RunConfig, ScalingConfig, TrainingFailedError
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer
from threadpoolctl import threadpool_limits

from giant_dist.errors import GiantError
from giant_dist.formats.folder import Manifest
from giant_dist.parallel.world import World
from giant_dist.training.pipeline import Job, train_model
from giant_dist.training.tracking import Tracker
from ray_jobs.cluster import connect
from ray_jobs.relay import Relay, deliver, new_mailbox

# The other workers wait this long while the leader clusters, or a node copies the tokens.
COLLECTIVE_TIMEOUT_SECONDS = 6 * 3600
MAX_CPUS_PER_GPU = 8


@dataclass
class _FileRendezvous(TorchConfig):
    """For one machine: torch's usual rendezvous would listen on every interface."""

    file: str = ""

    @property
    def backend_cls(self) -> type[Backend]:
        return _FileBackend


class _FileBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        worker_group.execute(_join, backend_config.backend, backend_config.file)


def _join(backend: str, file: str) -> None:
    context = ray.train.get_context()
    rank, size = context.get_world_rank(), context.get_world_size()
    timeout = timedelta(seconds=COLLECTIVE_TIMEOUT_SECONDS)
    dist.init_process_group(
        backend, store=dist.FileStore(file, size), rank=rank, world_size=size, timeout=timeout
    )


def scaling(workers: int, device: str, nodes: list[dict[str, float]]) -> tuple[bool, int]:
    """Whether each worker takes a GPU, and how many cores. `nodes` are the resources of the nodes."""
    gpus = sum(int(node.get("GPU", 0)) for node in nodes)
    use_gpu = device == "cuda" or (device == "auto" and gpus > 0)

    def places(cores: int) -> int:
        return sum(
            min(int(node.get("CPU", 0)) // cores, int(node.get("GPU", 0)) if use_gpu else workers)
            for node in nodes
        )

    if places(1) < workers:
        unit = "GPUs" if use_gpu else "CPUs"
        raise GiantError(
            f"--workers {workers} needs {workers} {unit}, and Ray has {places(1)}: "
            f"use fewer workers{', --device cpu' if use_gpu else ''} or start more nodes"
        )
    most = MAX_CPUS_PER_GPU if use_gpu else max(int(node.get("CPU", 0)) for node in nodes)
    return use_gpu, max(cores for cores in range(1, most + 1) if places(cores) >= workers)


def _work(job: Job, mailbox: Any, cores: int) -> None:
    context = ray.train.get_context()
    world = World(
        ray.train.torch.get_device(),
        context.get_world_rank(),
        context.get_world_size(),
        context.get_node_rank(),
    )
    # Ray gives every worker one thread, whatever it reserved.
    torch.set_num_threads(cores)
    threadpool_limits(cores)
    try:
        if not all(world.gather(job.work.exists() and job.dataset.folder.exists())):
            raise GiantError("some nodes cannot see the data set or --out: use storage that all nodes share")
        facts = train_model(job, world, Relay(mailbox) if world.leads else Tracker())
    except (GiantError, OSError) as error:
        ray.get(mailbox.finish.remote(GiantError(str(error))))
        raise
    if world.leads:
        ray.get(mailbox.finish.remote(facts))


def run_on_ray(workers: int, job: Job, tracker: Tracker) -> Manifest | None:
    tracker.begin(f"Starting {workers} Ray worker{'s' * (workers > 1)}")
    with connect(workers) as scratch:
        use_gpu, cores = scaling(
            workers, job.config.device, [node["Resources"] for node in ray.nodes() if node["Alive"]]
        )
        backend = "nccl" if use_gpu else "gloo"
        rendezvous = TorchConfig(backend, timeout_s=COLLECTIVE_TIMEOUT_SECONDS)
        if scratch:
            rendezvous = _FileRendezvous(backend, file=str(scratch / "rendezvous"))
        mailbox = new_mailbox()
        trainer = TorchTrainer(
            partial(_work, job, mailbox, cores),
            torch_config=rendezvous,
            scaling_config=ScalingConfig(
                num_workers=workers, use_gpu=use_gpu, resources_per_worker={"CPU": cores}
            ),
            run_config=RunConfig(name=f"run-{time.time_ns()}", storage_path=str(job.work / "ray")),
        )
        with deliver(mailbox, tracker):
            try:
                trainer.fit()
            except TrainingFailedError as error:
                if isinstance(outcome := ray.get(mailbox.outcome.remote()), GiantError):
                    raise outcome from None
                raise GiantError(f"a Ray worker failed; the same command resumes.\n{error}") from None
        facts: Manifest = ray.get(mailbox.outcome.remote())
        return facts
