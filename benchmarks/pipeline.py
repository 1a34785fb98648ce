"""Each stage's time and peak memory, beside what `--dry-run` estimates. It needs Linux.

python -m benchmarks.pipeline DATASET [--workers N] [--set max_steps=24]

The peak is of the first worker's own memory, without the files that it maps.
"""

import tempfile
import threading
import time
from pathlib import Path
from typing import Annotated

import torch
import typer

from benchmarks.harness import on_workers
from benchmarks.processes import show
from giant_dist.data.dataset import Dataset
from giant_dist.distributed.world import World
from giant_dist.models.memory import GB
from giant_dist.pipeline.configure import build_config
from giant_dist.pipeline.job import Job
from giant_dist.pipeline.resolve import resolve_config
from giant_dist.pipeline.resources import fit_to_workers
from giant_dist.pipeline.sizing import Sizing
from giant_dist.pipeline.stages import train_model
from giant_dist.storage.location import Location
from giant_dist.training.tracker import Tracker


def _status_gb(name: str) -> float:
    return int(Path("/proc/self/status").read_text().partition(f"{name}:")[2].split()[0]) * 1024 / GB


class Meter(Tracker):
    def __init__(self, sizing: Sizing) -> None:
        self._needs, self._peak, self.highest = sizing.stages(), 0.0, 0.0
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        while not time.sleep(0.02):
            self._peak = max(self._peak, _status_gb("RssAnon"))

    def begin(self, title: str) -> None:
        self._title, self._started, self._peak = title, time.perf_counter(), 0.0
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()

    def end(self, note: str) -> None:
        self.highest, need = max(self.highest, self._peak), self._needs.get(self._title)
        estimate = f", estimated {need.host / GB:.2f}" if need else ""
        if torch.cuda.is_initialized():
            estimate += f"; GPU {torch.cuda.max_memory_reserved() / GB:.2f} GB"
            estimate += f", estimated {need.gpu / GB:.2f}" if need else ""
        show(
            self._title, f"{time.perf_counter() - self._started:.0f} s, {self._peak:.2f} GB{estimate}  {note}"
        )

    def say(self, line: str) -> None:
        print(line)


def measure(world: World, dataset: str, folder: str, settings: list[str]) -> None:
    data, started = Dataset.open(dataset), time.perf_counter()
    config = fit_to_workers(
        data.manifest["counts"], resolve_config(build_config(assignments=settings), data), world
    )
    sizing, out = (
        Sizing(data.manifest["counts"], config, world.size, on_gpu=world.device.type == "cuda"),
        Location.of(folder),
    )
    tracker = Meter(sizing) if world.is_main else Tracker()
    train_model(out / "model", Job(data, config, out / "work"), world, tracker)
    if isinstance(tracker, Meter):
        seconds, estimate = time.perf_counter() - started, sizing.peak().host / GB
        show("All", f"{seconds:.0f} s, {tracker.highest:.2f} GB, estimated {estimate:.2f}")
        show("  with mapped files", f"{_status_gb('VmHWM'):.2f} GB")
        size = sum(file.stat().st_size for file in Path(folder, "model").rglob("*"))
        show("The model on disk", f"{size / GB:.2f} GB, estimated {sizing.model_bytes() / GB:.2f}")


def main(
    dataset: str, workers: int = 1, settings: Annotated[list[str] | None, typer.Option("--set")] = None
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        on_workers(workers, 0, measure, dataset, folder, settings or [])


if __name__ == "__main__":
    typer.run(main)
