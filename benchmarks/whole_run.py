"""The defaults from synthetic files to a model, through `spark-submit` and `ray job submit`. It needs Linux.

python -m benchmarks.whole_run WORK_FOLDER [--reviews 20000000] [--workers 1]

Both run on this machine, on loopback. Memory is that of all processes together, Spark's and Ray's own
included, and without the files that they map. What an earlier run has left in the work folder is reused.
"""

import os
import re
import secrets
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import typer

from benchmarks import planted
from benchmarks.processes import GB, giant_dist, show
from giant_dist.preprocess.synthetic import METADATA_FOLDER
from ray_jobs.cluster import PRIVATE

ROOT = Path(__file__).parents[1]
_REPORTED = re.compile(r"\([\d.]+ s\)$|^(Ratings|Lists|error):| kept | users, ")


class PeakMemory:
    def __init__(self) -> None:
        self._peak = 0
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        while not time.sleep(1):
            self._sample()

    def _sample(self) -> None:
        with suppress(psutil.NoSuchProcess):
            sizes = [each.memory_info() for each in psutil.Process().children(recursive=True)]
            self._peak = max(self._peak, sum(size.rss - size.shared for size in sizes))

    def take(self) -> float:
        """Return the peak since the last call, in GB."""
        self._sample()
        peak, self._peak = self._peak, 0
        return peak / GB


def timed(label: str, command: list[object], environment: dict[str, str], memory: PeakMemory) -> float:
    """Run a command, and show each stage that it reports with the memory that the stage took."""
    started, peaks = time.perf_counter(), []
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment
    ) as process:
        lines = []
        for line in process.stdout:
            lines.append(line)
            if _REPORTED.search(line):
                peaks.append(memory.take())
                print(f"  {peaks[-1]:4.1f} GB  {line.rstrip()}", flush=True)
    if process.returncode:
        sys.exit("".join(lines[-40:]))
    seconds = time.perf_counter() - started
    show(label, f"{seconds:.0f} s, {max(*peaks, memory.take()):.1f} GB")
    return seconds


@contextmanager
def ray_head(environment: dict[str, str]) -> Iterator[dict[str, str]]:
    """Run a head as the manual's local cluster does, and yield the environment that reaches it."""
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        environment = (
            environment | PRIVATE | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        )
        command = ["ray", "start", "--head", "--block"]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=environment | {"HOME": home}
        ) as head:
            try:
                next(line for line in head.stdout if "Ray runtime started" in line)
                yield environment
            finally:
                head.terminate()


def main(work: Path, reviews: int = 20_000_000, workers: int = 1, train: bool = True) -> None:
    raw, dataset, model = (work.resolve() / name for name in ("raw", "dataset", "model"))
    giant_dist("synthesize", "--reviews", reviews, "--out", raw)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONUNBUFFERED": "1",
        "SPARK_LOCAL_IP": "127.0.0.1",
    }
    memory = PeakMemory()
    submit = ["spark-submit", "--master", "local[*]", ROOT / "spark_jobs/preprocess.py"]
    seconds = timed(
        "preprocess", [*submit, raw, "--meta", raw / METADATA_FOLDER, "--out", dataset], environment, memory
    )
    if train:
        with ray_head(environment) as environment:
            job = ["python", "-m", "ray_jobs.train", dataset, "--out", model, "--workers", workers]
            seconds += timed(
                "train",
                ["ray", "job", "submit", "--address", "http://127.0.0.1:8265", "--", *job],
                environment,
                memory,
            )
        show("both", f"{seconds / 60:.1f} minutes")
        planted.main(str(model))


if __name__ == "__main__":
    typer.run(main)
