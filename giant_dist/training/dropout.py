"""Dropout whose masks depend on the seed and the step, and not on what was drawn before.

Use `KeyedDropout` in a model of this package: it trains the same model on any number of workers, on the CPU
and on any GPU. A run with torch's own dropout, such as that inside `nn.MultiheadAttention`, is repeatable and
resumes exactly, but only with the same number of workers and the same kind of device.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from giant_dist.data.hashing import GOLDEN
from giant_dist.distributed.world import World
from giant_dist.ops.random_masks import as_int64, dropout_mask

# These end a key, to keep its numbers apart from the batches' and the initial weights'.
_GLOBAL_STREAM, _KEYED_STREAM = 2, 3


def _seed_of(*key: int) -> int:
    return int(np.random.SeedSequence(key).generate_state(1, np.uint64)[0])


@contextmanager
def seeded_global_generators(seed: int, step: int, world: World) -> Iterator[None]:
    """Seed the generators that `nn.Dropout` and `torch.rand` draw from, and restore them on leaving.

    Each worker gets its own numbers. Nothing here waits for a GPU.
    """
    generators = [torch.default_generator]
    if world.device.type == "cuda":
        index = torch.cuda.current_device() if world.device.index is None else world.device.index
        generators.append(torch.cuda.default_generators[index])
    states = [generator.get_state() for generator in generators]
    try:
        for generator in generators:
            generator.manual_seed(_seed_of(seed, step, world.rank, _GLOBAL_STREAM))
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)


class KeyedDropout(nn.Module):
    """Dropout that gives a row the same mask on whichever worker and device it is.

    The mask is a hash of the seed, the step, the layer, the row's position in the global batch, and the
    value's indices in its row. Padding the end of any axis leaves the rest of the mask as it is, so each
    worker may pad sequences to its own longest one.

    A layer that is called several times in a step draws a new mask each time, so every worker must call it
    equally often, even with no rows.
    """

    def __init__(self, p: float) -> None:
        super().__init__()
        if not 0 <= p < 1:
            raise ValueError(f"the dropout probability must be at least 0 and below 1, and is {p}")
        self.p = p
        self.start_step(seed=0, step=0, layer=0)

    def start_step(self, seed: int, step: int, layer: int) -> None:
        """Choose the masks of the next calls. The training loop does this before every step."""
        self._key = seed, step, layer
        self._calls = 0

    def forward(self, values: Tensor, positions: Tensor) -> Tensor:
        """Zero each value with probability `p` and scale up the others. In eval mode, return `values`.

        values:    [rows, ...]
        positions: [rows] each row's position in the global batch, on the device of `values`
        """
        if not self.training or self.p == 0:
            return values
        return values * self.mask(positions, values.shape[1:], values.dtype)

    def mask(self, positions: Tensor, row_shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        """Return the factors [rows, *row_shape] by which a call in training mode multiplies its values."""
        seed = _seed_of(*self._key, self._calls, _KEYED_STREAM)
        self._calls += 1
        # Each axis has its own increment, a power of SplitMix64's. Integers are exact on every device.
        row_keys, column_keys = (
            positions.long() * as_int64(GOLDEN) + as_int64(seed),
            positions.new_zeros(()).long(),
        )
        for power, size in enumerate(row_shape, start=2):
            column_keys = column_keys[..., None] + torch.arange(size, device=positions.device) * as_int64(
                GOLDEN**power
            )
        return dropout_mask(row_keys, column_keys.flatten(), self.p, dtype).view(len(positions), *row_shape)

    def extra_repr(self) -> str:
        return f"p={self.p}"
