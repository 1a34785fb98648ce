"""How much each stage slows down when other programs keep every core busy.

python -m benchmarks.busy DATASET [--programs-per-core 1]

A stage that merely shares the cores with one program each takes twice as long. One whose threads spin while
they wait for each other can take ten times as long.
"""

import os
import re
import subprocess
import sys
import tempfile

import typer

from benchmarks.processes import python, show

IN_PYTHON = "import sys, giant_dist; giant_dist.fit(sys.argv[1], out=sys.argv[2], refit=False)"


def stage_seconds(dataset: str, in_python: bool) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        command = ("-m", "giant_dist.cli", "train", dataset, "--no-refit", "--out")
        said = python(*(("-c", IN_PYTHON, dataset) if in_python else command), f"{folder}/model").said
    return {name: float(seconds) for name, seconds in re.findall(r"^([^:\n]+).* \(([\d.]+) s\)$", said, re.M)}


def main(dataset: str, programs_per_core: int = 1, in_python: bool = False) -> None:
    quiet = stage_seconds(dataset, in_python)
    count = programs_per_core * os.process_cpu_count()
    programs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        busy = stage_seconds(dataset, in_python)
    finally:
        for program in programs:
            program.kill()
    for name in (name for name, seconds in quiet.items() if seconds >= 0.3):
        show(name, f"{quiet[name]:.1f} s, busy {busy[name]:.1f} s: {busy[name] / quiet[name]:.1f} times")


if __name__ == "__main__":
    typer.run(main)
