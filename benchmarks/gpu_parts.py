"""The measurements of `benchmarks.gpu`, of which one process takes one.

    python -m benchmarks.gpu_parts PART WORK_FOLDER [--reviews N] [--edges N]

Without a GPU the same code runs on the CPU, where smaller sizes suit.
"""

import tempfile
from pathlib import Path

import numpy as np
import torch
import typer

from benchmarks import cvae, giant, history, lightgcn, pipeline
from benchmarks.generated import generated_splits, write_generated
from benchmarks.harness import lightgcn_task, on_workers, seconds_per_step
from benchmarks.plain_lightgcn import csr_matrix
from benchmarks.processes import show
from giant_dist.distributed.splits import Splits
from giant_dist.distributed.world import World, choose_device
from giant_dist.models.lightgcn.graph import Graph
from giant_dist.models.memory import GB
from giant_dist.ops.propagation import FusedLayers
from giant_dist.ops.topk import no_rows, top_k
from giant_dist.ops.topk_torch import DeviceIndex
from giant_dist.pipeline.configure import build_config
from giant_dist.pipeline.sizing import Sizing
from giant_dist.pipeline.trial_run import (
    check_collectives,
    largest_difference,
    trial_run,
    write_trial_dataset,
)
from giant_dist.storage.location import Location
from giant_dist.training.loop import Trainer


def lightgcn_memory(splits: Splits) -> tuple[float, float]:
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    config = build_config(assignments=["model=lightgcn"])
    trainer = Trainer(lightgcn_task(splits, Graph(splits), config), splits.world)
    for step in range(3):
        trainer.step(step)
    counts = {
        "users": splits.users,
        "items": splits.items,
        "train": len(splits.train),
        "kept": len(splits.train),
    }
    return torch.cuda.max_memory_reserved() / GB, Sizing(counts, config, 1, on_gpu=True).peak().gpu / GB


def default_pipeline(device: torch.device, dataset: str) -> None:
    """Each stage's time, and its memory beside the estimate."""
    with tempfile.TemporaryDirectory() as folder:
        pipeline.measure(World(device), dataset, folder, [])


def _on_one_of_several(world: World, folder: str) -> tuple[float, Location]:
    return check_collectives(world), trial_run(Location.of(folder), world)


def several_workers(device: torch.device) -> None:
    workers = max(torch.cuda.device_count(), 2)
    with tempfile.TemporaryDirectory() as folder:
        write_trial_dataset(Location.of(folder))
        rate, together = on_workers(workers, 2, _on_one_of_several, folder, device=device.type)
        difference = largest_difference(together, trial_run(Location.of(folder), World(torch.device("cpu"))))
    show(f"collectives among {workers} workers", f"right, {rate / GB:.1f} GB/s")
    show("  a tiny model's largest difference from one CPU's", f"{difference:.1e}")


def compare_cvae(device: torch.device, items: int) -> None:
    ours, plain = (
        timer(cvae.large_task(items, "batch_size=100", world=World(device)))
        for timer in (cvae.our_seconds, cvae.plain_seconds)
    )
    cvae.compare(f"a step of 100 users on {items:,} items", ours, plain)


def compare_top_k(device: torch.device, items: int, users: int = 8192, k: int = 60) -> None:
    random = np.random.default_rng(0)
    vectors, requests = (random.standard_normal((count, 129), np.float32) / 11 for count in (items, users))
    index, table, on_device = (
        DeviceIndex(vectors, device),
        torch.tensor(vectors).to(device),
        torch.tensor(requests).to(device),
    )
    ours = seconds_per_step(lambda _: index.top_k(requests, k, no_rows(users)), 2, 1)
    plain = seconds_per_step(lambda _: [(part @ table.T).topk(k) for part in on_device.split(512)], 2, 1)
    found, exact = (
        index.top_k(requests[:64], k, no_rows(64))[0],
        top_k(requests[:64], vectors, k, no_rows(64))[0],
    )
    show(
        f"the top {k} of {items:,} items", f"{users / ours:,.0f} users/s, {plain / ours:.1f} times torch.topk"
    )
    show(
        "  of the CPU's exact lists",
        f"{np.mean([np.isin(*pair) for pair in zip(exact, found, strict=True)]):.2%}",
    )


def compare_lightgcn(device: torch.device, edges: int) -> None:
    splits = generated_splits(edges, World(device))
    if device.type == "cuda":
        show("a step's peak, and its estimate", "{:.1f} GB, {:.1f} GB".format(*lightgcn_memory(splits)))
    graph = lightgcn.compare_steps(splits)
    embeddings, matrix = torch.randn(len(graph.degrees), 64, device=device), csr_matrix(graph)
    layers = {"torch.sparse (cuSPARSE on a GPU)": lambda table, _: matrix @ (matrix @ (matrix @ table))}
    layers |= {"ours in float32": FusedLayers(graph.adjacency), "ours": FusedLayers(graph.adjacency, True)}
    for name, run in layers.items():
        seconds = seconds_per_step(lambda _, run=run: run(embeddings, 3), 1)
        show(f"three hops, {name}", f"{1000 * seconds:.1f} ms")


def main(part: str, work: Path, reviews: int = 1_000_000, edges: int = 50_000_000) -> None:
    device = choose_device("auto")
    # The plain GIANT's large batch takes tens of gigabytes.
    batches = (giant.PLAIN_BATCH, 4096) if device.type == "cuda" else (giant.PLAIN_BATCH,)
    parts = {
        "pipeline": lambda: default_pipeline(device, write_generated(work, reviews)),
        "nccl": lambda: several_workers(device),
        "history": lambda: history.compare_steps(write_generated(work, reviews), seconds=3),
        "cvae": lambda: compare_cvae(device, reviews // 2),
        "top-k": lambda: compare_top_k(device, 2 * reviews),
        "giant": lambda: giant.compare_steps(write_generated(work, reviews), batches),
        "lightgcn": lambda: compare_lightgcn(device, edges),
    }
    parts[part]()


if __name__ == "__main__":
    typer.run(main)
