"""Threads for kernels that release the GIL.

Serving does not use Numba's own pools: one aborts in forked children, the other under concurrent callers.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy  # noqa: F401 - It loads the BLAS that is looked for below.
from threadpoolctl import ThreadpoolController

Part = TypeVar("Part")
Result = TypeVar("Result")
_BLAS = ThreadpoolController().select(user_api="blas")


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process, since a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix="giant-dist")


def map_parts(work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """On as many threads as BLAS may use, while BLAS itself keeps to one in each."""
    if len(parts) == 1:
        return [work(parts[0])]
    threads = max((pool["num_threads"] for pool in _BLAS.info()), default=os.cpu_count() or 1)
    with _BLAS.limit(limits=1):
        return list(_pool(threads, os.getpid()).map(work, parts))
