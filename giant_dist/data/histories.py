"""What each of several users has done, oldest first."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np

from giant_dist.data.interactions import NO_TIME
from giant_dist.data.ragged import Ragged, pair_key
from giant_dist.storage.arrays import Arrays

_SHORT_HISTORY = 64
"""Up to this length, an insertion sort is the fastest."""


@dataclass(frozen=True)
class Histories:
    """`times` and `ratings` have a value for each entry of `items`, and may be `NO_TIME` and NaN."""

    items: Ragged
    times: np.ndarray
    ratings: np.ndarray

    @classmethod
    def in_time_order(
        cls, items: Ragged, times: np.ndarray, ratings: np.ndarray, ties: np.ndarray
    ) -> "Histories":
        """Sort each user's entries by time, and those of the same time by `ties`."""
        order = _time_order(items.offsets, times, ties)
        return cls(Ragged(items.values[order], items.offsets), times[order], ratings[order])

    @classmethod
    def of_items(cls, items: Ragged) -> "Histories":
        """Return histories of which only the items are known."""
        count = len(items.values)
        return cls(items, np.full(count, NO_TIME), np.full(count, np.nan, np.float32))

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Histories":
        return cls(Ragged.named("history", arrays), arrays["history_times"], arrays["history_ratings"])

    def arrays(self) -> Arrays:
        return self.items.arrays("history") | {"history_times": self.times, "history_ratings": self.ratings}

    def take(self, users: np.ndarray) -> "Histories":
        """Return the histories of `users`. The user -1 has an empty one."""
        taken = self.items.positions(users)
        entries = taken.values
        return Histories(
            Ragged(self.items.values[entries], taken.offsets), self.times[entries], self.ratings[entries]
        )

    def merged(self, later: "Histories") -> "Histories":
        """Return each user's entries from both in time order. Of equal times, those of `later` come last."""
        owners, items, times, ratings = (
            np.concatenate(pair)
            for pair in zip(
                *((each.items.owners, each.items.values, each.times, each.ratings) for each in (self, later)),
                strict=True,
            )
        )
        order = np.lexsort((times, owners))
        return Histories(
            Ragged(items[order], self.items.offsets + later.items.offsets), times[order], ratings[order]
        )

    def where(self, kept: np.ndarray) -> "Histories":
        return self if kept.all() else Histories(self.items.where(kept), self.times[kept], self.ratings[kept])

    def without_dislikes(self, dislike_below: float) -> "Histories":
        """Return the histories without any entry of an item whose latest rating is below `dislike_below`."""
        if not (self.ratings < dislike_below).any():
            return self
        return self.where(
            _are_liked(
                self.items.values, self.items.offsets, self.ratings, self.ratings.dtype.type(dislike_below)
            )
        )

    def one_by_one(self) -> "Histories":
        """Return a history for each entry, which has only that entry."""
        return Histories(Ragged(self.items.values, np.arange(len(self.times) + 1)), self.times, self.ratings)

    def latest(self, most: int) -> "Histories":
        """Return each user's last `most` entries."""
        return self if len(self.times) <= most else self.where(self.places_from_end < most)

    @cached_property
    def places_from_end(self) -> np.ndarray:
        """For each entry, how many of its user's entries follow it."""
        return self.items.offsets[1:].repeat(self.items.lengths) - 1 - np.arange(len(self.times))

    @cached_property
    def item_sets(self) -> Ragged:
        """Each user's distinct items in ascending order, for the models that ignore time."""
        keys = np.sort(pair_key(self.items.owners, self.items.values))
        return Ragged.of_keys(keys[np.diff(keys, prepend=-1) > 0], len(self.items))


@numba.njit(cache=True, nogil=True)
def _time_order(offsets: np.ndarray, times: np.ndarray, ties: np.ndarray) -> np.ndarray:
    """Return the order of the entries within each row, by time and then by tie. The sort is stable."""
    order = np.arange(len(times))
    for row in range(len(offsets) - 1):
        start, stop = offsets[row], offsets[row + 1]
        if stop - start > _SHORT_HISTORY:
            by_ties = start + np.argsort(ties[start:stop], kind="mergesort")
            order[start:stop] = by_ties[np.argsort(times[by_ties], kind="mergesort")]
            continue
        for entry in range(start + 1, stop):
            at = entry
            while at > start and (times[order[at - 1]], ties[order[at - 1]]) > (times[entry], ties[entry]):
                order[at], at = order[at - 1], at - 1
            order[at] = entry
    return order


@numba.njit(cache=True, nogil=True)
def _are_liked(
    items: np.ndarray, offsets: np.ndarray, ratings: np.ndarray, dislike_below: np.floating
) -> np.ndarray:
    """Return, for each entry, whether its item's latest rating in that row, if any, is not a dislike."""
    are_liked = np.ones(len(items), np.bool_)
    for row in range(len(offsets) - 1):
        start, stop = offsets[row], offsets[row + 1]
        if not (ratings[start:stop] < dislike_below).any():
            continue
        order = start + np.argsort(items[start:stop], kind="mergesort")
        first, is_liked = 0, True
        for at, entry in enumerate(order):
            if not np.isnan(ratings[entry]):
                is_liked = ratings[entry] >= dislike_below
            if at + 1 == len(order) or items[order[at + 1]] != items[entry]:
                for each in order[first : at + 1]:
                    are_liked[each] = is_liked
                first, is_liked = at + 1, True
    return are_liked
