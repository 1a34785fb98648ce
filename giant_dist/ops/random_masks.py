"""Dropout masks that are a hash of each value's row and column, and so the same on every device."""

import numba
import numpy as np
import torch
from torch import Tensor

from giant_dist.ops.numba_support import torch_threads

_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
"""SplitMix64's shifts and multipliers. Its last shift is left out, since it changes only the low bits."""
_SHIFTS, _MULTIPLIERS = np.array(_ROUNDS, np.uint64).T.copy()


def as_int64(value: int) -> int:
    """Return the signed number with the same low 64 bits, since torch has no arithmetic on uint64."""
    return (value + 2**63) % 2**64 - 2**63


def dropout_mask(row_keys: Tensor, column_keys: Tensor, p: float, dtype: torch.dtype) -> Tensor:
    """Return [rows, columns] values that are 0 with probability `p`, and otherwise 1 / (1 - p)."""
    threshold, kept = int(p * 2**64) - 2**63, 1 / (1 - p)
    if not row_keys.is_cpu:
        return (hashes(row_keys, column_keys) >= threshold).to(dtype).mul_(kept)
    mask = torch.empty(len(row_keys), len(column_keys), dtype=dtype)
    with torch_threads():
        _fill(mask.numpy(), row_keys.numpy(), column_keys.numpy(), threshold, mask.numpy().dtype.type(kept))
    return mask


def hashes(row_keys: Tensor, column_keys: Tensor) -> Tensor:
    """Return a uniform int64 for each pair of keys, using only torch's operators."""
    bits = row_keys[:, None] + column_keys
    for shift, multiplier in _ROUNDS:
        # The mask clears the copies of the sign bit that torch's shift brings in.
        bits ^= (bits >> shift).bitwise_and_((1 << (64 - shift)) - 1)
        bits *= as_int64(multiplier)
    return bits


@numba.njit(cache=True, nogil=True, parallel=True)
def _fill(
    mask: np.ndarray, row_keys: np.ndarray, column_keys: np.ndarray, threshold: int, kept: np.floating
) -> None:
    for row in numba.prange(len(mask)):
        for column in range(mask.shape[1]):
            bits = np.uint64(row_keys[row] + column_keys[column])
            bits = (bits ^ (bits >> _SHIFTS[0])) * _MULTIPLIERS[0]
            bits = (bits ^ (bits >> _SHIFTS[1])) * _MULTIPLIERS[1]
            mask[row, column] = kept if np.int64(bits) >= threshold else 0
