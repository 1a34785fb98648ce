"""What the CPU's training kernels share.

They run on Numba's threads. On Linux those are torch's OpenMP threads, which would otherwise spin on the
cores after each of torch's operators while a kernel runs.
"""

from typing import Any

import numba
import numba.extending
import torch

intrinsic: Any = numba.extending.intrinsic(prefer_literal=True)
"""Marks a function that writes LLVM code. Constant arguments reach it as literals."""


def use_torchs_threads() -> int:
    """Give this thread's kernels as many threads as torch has, and return that number."""
    wanted = torch.get_num_threads()
    numba.set_num_threads(min(wanted, vars(numba.config)["NUMBA_NUM_THREADS"]))
    if torch.get_num_threads() != wanted:  # Numba's first start sets OpenMP's count to all the cores.
        torch.set_num_threads(wanted)
    return int(numba.get_num_threads())
