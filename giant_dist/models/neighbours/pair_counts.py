"""Counts the pairs of items in the histories, by a map and a shuffle among the workers.

Each worker counts its own users' pairs and sends them to the worker that owns the pair's first item. This is
done a few items at a time, so memory does not grow with the number of pairs. Counts are integers, so that any
number of workers get the same sums and keep the same neighbours.
"""

import operator
from collections.abc import Iterator
from functools import reduce

import numba
import numpy as np
from scipy import sparse

from giant_dist.data.histories import Histories
from giant_dist.data.interactions import NO_TIME
from giant_dist.data.ragged import Ragged, offsets_of
from giant_dist.distributed.by_item import counting_argsort
from giant_dist.distributed.splits import Splits

PAIRS_PER_ROUND = 10_000_000
UNIT = 1 << 16
"""The count of one pair of full weight."""
_SECONDS_PER_DAY = 86_400


def count_pairs(
    splits: Splits, histories: Histories, window: int, in_order: bool
) -> Iterator[tuple[int, sparse.csr_matrix]]:
    """Yield this worker's rows of the counts, as a first item and a matrix, in order of the items.

    With `in_order`, an item is paired with those after it, and a pair d places apart counts 1 / d. Otherwise
    it is paired with those on both sides, and a pair counts less the more days lie between them.
    """
    world, items = splits.world, histories.items
    entry_offsets = offsets_of(np.bincount(items.values, minlength=splits.items))
    entries = counting_argsort(items.values, entry_offsets)
    after = histories.places_from_end.clip(max=window)
    before = (np.arange(len(after)) - np.repeat(items.offsets[:-1], items.lengths)).clip(
        max=0 if in_order else window
    )
    # The items are cut into slices of about equally many pairs. Each worker owns one slice for each round.
    pairs = offsets_of(world.sum(np.bincount(items.values, before + after, splits.items).astype(np.int64)))
    rounds = int(pairs[-1]) // (PAIRS_PER_ROUND * world.size) + 1
    bounds = pairs.searchsorted(np.linspace(0, pairs[-1], rounds * world.size + 1))
    bounds[-1] = splits.items

    for number in range(rounds):
        starts, stops = bounds[number:-1:rounds], bounds[number + 1 :: rounds]
        parts = [
            _count(
                items.values, histories.times, before, after, entries, entry_offsets, start, stop, in_order
            )
            for start, stop in zip(starts, stops, strict=True)
        ]
        sent = [len(part) for part in parts]
        received = world.announce(sent)
        arrived = world.all_to_all_array(
            np.concatenate(parts) if world.size > 1 else parts[0], sent, received
        )
        first, shape = int(starts[world.rank]), (stops[world.rank] - starts[world.rank], splits.items)
        # Each worker's pairs are distinct and in order of their sources, so adding them up needs no sort.
        of_workers = (
            Ragged.grouped(target, source - first, shape[0]).matrix(count.copy(), splits.items)
            for source, target, count in np.split(arrived.T, np.cumsum(received)[:-1], 1)
        )
        yield first, reduce(operator.add, of_workers)


@numba.njit(cache=True, nogil=True)
def _count(
    items: np.ndarray,
    times: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    entries: np.ndarray,
    entry_offsets: np.ndarray,
    start: int,
    stop: int,
    in_order: bool,
) -> np.ndarray:
    """Return a row (source, target, count) for each distinct pair whose source is from `start` to `stop`."""
    own = entries[entry_offsets[start] : entry_offsets[stop]]
    pairs, size = np.empty((before[own].sum() + after[own].sum(), 3), np.int64), 0
    row_of = np.full(len(entry_offsets), -1)
    for source in range(start, stop):
        first_row = size
        for entry in entries[entry_offsets[source] : entry_offsets[source + 1]]:
            for other in range(entry - before[entry], entry + after[entry] + 1):
                target = items[other]
                if target == source:
                    continue
                if row_of[target] < first_row:
                    row_of[target], size = size, size + 1
                    pairs[size - 1, 0], pairs[size - 1, 1], pairs[size - 1, 2] = source, target, 0
                if in_order:
                    pairs[row_of[target], 2] += UNIT // (other - entry)
                else:
                    has_times = min(times[entry], times[other]) != NO_TIME
                    days = abs(times[entry] - times[other]) // _SECONDS_PER_DAY if has_times else 0
                    pairs[row_of[target], 2] += int(UNIT / np.sqrt(1 + days / 3))
    return pairs[:size]
