"""Runs kernels that release the GIL on several threads.

Serving does not use Numba's own thread pools: one aborts in forked children, the other under concurrent
callers.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
from threadpoolctl import ThreadpoolController, threadpool_limits

_BLAS = ThreadpoolController().select(user_api="blas")
# BLAS's thread count belongs to the whole process, and threadpoolctl lets only the thread that lowered it
# raise it again. Calls therefore take turns, which costs little, since each one keeps all threads busy.
_LOCK = threading.RLock()


class _ThreadState(threading.local):
    in_pool = False


_THIS_THREAD = _ThreadState()


def _mark_as_pool_thread() -> None:
    _THIS_THREAD.in_pool = True


def _before_fork() -> None:
    """Wait for a running call, so that the child inherits neither the lock nor the limit on BLAS."""
    if not _THIS_THREAD.in_pool:
        _LOCK.acquire()


def _after_fork() -> None:
    if not _THIS_THREAD.in_pool:
        _LOCK.release()


# These hooks have no effect on a fork unless another thread is inside `map_parts`.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit every BLAS that is loaded by now to one thread, for the length of the block."""
    with _LOCK, threadpool_limits(1, "blas"):
        yield


def split_evenly(rows: np.ndarray, most: int) -> list[np.ndarray]:
    """Return at least one part, and parts of about equal lengths below `most`."""
    return [rows] if len(rows) < most else np.array_split(rows, len(rows) // most + 1)


def map_parts[Part, Result](work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """Return `work(part)` for each part, computed on as many threads as BLAS may use.

    BLAS is limited to one thread meanwhile. Neither that limit nor any thread outlives the call, even after
    an error. Any number of threads may call this at once. A single part, or a call from within a part, runs
    on the calling thread and waits for no other call.
    """
    if len(parts) <= 1 or _THIS_THREAD.in_pool:
        return [work(part) for part in parts]
    with _LOCK:
        threads = max((library["num_threads"] for library in _BLAS.info()), default=os.cpu_count() or 1)
        with _BLAS.limit(limits=1), ThreadPoolExecutor(threads, "giant-dist", _mark_as_pool_thread) as pool:
            return list(pool.map(work, parts))
