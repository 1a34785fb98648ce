"""Time and memory of preprocessing, beside a pandas script and against the size of the input.

    python -m benchmarks.preprocess WORK_FOLDER [--small FILE] [--large 20000000] [--repeats 3]

Every figure is of a whole command in a new process, Spark's start included. The synthetic files stay in
the work folder for the next run.
"""

import json
import os
import re
import shutil
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import psutil
import typer

from benchmarks.processes import GB, giant_dist, python

ROOT = Path(__file__).parents[1]
AMAZON_2023_REVIEWS = 571_500_000


@dataclass(frozen=True)
class Run:
    seconds: float
    stages: dict[str, float]
    peak_memory_bytes: int
    peak_disk_bytes: int
    dataset_bytes: int
    counts: dict[str, int]


def folder_bytes(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += os.path.getsize(os.path.join(parent, name))
    return total


def measure(script: str, *arguments: object, out: Path) -> Run:
    shutil.rmtree(out, ignore_errors=True)
    os.sync()  # No run pays for the writes of the one before it.
    disk = [0]
    with tempfile.TemporaryDirectory(dir=out.parent) as shuffle:

        def watch() -> None:
            disk.append(folder_bytes(out) + folder_bytes(Path(shuffle)))

        took = python(ROOT / script, *arguments, out, watch=watch, SPARK_LOCAL_DIRS=shuffle)
    lines = re.findall(r"^([^:\n]+).* \(([\d.]+) s\)$", took.said, re.M)
    stages = {name: float(seconds) for name, seconds in lines}
    counts = json.loads((out / "manifest.json").read_text())["counts"]
    return Run(took.seconds, stages, took.peak_bytes, max(disk), folder_bytes(out), counts)


def preprocess(raw: Path, out: Path) -> Run:
    return measure("spark_jobs/preprocess.py", raw, "--memory", "6g", "--out", out=out)


def synthesize(work: Path, reviews: int) -> Path:
    raw = work / f"raw-{reviews}"
    giant_dist("synthesize", "--reviews", reviews, "--out", raw)
    return raw


def median(runs: list[Run]) -> Run:
    print(f"  runs: {', '.join(f'{run.seconds:.1f} s' for run in runs)}")
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


def show(name: str, run: Run, cores: int) -> None:
    print(f"{name}: {run.seconds:.1f} s, peak memory {run.peak_memory_bytes / GB:.1f} GB, ", end="")
    print(f"peak disk {run.peak_disk_bytes / GB:.2f} GB, data set {run.dataset_bytes / GB:.2f} GB, ", end="")
    print(f"{run.counts['kept']:,} kept")
    if run.stages:
        for stage, seconds in {
            **run.stages,
            "Start and stop": run.seconds - sum(run.stages.values()),
        }.items():
            rate = f"{run.counts['read'] / seconds / cores:12,.0f} reviews/s a core" if seconds else ""
            print(f"  {stage:36}{seconds:7.1f} s{rate}")


def main(
    work: Path,
    small: Annotated[Path | None, typer.Option(help="A real file to time as well.")] = None,
    reviews: int = 2_000_000,
    large: Annotated[int, typer.Option(help="0 leaves the large run out.")] = 20_000_000,
    repeats: int = 3,
) -> None:
    cores = len(psutil.Process().cpu_affinity()) if sys.platform == "linux" else psutil.cpu_count()
    work.mkdir(parents=True, exist_ok=True)
    preprocess(synthesize(work, 10_000), work / "warm-up")  # Numba compiles once after an install.
    if small:
        show(small.name, median([preprocess(small, work / "small") for _ in range(repeats)]), cores)

    raw = synthesize(work, reviews)
    turns = [
        (
            preprocess(raw, work / f"dataset-{reviews}"),
            measure("benchmarks/preprocess_pandas.py", raw, out=work / "pandas"),
        )
        for _ in range(repeats)
    ]
    ours = median([turn[0] for turn in turns])
    show(f"{reviews:,} reviews", ours, cores)
    peer = median([turn[1] for turn in turns])
    show("pandas", peer, cores)
    if any(ours.counts[key] != count for key, count in peer.counts.items()):
        sys.exit(f"the results differ: {ours.counts} and {peer.counts}")
    print(f"{peer.seconds / ours.seconds:.2f} times as fast as pandas, ", end="")
    print(f"in {ours.peak_memory_bytes / peer.peak_memory_bytes:.2f} of its memory")

    if large:
        run = preprocess(synthesize(work, large), work / f"dataset-{large}")
        show(f"{large:,} reviews", run, cores)
        print(f"{large / reviews:.0f} times the reviews take {run.seconds / ours.seconds:.1f} times as long")
        scale = AMAZON_2023_REVIEWS / large
        hours = run.seconds * cores * scale / 3600
        peak, kept = (size * scale / GB for size in (run.peak_disk_bytes, run.dataset_bytes))
        print(f"Projected to {AMAZON_2023_REVIEWS:,} reviews: {hours:.1f} core-hours, ", end="")
        print(f"peak disk {peak:.0f} GB, data set {kept:.0f} GB")


if __name__ == "__main__":
    typer.run(main)
