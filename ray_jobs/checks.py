"""The checks of `giant-dist doctor`. Each yields findings, and may raise if it cannot be made at all."""

import hashlib
import os
import platform
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import ray
import torch
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import giant_dist
from giant_dist.data.dataset import Dataset
from giant_dist.distributed.world import World
from giant_dist.models.memory import GB
from giant_dist.pipeline import trial_run
from giant_dist.pipeline.configure import build_config
from giant_dist.pipeline.job import Job
from giant_dist.storage.location import Location
from giant_dist.tracking.mlflow_client import configure_mlflow, open_experiment
from giant_dist.tracking.mlflow_store import artifact_root, tracking_uri
from giant_dist.training.tracker import Tracker
from ray_jobs.distributed import run_on_ray
from ray_jobs.request import Request

PACKAGES = ("torch", "ray", "numpy", "scipy", "pyarrow", "numba", "scikit-learn", "lightgbm", "icu4py")
_PROBE_BYTES = 32 << 20
_NODE_SECONDS = 90
_MOST_CUML_SPREAD = 1.1


class Finding(NamedTuple):
    subject: str
    is_fine: bool
    detail: str


def versions() -> dict[str, str]:
    """Return this process's versions. giant-dist's is a digest of its code, which changes more often."""
    code = hashlib.sha256()
    for file in sorted(Path(giant_dist.__file__).parent.rglob("*.py")):
        code.update(file.read_bytes())
    found = {"Python": ".".join(platform.python_version_tuple()[:2]), "giant-dist": code.hexdigest()[:8]}
    for name in PACKAGES:
        # The part after a plus names a build, and a head without a GPU may well have another.
        found[name] = next(
            (each.version.partition("+")[0] for each in metadata.distributions(name=name)), "missing"
        )
    return found


def _inspect_node(folder: Location, name: str) -> tuple[dict[str, str], float | None, int]:
    """Return the versions, the bytes a second that storage takes if it is shared, and the room in TMPDIR."""
    rate = None
    if folder.exists():
        content, started = os.urandom(_PROBE_BYTES), time.perf_counter()
        (folder / name).write_bytes(content)
        rate = _PROBE_BYTES / (time.perf_counter() - started)
    return versions(), rate, shutil.disk_usage(tempfile.gettempdir()).free


def check_nodes(folder: Location) -> Iterator[Finding]:
    """Every node must have the driver's versions, see what the driver has written, and write what it sees."""
    inspect, ours = ray.remote(num_cpus=0)(_inspect_node), versions()
    yield Finding(
        "Driver", "missing" not in ours.values(), ", ".join(f"{name} {each}" for name, each in ours.items())
    )
    nodes = [node for node in ray.nodes() if node["Alive"]]
    tasks = [
        inspect.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], False)).remote(
            folder, node["NodeID"]
        )
        for node in nodes
    ]
    for node, task in zip(nodes, tasks, strict=True):
        subject, resources = f"Node {node['NodeManagerAddress']}", node["Resources"]
        try:
            theirs, rate, room = ray.get(task, timeout=_NODE_SECONDS)
        except RayError as error:
            yield Finding(subject, False, str(error).strip().splitlines()[-1])
            continue
        others = [f"{name} {theirs[name]}, not {each}" for name, each in ours.items() if theirs[name] != each]
        size = f"{resources.get('CPU', 0):.0f} CPUs, {resources.get('GPU', 0):.0f} GPUs"
        yield Finding(
            subject,
            not others,
            "; ".join(others) or f"the driver's versions, {size}, {room / GB:.0f} GB free in TMPDIR",
        )
        if rate and (folder / node["NodeID"]).info().size == _PROBE_BYTES:
            yield Finding(subject, True, f"shares --out, and writes to it at {rate / 1e6:.0f} MB/s")
        else:
            yield Finding(subject, False, "does not share --out: use an object-store URL, or a shared folder")


def check_mlflow(folder: Location) -> Iterator[Finding]:
    """Log a metric and a file where training would, read both back, and delete the run."""
    configure_mlflow(MLFLOW_HTTP_REQUEST_MAX_RETRIES="1", MLFLOW_HTTP_REQUEST_TIMEOUT="15")
    with tracking_uri(folder) as uri:
        client, experiment = open_experiment(uri, "giant-dist-doctor", artifact_root(uri, folder))
        run = client.create_run(experiment).info.run_id
        try:
            client.log_metric(run, "check", 1)
            is_kept = client.get_run(run).data.metrics == {"check": 1}
            if uri.startswith("http"):
                client.log_text(run, "check", "check.txt")
                is_kept &= [file.path for file in client.list_artifacts(run)] == ["check.txt"]
        finally:
            client.delete_run(run)
    place = "MLFLOW_TRACKING_URI" if os.environ.get("MLFLOW_TRACKING_URI") else "a database beside --out"
    yield Finding("MLflow", is_kept, f"{place} {'keeps' if is_kept else 'loses'} what is logged")


@dataclass(frozen=True)
class _Report:
    devices: list[str]
    bytes_per_second: float
    cuml_spreads: list[float]
    difference: float


def _on_each_worker(job: Job, world: World, tracker: Tracker) -> _Report | None:
    device, folder = world.device, job.work
    if device.type == "cuda":
        torch.cuda.set_device(device)
    tracker.begin("Checking the workers")
    devices = world.gather(torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU")
    rate, spreads = trial_run.check_collectives(world), world.gather(trial_run.cuml_spread(device))
    tracker.end("")
    tracker.begin("Training a tiny model on all workers, and on one")
    together = trial_run.trial_run(folder, world)
    if not world.is_main:
        return None
    # A lone worker is compared with the CPU instead.
    alone = trial_run.trial_run(folder, World(device if world.size > 1 else torch.device("cpu")))
    tracker.end("")
    return _Report(devices, rate, [*filter(None, spreads)], trial_run.largest_difference(together, alone))


def check_workers(dataset: Dataset, request: Request, device: str, tracker: Tracker) -> Iterator[Finding]:
    """Start the workers as `train` does."""
    job = Job(dataset, build_config(assignments=[f"device={device}"]), dataset.folder.parent)
    report: Any = run_on_ray(request, _on_each_worker, job, tracker)
    has_gpus, spread = "CPU" not in report.devices, max(report.cuml_spreads, default=None)
    yield Finding(
        "Workers",
        True,
        ", ".join(f"{report.devices.count(name)} on {name}" for name in sorted({*report.devices})),
    )
    if request.workers > 1:
        yield Finding(
            "NCCL" if has_gpus else "Gloo",
            True,
            f"all collectives are right; an all-reduce takes {report.bytes_per_second / GB:.1f} GB/s",
        )
    if spread is None:
        yield Finding("cuML", True, f"{'not installed' if has_gpus else 'no GPU'}, so scikit-learn clusters")
    else:
        yield Finding(
            "cuML", spread < _MOST_CUML_SPREAD, f"its clusters have {spread:.2f} times scikit-learn's spread"
        )
    yield Finding(
        "Training",
        report.difference < trial_run.TOLERANCE,
        f"the model differs from one worker's by {report.difference:.1g}",
    )
