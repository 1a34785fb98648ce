"""What the CPU's training kernels share.

They run on Numba's threads. On Linux those are torch's OpenMP threads, which would otherwise spin on the
cores after each of torch's operators while a kernel runs.
"""

from typing import Any

import numba
import numba.extending
import torch
from llvmlite import ir
from numba.core import cgutils

intrinsic: Any = numba.extending.intrinsic(prefer_literal=True)
"""Marks a function that writes LLVM code. Constant arguments reach it as literals."""


def prefetch(builder: Any, address: Any, size_bytes: int) -> None:
    """Writes LLVM code that starts to bring memory into the cache."""
    int32, start = ir.IntType(32), builder.bitcast(address, cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for offset in range(0, size_bytes, 64):
        builder.call(function, [builder.gep(start, [int32(offset)]), int32(0), int32(3), int32(1)])


def use_torchs_threads() -> int:
    """Give this thread's kernels as many threads as torch has, and return that number."""
    wanted = torch.get_num_threads()
    numba.set_num_threads(min(wanted, vars(numba.config)["NUMBA_NUM_THREADS"]))
    if torch.get_num_threads() != wanted:  # Numba's first start sets OpenMP's count to all the cores.
        torch.set_num_threads(wanted)
    return int(numba.get_num_threads())
