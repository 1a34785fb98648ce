"""Threads for kernels that release the GIL.

Serving does not use Numba's own pools: one aborts in forked children, the other under concurrent callers.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process, since a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix="giant-dist")


def run_parts(work: Callable[[int], object], parts: int, threads: int) -> None:
    """Call `work(part)` for every part in `range(parts)`, on up to `threads` threads."""
    remaining = iter(range(parts))

    def drain() -> None:
        for part in remaining:
            work(part)

    helpers = [_pool(threads, os.getpid()).submit(drain) for _ in range(min(threads, parts) - 1)]
    drain()
    for helper in helpers:
        helper.result()
