"""Every GPU test and comparison within ten minutes, the most valuable first. Ray and Spark are not needed.

    python -m benchmarks.gpu [PART...] [--results runs/gpu.txt] [--seconds 570]

Each part runs in a process of its own, for a limited time. Every line goes to the results file at once, so a
run that is cut off keeps what it has measured.
"""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, TextIO

import typer

ROOT = Path(__file__).parents[1]
TO_PREPROCESS, TO_TRAIN = ("icu4py", "isal"), ("icu4py", "isal", "lightgbm", "sklearn")
TESTS = (
    "tests/ops",
    "tests/models",
    "tests/training",
    "tests/distributed",
    "tests/pipeline/test_pipeline.py",
    "tests/pipeline/test_sizing.py",
)


@dataclass(frozen=True)
class Part:
    name: str
    most_seconds: float
    arguments: tuple[str, ...]
    """Python's arguments."""
    needs: tuple[str, ...] = ()
    """The packages that a bare GPU host may lack."""


def all_parts(work: str) -> list[Part]:
    def measuring(name: str, most_seconds: float, needs: tuple[str, ...] = TO_PREPROCESS) -> Part:
        return Part(name, most_seconds, ("-m", "benchmarks.gpu_parts", name, work), needs)

    return [
        measuring("pipeline", 210, TO_TRAIN),
        measuring("nccl", 90, TO_TRAIN),
        measuring("history", 45),
        measuring("cvae", 40),
        measuring("top-k", 40),
        Part("tests", 150, ("-m", "pytest", "-q", "--tb=short", "-m", "gpu", *TESTS), ("pytest", *TO_TRAIN)),
        measuring("giant", 120),
        measuring("lightgcn", 90),
    ]


def _report(line: str, results: TextIO) -> None:
    for stream in (sys.stdout, results):
        print(line.rstrip(), file=stream, flush=True)


def _run(part: Part, seconds: float, results: TextIO) -> str:
    """Return how the part has ended."""
    command = [sys.executable, "-u", *part.arguments]
    with subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True
    ) as process:

        def end() -> None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        timer = threading.Timer(seconds, end)
        timer.start()
        try:
            for line in process.stdout:
                _report(line, results)
            return {0: "passed", -signal.SIGKILL: "cut off"}.get(process.wait(), "failed")
        finally:
            timer.cancel()
            end()


def run_parts(parts: list[Part], file: Path, seconds: float) -> bool:
    """Add each part's output to the file, and return whether all those that ran have passed."""
    deadline, outcomes = time.monotonic() + seconds, []
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("a") as results:
        for part in parts:
            started = time.monotonic()
            if missing := [name for name in part.needs if not find_spec(name)]:
                _report(
                    f"== {part.name}: skipped without {', '.join(missing)}; see `make gpu-wheels`", results
                )
            elif started >= deadline:
                _report(f"== {part.name}: skipped, since the time is up; name it to run it alone", results)
            else:
                outcomes.append(_run(part, min(part.most_seconds, deadline - started), results))
                _report(f"== {part.name}: {outcomes[-1]} after {time.monotonic() - started:.0f} s\n", results)
    return all(outcome == "passed" for outcome in outcomes)


def main(
    names: Annotated[list[str] | None, typer.Argument(metavar="PART")] = None,
    results: Path = ROOT / "runs/gpu.txt",
    seconds: float = 570,
) -> None:
    device = "import torch; print(torch.cuda.get_device_name(), 'with torch', torch.__version__)"
    if not run_parts([Part("the GPU", 60, ("-c", device))], results, seconds):
        sys.exit("There is no GPU that torch can use.")
    with tempfile.TemporaryDirectory() as work:
        parts = [part for part in all_parts(work) if not names or part.name in names]
        sys.exit(not run_parts(parts, results, seconds))


if __name__ == "__main__":
    typer.run(main)
