"""The GPU kernel of `propagation`."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from giant_dist.ops.ragged import spans

VALUES_PER_PROGRAM = 1024
EDGES_IN_FLIGHT = 4
WARPS = 4


@triton.jit
def layer_kernel(
    work: tl.tensor,
    count: tl.int64,
    neighbours: tl.tensor,
    source: tl.tensor,
    scale: tl.tensor,
    own: tl.tensor,
    out: tl.tensor,
    OWN_WEIGHT: tl.constexpr,
    FIRST: tl.constexpr,
    LAST: tl.constexpr,
    FROM_PIECES: tl.constexpr,
    TO_PIECES: tl.constexpr,
    DIM: tl.constexpr,
    LANES: tl.constexpr,
    ROWS: tl.constexpr,
    UNROLL: tl.constexpr,
) -> None:
    # `work` is [count, 3]: for each sum, the row to write, its first edge, and its number of edges.
    slot = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    live, columns = slot < count, tl.arange(0, LANES)[None, :]
    total, row = tl.zeros((ROWS, LANES), own.dtype.element_ty), slot
    if not FIRST:
        row = tl.load(work + 3 * slot, mask=live, other=0).to(tl.int64)
        edge = tl.load(work + 3 * slot + 1, mask=live, other=0)
        length = tl.load(work + 3 * slot + 2, mask=live, other=0).to(tl.int32)
        done, longest = 0, tl.max(length)
        while done < longest:  # Triton 3.6's interpreter cannot `range` over a loaded value.
            for ahead in tl.static_range(UNROLL):
                other, inside = edge + done + ahead, done + ahead < length
                if not FROM_PIECES:
                    other = tl.load(neighbours + other, mask=inside, other=0)
                address = source + other.to(tl.int64)[:, None] * DIM + columns
                total += tl.load(address, mask=inside[:, None] & (columns < DIM), other=0.0).to(total.dtype)
            done += UNROLL
    target, mask = row[:, None] * DIM + columns, live[:, None] & (columns < DIM)
    if not TO_PIECES:
        factor = tl.load(scale + row, mask=live, other=0.0).to(total.dtype)[:, None]
        own_weight = tl.full((), OWN_WEIGHT, total.dtype)
        total = factor * total + tl.load(own + target, mask=mask, other=0.0) * own_weight
        if not LAST:
            total *= factor
    tl.store(out + target, total.to(out.dtype.element_ty), mask=mask)


def constants(dim: int) -> dict[str, int]:
    """Return the compile-time arguments that depend only on the number of columns."""
    lanes = triton.next_power_of_2(dim)
    return {
        "DIM": dim,
        "LANES": lanes,
        "ROWS": max(VALUES_PER_PROGRAM // lanes, 1),
        "UNROLL": EDGES_IN_FLIGHT,
    }


class Layer:
    """One pass of `FusedLayers`. A program sums a few rows side by side, so rows are sorted by length.

    One very popular item would hold up the whole layer. Long rows are therefore cut into pieces, whose
    sums a further launch adds up. Nothing is atomic, so every run gives the same result.
    """

    def __init__(self, offsets: Tensor, neighbours: Tensor, scale: Tensor) -> None:
        self._neighbours, self._scale = neighbours, scale
        starts, lengths = offsets[:-1].long(), offsets.diff().long()
        piece_length = math.isqrt(int(lengths.max()) if len(lengths) else 0) + 1
        short, long = (lengths <= piece_length).nonzero()[:, 0], (lengths > piece_length).nonzero()[:, 0]
        counts = (lengths[long] + piece_length - 1) // piece_length
        piece_number, owner = spans(torch.zeros_like(counts), counts)

        def by_length(rows: Tensor, first: Tensor, sizes: Tensor) -> Tensor:
            order = sizes.argsort(descending=True, stable=True)
            return torch.stack([rows, first, sizes], 1)[order].to(
                torch.int32 if len(neighbours) < 2**31 else torch.int64
            )

        self._short = by_length(short, starts[short], lengths[short])
        self._long = by_length(long, counts.cumsum(0) - counts, counts)
        self._pieces = by_length(
            torch.arange(len(owner), device=owner.device),
            starts[long][owner] + piece_number * piece_length,
            (lengths[long][owner] - piece_number * piece_length).clamp(max=piece_length),
        )

    def __call__(
        self, source: Tensor, own: Tensor, own_weight: float, first: bool, last: bool, out: Tensor
    ) -> None:
        sizes = constants(own.shape[1])
        pieces = own.new_empty(0 if first else len(self._pieces), own.shape[1])

        def launch(work: Tensor, count: int, reads: Tensor, writes: Tensor) -> None:
            layer_kernel[(triton.cdiv(count, sizes["ROWS"]),)](
                work,
                count,
                self._neighbours,
                reads,
                self._scale,
                own,
                writes,
                OWN_WEIGHT=own_weight,
                FIRST=first,
                LAST=last,
                FROM_PIECES=reads is pieces,
                TO_PIECES=writes is pieces,
                **sizes,
                num_warps=WARPS,
            )

        launch(self._short, len(own if first else self._short), source, out)
        if len(pieces):
            launch(self._pieces, len(pieces), source, pieces)
            launch(self._long, len(self._long), pieces, out)
