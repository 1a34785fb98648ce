"""The CPU kernels of `review_conv`."""

from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from torch import Tensor

from giant_dist.ops.threads import run_parts

_TOKENS_PER_PART = 50_000
_intrinsic: Any = intrinsic  # Callers pass no typing context, which Numba's type stubs do not know.


@_intrinsic
def _scan_windows(
    typing_context: Any, table: Any, first_tap: Any, tokens: Any, shape: Any, best: Any, winners: Any
) -> Any:
    """Write the largest sum of `table[tokens[t + j], first_tap + j]` over j, and its t, for every filter.

    `shape` is a tuple of tuples that only carries (width, filters) in its type. As constants they let all
    the filters be one LLVM vector that stays in registers; Numba's own loop is 15 times slower.
    """
    width, filters = len(shape), len(shape.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        rows, words, best_out, winners_out = (
            context.make_array(signature.args[at])(context, builder, values[at]) for at in (0, 2, 4, 5)
        )
        int32, int64 = ir.IntType(32), ir.IntType(64)
        sums = ir.VectorType(context.get_value_type(table.dtype), filters)
        positions = ir.VectorType(int32, filters)
        taps = builder.extract_value(rows.shape, 1)

        def window(start: Any) -> Any:
            total = None
            for tap in range(width):
                word = builder.load(builder.gep(words.data, [builder.add(start, int64(tap))]))
                row = builder.add(builder.mul(builder.zext(word, int64), taps), values[1])
                address = builder.gep(rows.data, [builder.mul(builder.add(row, int64(tap)), int64(filters))])
                term = builder.load(builder.bitcast(address, sums.as_pointer()), align=4, typ=sums)
                total = term if total is None else builder.fadd(total, term)
            return total

        top = cgutils.alloca_once_value(builder, window(int64(0)))
        winner = cgutils.alloca_once_value(builder, positions(None))
        windows = builder.sub(words.nitems, int64(width - 1))
        with cgutils.for_range(builder, windows, start=int64(1)) as loop:
            value = window(loop.index)
            here = builder.insert_element(positions(None), builder.trunc(loop.index, int32), int32(0))
            here = builder.shuffle_vector(here, here, positions(None))
            better = builder.fcmp_ordered(">", value, builder.load(top))
            builder.store(builder.select(better, value, builder.load(top)), top)
            builder.store(builder.select(better, here, builder.load(winner)), winner)
        builder.store(builder.load(top), builder.bitcast(best_out.data, sums.as_pointer()), align=4)
        builder.store(
            builder.load(winner), builder.bitcast(winners_out.data, positions.as_pointer()), align=4
        )

    return types.void(table, types.int64, tokens, shape, best, winners), generate


@numba.njit(cache=True, nogil=True)
def _forward(
    table: np.ndarray,
    tokens: np.ndarray,
    offsets: np.ndarray,
    shape: Any,
    slot: int,
    first_tap: int,
    best: np.ndarray,
    winners: np.ndarray,
) -> None:
    for review in range(len(best)):
        words = tokens[offsets[review] : offsets[review + 1]]
        if len(words) >= len(shape):
            _scan_windows(table, first_tap, words, shape, best[review, slot], winners[review, slot])
        else:
            best[review, slot] = 0
            winners[review, slot] = 0
            for tap in range(len(words)):
                for column in range(table.shape[2]):
                    best[review, slot, column] += table[words[tap], first_tap + tap, column]


@numba.njit(cache=True, nogil=True)
def _backward(
    grad: np.ndarray,
    tokens: np.ndarray,
    offsets: np.ndarray,
    widths: np.ndarray,
    winners: np.ndarray,
    first_column: int,
    last_column: int,
    grad_table: np.ndarray,
) -> None:
    for review in range(len(grad)):
        first_tap, end = 0, offsets[review + 1]
        for slot in range(len(widths)):
            for column in range(first_column, last_column):
                value = grad[review, slot, column]
                if value != 0:
                    start = offsets[review] + winners[review, slot, column]
                    for tap in range(min(widths[slot], end - start)):
                        grad_table[np.uint32(tokens[np.uint64(start + tap)]), first_tap + tap, column] += (
                            value
                        )
            first_tap += widths[slot]


def forward(
    table: Tensor, tokens: Tensor, offsets: Tensor, widths: tuple[int, ...], best: Tensor, winners: Tensor
) -> None:
    arrays, starts = (table.numpy(), tokens.numpy()), offsets.numpy()
    parts = len(tokens) // _TOKENS_PER_PART + 1
    cuts = np.searchsorted(starts, np.linspace(0, len(tokens), parts + 1))
    cuts[-1] = len(best)
    outputs = best.numpy(), winners.numpy()

    def encode(part: int) -> None:
        low, high = cuts[part], cuts[part + 1]
        for slot, width in enumerate(widths):
            shape = ((0,) * table.shape[2],) * width
            pieces = (output[low:high] for output in outputs)
            _forward(*arrays, starts[low : high + 1], shape, slot, sum(widths[:slot]), *pieces)

    run_parts(encode, parts, torch.get_num_threads())


def backward(
    grad: Tensor,
    tokens: Tensor,
    offsets: Tensor,
    widths: tuple[int, ...],
    winners: Tensor,
    grad_table: Tensor,
) -> None:
    # Threads own whole cache lines of filters, so there is no race and the sums' order is fixed.
    lines = -(-grad.shape[2] // 16)
    parts = min(lines, torch.get_num_threads())
    cuts = [min(16 * (lines * part // parts), grad.shape[2]) for part in range(parts + 1)]
    arrays = grad.numpy(), tokens.numpy(), offsets.numpy(), np.array(widths), winners.numpy()
    run_parts(lambda part: _backward(*arrays, cuts[part], cuts[part + 1], grad_table.numpy()), parts, parts)
