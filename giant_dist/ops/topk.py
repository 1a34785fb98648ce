"""Exact top-k by inner product, tile by tile, so that memory does not grow with users x items."""

from collections.abc import Callable

import numba
import numpy as np

from giant_dist.data.ragged import Ragged
from giant_dist.ops.threads import map_parts

USERS_PER_TILE = 256
SCORES_PER_TILE = 1 << 18
_STRIDE = 64

Adjust = Callable[[np.ndarray, slice, int], None]
"""Changes a tile of scores in place, given its rows of the users and its first item."""


def top_k(
    users: np.ndarray,
    items: np.ndarray,
    k: int,
    excluded: Ragged,
    demoted: Ragged | None = None,
    *,
    adjust: Adjust | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each user's best items and their scores, both [users, k], padded with item -1.

    users [users, dim], items [items, dim]

    `excluded` and `demoted` hold sorted item numbers for each row of `users`. A tie goes to the lower
    item number, except that a demoted item loses it.
    """
    best, scores = unfilled_lists(len(users), k, users.dtype)
    demoted = demoted or no_rows(len(users), excluded)
    filters = excluded.values, excluded.offsets, demoted.values, demoted.offsets

    def rank(low: int) -> None:
        high = min(low + USERS_PER_TILE, len(users))
        width = min(SCORES_PER_TILE // (high - low), max(len(items), 1))
        buffer = np.empty((high - low) * width, users.dtype)
        rows = np.arange(low, high)
        for first in range(0, len(items), width):
            columns = items[first : first + width]
            tile = buffer[: (high - low) * len(columns)].reshape(high - low, -1)
            np.matmul(users[low:high], columns.T, out=tile)
            if adjust:
                adjust(tile, slice(low, high), first)
            merge_tile(tile, rows, np.arange(first, first + len(columns)), *filters, best, scores)

    map_parts(rank, range(0, len(users), USERS_PER_TILE))
    return best, scores


def unfilled_lists(users: int, k: int, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    return np.full((users, k), -1, np.int64), np.full((users, k), -np.inf, dtype)


def no_rows(count: int, like: Ragged | None = None) -> Ragged:
    """Return empty rows. With the type of other rows, Numba need not compile its kernel again."""
    return Ragged(np.empty(0, np.int32) if like is None else like.values[:0], np.zeros(count + 1, np.int64))


@numba.njit(cache=True, nogil=True, fastmath={"reassoc"})
def pair_scores(
    user_vectors: np.ndarray, item_vectors: np.ndarray, users: np.ndarray, items: np.ndarray
) -> np.ndarray:
    """Return each user's scores for its own row of items: users [n], items [n, m] -> [n, m].

    Unlike in a matrix product, a score's rounding does not depend on what else is scored.
    """
    scores = np.empty(items.shape)
    for row in range(len(users)):
        user = user_vectors[users[row]]
        for column in range(items.shape[1]):
            item, total = item_vectors[items[row, column]], 0.0
            for i in range(len(user)):
                total += np.float64(user[i]) * item[i]
            scores[row, column] = total
    return scores


@numba.njit(cache=True, nogil=True)
def first_allowed(items: np.ndarray, k: int, excluded: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return, for each sorted row of `excluded`, the first `k` of `items` that it lacks, padded with -1."""
    found = np.full((len(offsets) - 1, k), -1)
    for row in range(len(found)):
        count = 0
        for item in items:
            if count == k:
                break
            if not _contains(excluded, offsets[row], offsets[row + 1], item):
                found[row, count] = item
                count += 1
    return found


@numba.njit(cache=True, nogil=True)
def _contains(values: np.ndarray, low: int, high: int, item: int) -> bool:
    """Return whether the sorted `values[low:high]` contain `item`."""
    end = high
    while low < high:
        middle = (low + high) // 2
        if values[middle] < item:
            low = middle + 1
        else:
            high = middle
    return low < end and values[low] == item


@numba.njit(cache=True, nogil=True)
def merge_tile(
    tile: np.ndarray,
    rows: np.ndarray,
    items: np.ndarray,
    excluded: np.ndarray,
    excluded_offsets: np.ndarray,
    demoted: np.ndarray,
    demoted_offsets: np.ndarray,
    best: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Insert the scores [rows, items] into those rows of the sorted lists `best` and `scores`."""
    last = best.shape[1] - 1
    lowest = tile.dtype.type(-np.inf)
    for at, row in enumerate(rows):
        for start in range(0, tile.shape[1], _STRIDE):
            # Nearly every stride has no score above the k-th best, and this test is vectorised.
            stop, threshold, above = min(start + _STRIDE, tile.shape[1]), scores[row, last], np.int32(0)
            for column in range(np.uint64(start), np.uint64(stop)):
                above |= np.int32(tile[at, column] > threshold)
            if not above:
                continue
            for column in range(start, stop):
                score, item = tile[at, column], items[column]
                if not score > scores[row, last]:
                    continue
                if _contains(excluded, excluded_offsets[row], excluded_offsets[row + 1], item):
                    continue
                if _contains(demoted, demoted_offsets[row], demoted_offsets[row + 1], item):
                    score = np.nextafter(score, lowest)
                    if not score > scores[row, last]:
                        continue
                position = last
                while position > 0 and scores[row, position - 1] < score:
                    scores[row, position], best[row, position] = (
                        scores[row, position - 1],
                        best[row, position - 1],
                    )
                    position -= 1
                scores[row, position], best[row, position] = score, item
