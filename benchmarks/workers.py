"""Two one-core workers against one, and the bytes that they exchange in a step. It needs Linux.

python -m benchmarks.workers DATASET... [--steps 8]
"""

import tempfile
import time
from dataclasses import replace
from statistics import median

import psutil
import typer

from benchmarks.harness import giant_task, lightgcn_task, on_workers
from benchmarks.processes import show
from giant_dist.data.dataset import Dataset
from giant_dist.distributed.splits import read_splits
from giant_dist.distributed.world import World
from giant_dist.models.history.task import HistoryTask
from giant_dist.models.item_text import fit_item_text
from giant_dist.models.lightgcn.graph import Graph
from giant_dist.pipeline.configure import build_config
from giant_dist.pipeline.job import Job
from giant_dist.pipeline.resolve import resolve_config
from giant_dist.pipeline.stage_cache import StageCache
from giant_dist.storage.location import Location
from giant_dist.training.loop import Task, Trainer
from giant_dist.training.tracker import Tracker

# Neither speed depends on what the prior has learnt.
ANY_PRIOR = (
    "model=giant",
    "edges=all",
    "lightgcn.epochs=1",
    "lightgcn.negatives=1",
    "lightgcn.layers=0",
    "profile_biases=false",
)
WARM_UP = 2


def _time(task: Task, world: World, steps: int) -> tuple[float, float]:
    """A step's median seconds, and its bytes over the loopback interface in both directions."""
    trainer, marks = Trainer(task, world), []
    for step in range(WARM_UP + steps):
        trainer.step(step)
        world.gather(None)
        marks.append((time.perf_counter(), psutil.net_io_counters(pernic=True)["lo"].bytes_sent))
    changes = zip(marks[WARM_UP - 1 :], marks[WARM_UP:], strict=False)
    return tuple(map(median, zip(*((new[0] - old[0], new[1] - old[1]) for old, new in changes), strict=True)))


def measure(world: World, dataset: str, work: str, steps: int) -> dict[str, tuple[float, float]]:
    data = Dataset.open(dataset)
    config = resolve_config(build_config(assignments=ANY_PRIOR), data)
    context = StageCache(Job(data, config, Location.of(work)), world, Tracker())
    found = {"History model": _time(HistoryTask(context, fit_item_text(context)), world, 4 * steps)}
    found["GIANT"] = _time(giant_task(context), world, steps)
    cases = {"LightGCN": ("rows", world)}
    if world.size > 1:
        cases |= {
            "LightGCN, as on two nodes": ("rows", replace(world, node=world.rank)),
            "LightGCN, by columns": ("columns", world),
        }
    for name, (layout, placed) in cases.items():
        splits = read_splits(data, placed)
        found[name] = _time(
            lightgcn_task(splits, Graph(splits), replace(build_config(), layout=layout)), placed, steps
        )
    return found


def main(datasets: list[str], steps: int = 8) -> None:
    for dataset in datasets:
        print(dataset)
        with tempfile.TemporaryDirectory() as work:
            two, one = (on_workers(size, 1, measure, dataset, work, steps) for size in (2, 1))
        for name, (seconds, sent) in two.items():
            alone = one[name.partition(",")[0]][0]
            show(
                name,
                f"{alone:.3f} s, on two {seconds:.3f} s: {alone / seconds:.2f} times; {sent / 1e6:.0f} MB",
            )


if __name__ == "__main__":
    typer.run(main)
