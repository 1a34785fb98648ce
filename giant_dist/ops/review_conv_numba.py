"""The CPU kernels of `review_conv`."""

from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from torch import Tensor

from giant_dist.ops.numba_support import intrinsic, prefetch, torch_threads

_MOST_PARTS = 8
"""With more threads than this, adding up their sums would take longer than they save."""
_PREFETCH_TOKENS = 12


@intrinsic
def _scan_windows(
    typing_context: Any,
    table: Any,
    first_tap: Any,
    tokens: Any,
    length: Any,
    span: Any,
    lanes: Any,
    best: Any,
    winners: Any,
) -> Any:
    """Write the largest sum of `table[tokens[t + j], first_tap + j]` over j, and its t, for every filter.

    The width `span` and the number of filters `lanes` are compile-time constants, so all the filters are
    one LLVM vector that stays in registers. The loop that Numba makes by itself is eight times slower.
    """
    width, filters = span.literal_value, lanes.literal_value

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        rows, words, best_out, winners_out = (
            context.make_array(signature.args[i])(context, builder, values[i]) for i in (0, 2, 6, 7)
        )
        int32, int64 = ir.IntType(32), ir.IntType(64)
        sums = ir.VectorType(context.get_value_type(table.dtype), filters)
        positions = ir.VectorType(int32, filters)
        taps = builder.extract_value(rows.shape, 1)

        def taps_at(position: Any, tap: int) -> Any:
            word = builder.zext(builder.load(builder.gep(words.data, [position])), int64)
            row = builder.add(builder.add(builder.mul(word, taps), values[1]), int64(tap))
            return builder.gep(rows.data, [builder.mul(row, int64(filters))])

        def window(start: Any) -> Any:
            addresses = (taps_at(builder.add(start, int64(tap)), tap) for tap in range(width))
            terms = (builder.bitcast(address, sums.as_pointer()) for address in addresses)
            return reduce(builder.fadd, [builder.load(term, align=4, typ=sums) for term in terms])

        maximum = cgutils.alloca_once_value(builder, window(int64(0)))
        winner = cgutils.alloca_once_value(builder, positions(None))
        windows = builder.sub(values[3], int64(width - 1))
        with cgutils.for_range(builder, windows, start=int64(1)) as loop:
            later = builder.add(loop.index, int64(_PREFETCH_TOKENS))
            later = builder.select(builder.icmp_signed("<", later, words.nitems), later, loop.index)
            prefetch(builder, taps_at(later, 0), width * filters * table.dtype.bitwidth // 8)
            value = window(loop.index)
            position = builder.insert_element(positions(None), builder.trunc(loop.index, int32), int32(0))
            position = builder.shuffle_vector(position, position, positions(None))
            better = builder.fcmp_ordered(">", value, builder.load(maximum))
            builder.store(builder.select(better, value, builder.load(maximum)), maximum)
            builder.store(builder.select(better, position, builder.load(winner)), winner)
        builder.store(builder.load(maximum), builder.bitcast(best_out.data, sums.as_pointer()), align=4)
        builder.store(
            builder.load(winner), builder.bitcast(winners_out.data, positions.as_pointer()), align=4
        )

    return types.void(table, types.int64, tokens, types.int64, span, lanes, best, winners), generate


@cache
def _forward_kernel(width: int, filters: int) -> Callable[..., None]:
    """Return the kernel that is compiled for one filter width. `slot` is that width's index."""

    @numba.njit(cache=True, nogil=True, parallel=True)
    def kernel(
        table: np.ndarray,
        tokens: np.ndarray,
        offsets: np.ndarray,
        bounds: np.ndarray,
        slot: int,
        first_tap: int,
        best: np.ndarray,
        winners: np.ndarray,
    ) -> None:
        for part in numba.prange(len(bounds) - 1):
            for review in range(bounds[part], bounds[part + 1]):
                words, length = tokens[offsets[review] :], offsets[review + 1] - offsets[review]
                if length >= width:
                    found = best[review, slot], winners[review, slot]
                    _scan_windows(table, first_tap, words, length, width, filters, found[0], found[1])
                    continue
                for column in range(filters):
                    best[review, slot, column] = winners[review, slot, column] = 0
                    for tap in range(length):
                        best[review, slot, column] += table[words[tap], first_tap + tap, column]

    return kernel


@cache
def _backward_kernel(width: int, filters: int) -> Callable[..., None]:
    """Return the kernel for one filter width. Loops of constant length are unrolled, and far faster."""

    @numba.njit(cache=True, nogil=True, parallel=True)
    def kernel(
        grad: np.ndarray,
        tokens: np.ndarray,
        offsets: np.ndarray,
        slot: int,
        winners: np.ndarray,
        sums: np.ndarray,
    ) -> None:
        # Each range of reviews has sums of its own, [width, words, filters], so there is no race.
        for part in numba.prange(len(sums)):
            own, number = sums[part], np.int64(part)
            for review in range(len(grad) * number // len(sums), len(grad) * (number + 1) // len(sums)):
                words, length = tokens[offsets[review] :], offsets[review + 1] - offsets[review]
                winner, upstream = winners[review, slot], grad[review, slot]
                if length < width:
                    for tap in range(length):
                        for column in range(filters):
                            own[tap, words[tap], column] += upstream[column]
                    continue
                for lane in range(np.uint64(filters)):
                    start, value = np.uint32(winner[lane]), upstream[lane]
                    for step in range(np.uint64(width)):
                        own[step, np.uint32(words[start + step]), lane] += value

    return kernel


def forward(
    table: Tensor, tokens: Tensor, offsets: Tensor, widths: tuple[int, ...], best: Tensor, winners: Tensor
) -> None:
    table = table.to(best.dtype)  # Here bfloat16 only rounds, which shows what it would do on a GPU.
    inputs, outputs = (table.numpy(), tokens.numpy(), offsets.numpy()), (best.numpy(), winners.numpy())
    with torch_threads() as threads:
        # Each thread gets a range of reviews with about the same number of tokens.
        bounds = np.searchsorted(offsets.numpy(), np.linspace(0, len(tokens), threads + 1))
        bounds[-1] = len(best)
        for slot, width in enumerate(widths):
            _forward_kernel(width, table.shape[2])(*inputs, bounds, slot, sum(widths[:slot]), *outputs)


def backward(
    grad: Tensor,
    tokens: Tensor,
    offsets: Tensor,
    widths: tuple[int, ...],
    winners: Tensor,
    grad_table: Tensor,
) -> None:
    inputs = grad.numpy(), tokens.numpy(), offsets.numpy()
    with torch_threads() as threads:
        for slot, width in enumerate(widths):
            sums = grad.new_zeros(min(threads, _MOST_PARTS), width, len(grad_table), grad.shape[2])
            _backward_kernel(width, grad.shape[2])(*inputs, slot, winners.numpy(), sums.numpy())
            for part in sums:
                grad_table[:, sum(widths[:slot]) :][:, :width] += part.transpose(0, 1)
