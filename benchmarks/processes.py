"""Whole commands in new processes, and the lines that report on them. Free of torch."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

GB = 1e9
_SAMPLE_SECONDS = 0.25


@dataclass(frozen=True)
class Took:
    seconds: float
    peak_bytes: int
    """The resident sets of all its processes, added up: what they share counts more than once."""
    said: str


def show(label: str, value: str) -> None:
    print(f"{label:<58}{value}", flush=True)


def python(*arguments: object, watch: Callable[[], object] = int, **variables: str) -> Took:
    """Run Python, and call `watch` now and then. A failure ends the benchmark."""
    import psutil  # The GPU benchmark runs without it.

    peak, started = 0, time.perf_counter()
    with tempfile.TemporaryFile("a+") as log:
        command = [sys.executable, *map(str, arguments)]
        process = psutil.Popen(command, stdout=log, stderr=log, env=os.environ | variables)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(True)]))
            watch()
            with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                process.wait(_SAMPLE_SECONDS)
        seconds = time.perf_counter() - started
        log.seek(0)
        said = log.read()
    if process.returncode:
        sys.exit(said)
    return Took(seconds, peak, said)


def giant_dist(*arguments: object) -> Took:
    return python("-m", "giant_dist.cli", *arguments)
