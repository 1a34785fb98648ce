"""A layer of `propagation` on a GPU."""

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
    SHARE: tl.constexpr,
    FIRST: tl.constexpr,
    LAST: tl.constexpr,
    FROM_PIECES: tl.constexpr,
    TO_PIECES: tl.constexpr,
    DIM: tl.constexpr,
    LANES: tl.constexpr,
    ROWS: tl.constexpr,
    UNROLL: tl.constexpr,
) -> None:
    at = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    live, columns = at < count, tl.arange(0, LANES)[None, :]
    total, row = tl.zeros((ROWS, LANES), own.dtype.element_ty), at
    if not FIRST:
        row = tl.load(work + 3 * at, mask=live, other=0).to(tl.int64)
        edge = tl.load(work + 3 * at + 1, mask=live, other=0)
        length = tl.load(work + 3 * at + 2, mask=live, other=0).to(tl.int32)
        done, longest = 0, tl.max(length)
        while done < longest:  # Triton 3.6's interpreter cannot `range` over a loaded value.
            for ahead in tl.static_range(UNROLL):
                other, inside = edge + done + ahead, done + ahead < length
                if not FROM_PIECES:
                    other = tl.load(neighbours + other, mask=inside, other=0)
                address = source + other.to(tl.int64)[:, None] * DIM + columns
                total += tl.load(address, mask=inside[:, None] & (columns < DIM), other=0.0).to(total.dtype)
            done += UNROLL
    place, real = row[:, None] * DIM + columns, live[:, None] & (columns < DIM)
    if not TO_PIECES:
        factor = tl.load(scale + row, mask=live, other=0.0).to(total.dtype)[:, None]
        total = factor * total + tl.load(own + place, mask=real, other=0.0) * tl.full((), SHARE, total.dtype)
        if not LAST:
            total *= factor
    tl.store(out + place, total.to(out.dtype.element_ty), mask=real)


def constants(dim: int) -> dict[str, int]:
    lanes = triton.next_power_of_2(dim)
    return {
        "DIM": dim,
        "LANES": lanes,
        "ROWS": max(VALUES_PER_PROGRAM // lanes, 1),
        "UNROLL": EDGES_IN_FLIGHT,
    }


class Layer:
    """A program walks a few rows side by side, so rows are taken in order of length.

    One very popular item would hold up the whole layer. Long rows are therefore cut into pieces, whose
    sums a further launch adds up. Nothing is atomic, so every run gives the same result.
    """

    def __init__(self, offsets: Tensor, neighbours: Tensor, scale: Tensor) -> None:
        self._neighbours, self._scale = neighbours, scale
        starts, lengths = offsets[:-1].long(), offsets.diff().long()
        piece = math.isqrt(int(lengths.max())) + 1
        short, long = (lengths <= piece).nonzero()[:, 0], (lengths > piece).nonzero()[:, 0]
        counts = (lengths[long] + piece - 1) // piece
        turn, owner = spans(torch.zeros_like(counts), counts)

        def by_length(rows: Tensor, first: Tensor, sizes: Tensor) -> Tensor:
            order = sizes.argsort(descending=True, stable=True)
            return torch.stack([rows, first, sizes], 1)[order].to(
                torch.int32 if len(neighbours) < 2**31 else torch.int64
            )

        self._short = by_length(short, starts[short], lengths[short])
        self._long = by_length(long, counts.cumsum(0) - counts, counts)
        self._pieces = by_length(
            torch.arange(len(owner), device=owner.device),
            starts[long][owner] + turn * piece,
            (lengths[long][owner] - turn * piece).clamp(max=piece),
        )

    def __call__(
        self, source: Tensor, own: Tensor, share: float, first: bool, last: bool, out: Tensor
    ) -> None:
        fixed = constants(own.shape[1])
        pieces = own.new_empty(0 if first else len(self._pieces), own.shape[1])

        def launch(work: Tensor, count: int, reads: Tensor, writes: Tensor) -> None:
            layer_kernel[(triton.cdiv(count, fixed["ROWS"]),)](
                work,
                count,
                self._neighbours,
                reads,
                self._scale,
                own,
                writes,
                SHARE=share,
                FIRST=first,
                LAST=last,
                FROM_PIECES=reads is pieces,
                TO_PIECES=writes is pieces,
                **fixed,
                num_warps=WARPS,
            )

        launch(self._short, len(own if first else self._short), source, out)
        if len(pieces):
            launch(self._pieces, len(pieces), source, pieces)
            launch(self._long, len(self._long), pieces, out)
