"""The CPU kernel of `propagation`."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils, types
from torch import Tensor

from giant_dist.ops.numba_support import intrinsic, prefetch, torch_threads

_PREFETCH_EDGES = 24
_ROW_COST_IN_EDGES = 6
"""The cost of reading and writing a row itself, in edges. It balances the threads' work."""


@intrinsic
def _combine(
    typing_context: Any,
    lanes: Any,
    source: Any,
    neighbours: Any,
    span: Any,
    factors: Any,
    own: Any,
    out: Any,
    row: Any,
) -> Any:
    """Write out[row] = factors[0] * (the sum of source[neighbours[span]]) + factors[1] * own[row].

    The `lanes` columns are one LLVM vector. An int16 array holds bfloat16, which Numba has no type for.
    """
    dim = lanes.literal_value
    paired = source.dtype == types.int16 and dim % 2 == 0

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        table, edges, base, target = (
            context.make_array(signature.args[i])(context, builder, values[i]) for i in (1, 2, 5, 6)
        )
        int32, int64 = ir.IntType(32), ir.IntType(64)
        sums, bits = ir.VectorType(context.get_value_type(own.dtype), dim), ir.VectorType(int32, dim)

        def address(array: Any, number: Any) -> Any:
            first = builder.gep(array.data, [builder.mul(number, int64(dim))])
            return builder.bitcast(first, ir.VectorType(first.type.pointee, dim).as_pointer())

        def neighbour(edge: Any) -> Any:
            return address(table, builder.sext(builder.load(builder.gep(edges.data, [edge])), int64))

        def scaled(vector: Any, which: int) -> Any:
            factor = context.cast(builder, builder.extract_value(values[4], which), factors.dtype, own.dtype)
            spread = builder.insert_element(sums(None), factor, int32(0))
            return builder.fmul(vector, builder.shuffle_vector(spread, spread, bits(None)))

        total = cgutils.alloca_once_value(builder, sums(None))
        builder.store(sums(None), total)
        start, stop = cgutils.unpack_tuple(builder, values[3])
        with cgutils.for_range(builder, stop, start=start) as loop:
            later = builder.add(loop.index, int64(_PREFETCH_EDGES))
            later = builder.select(builder.icmp_signed("<", later, edges.nitems), later, loop.index)
            prefetch(builder, neighbour(later), dim * source.dtype.bitwidth // 8)
            term = builder.load(neighbour(loop.index), align=2)
            if paired:
                # Two columns share 32 bits. The sum keeps the even columns first, and is reordered later.
                pairs = ir.VectorType(int32, dim // 2)
                both = builder.bitcast(term, pairs)
                halves = (
                    builder.shl(both, pairs([16] * pairs.count)),
                    builder.and_(both, pairs([-1 << 16] * pairs.count)),
                )
                term = builder.bitcast(builder.shuffle_vector(*halves, bits(list(range(dim)))), sums)
            elif source.dtype == types.int16:
                term = builder.bitcast(builder.shl(builder.zext(term, bits), bits([16] * dim)), sums)
            builder.store(builder.fadd(builder.load(total), term), total)
        summed = builder.load(total)
        if paired:
            summed = builder.shuffle_vector(
                summed, summed, bits([i // 2 + i % 2 * (dim // 2) for i in range(dim)])
            )
        result = builder.fadd(scaled(summed, 0), scaled(builder.load(address(base, values[7]), align=4), 1))
        if out.dtype == types.int16:
            rounded = builder.add(builder.bitcast(result, bits), bits([0x8000] * dim))
            result = builder.trunc(
                builder.lshr(rounded, bits([16] * dim)), ir.VectorType(ir.IntType(16), dim)
            )
        builder.store(result, address(target, values[7]), align=2)

    return types.void(lanes, source, neighbours, span, factors, own, out, types.int64), generate


@cache
def _layer_kernel(dim: int) -> Callable[..., None]:
    @numba.njit(cache=True, nogil=True, parallel=True)
    def kernel(
        offsets: np.ndarray,
        neighbours: np.ndarray,
        scale: np.ndarray,
        bounds: np.ndarray,
        source: np.ndarray,
        own: np.ndarray,
        own_weight: float,
        is_first: bool,
        is_last: bool,
        out: np.ndarray,
    ) -> None:
        for part in numba.prange(len(bounds) - 1):
            for row in range(bounds[part], bounds[part + 1]):
                span = np.int64(offsets[row]), np.int64(offsets[row if is_first else row + 1])
                outgoing = 1.0 if is_last else scale[row]
                factors = outgoing * scale[row], outgoing * own_weight
                _combine(dim, source, neighbours, span, factors, own, out, row)

    return kernel


class Layer:
    """One pass of `FusedLayers`. Each thread gets a range of rows with about the same amount of work."""

    def __init__(self, offsets: Tensor, neighbours: Tensor, scale: Tensor) -> None:
        work = offsets.numpy() + _ROW_COST_IN_EDGES * np.arange(len(offsets))
        # Integer targets spare `searchsorted` a copy of `work` as floats.
        targets = np.linspace(work[0], work[-1], torch.get_num_threads() + 1, dtype=np.int64)
        self._graph = offsets.numpy(), neighbours.numpy(), scale.numpy(), np.searchsorted(work, targets)

    def __call__(
        self, source: Tensor, own: Tensor, own_weight: float, first: bool, last: bool, out: Tensor
    ) -> None:
        reads, writes = (
            (table.view(torch.int16) if table.dtype == torch.bfloat16 else table).numpy()
            for table in (source, out)
        )
        with torch_threads():
            _layer_kernel(own.shape[1])(*self._graph, reads, own.numpy(), own_weight, first, last, writes)
