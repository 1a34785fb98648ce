"""A set of item numbers for Numba kernels, whose size follows one request's items and not the catalogue's."""

import numba
import numpy as np

from giant_dist.data.hashing import GOLDEN

EMPTY = -1


@numba.njit(cache=True, nogil=True)
def new_table(most: int) -> np.ndarray:
    """Return an empty table with room for `most` items."""
    size = 4
    while size < 3 * most:
        size *= 2
    return np.full(size, EMPTY, np.int32)


@numba.njit(cache=True, nogil=True, inline="always")
def slot_of(table: np.ndarray, item: int) -> np.uint64:
    """Return the slot that holds the item, or else the empty one where it belongs."""
    mask = np.uint64(len(table) - 1)
    slot = (np.uint64(item) * np.uint64(GOLDEN)) >> np.uint64(32) & mask
    while table[slot] != EMPTY and table[slot] != item:
        slot = (slot + np.uint64(1)) & mask
    return slot
