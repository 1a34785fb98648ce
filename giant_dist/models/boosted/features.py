"""The features of a request's candidates. None is an item's id or number, which could be learnt by heart."""

from collections.abc import Mapping, Sequence

import numba
import numpy as np

from giant_dist.data.ids import UNKNOWN
from giant_dist.data.interactions import NO_TIME
from giant_dist.models.neighbours.retriever import NeighbourRetriever
from giant_dist.ops.hash_table import EMPTY, new_table, slot_of
from giant_dist.scoring.interfaces import Retriever
from giant_dist.scoring.query import Query

NO_DAY = -(10**7)
WINDOWS = np.array([-30, -7, -1, 0, 7, 30, 180])
"""The days, from a user's last event, between which an item's rows are counted."""
_SECONDS_PER_DAY = 86_400


def days_of(times: np.ndarray) -> np.ndarray:
    return np.where(times == NO_TIME, NO_DAY, times // _SECONDS_PER_DAY).astype(np.int32)


POPULARITIES, ALL_TIME = 4, 3
"""The first features are popularities, of which this one does not decay."""
_LIKENESS_WEIGHT = 0.4
_BEFORE_RETRIEVERS = POPULARITIES + 3 + 2 + len(WINDOWS) + 1


def score_columns(retrievers: Sequence[Retriever]) -> list[int]:
    """Return, for each retriever, the feature that orders items as it does."""
    columns, start = [], _BEFORE_RETRIEVERS
    for retriever in retrievers:
        is_sparse = isinstance(retriever, NeighbourRetriever)
        columns.append(start + is_sparse)
        start += 4 if is_sparse else 2
    return columns


def text_scores(features: np.ndarray, retrievers: Sequence[Retriever]) -> np.ndarray:
    """Return what orders items without rows: the first retriever's score, and their likeness to one item.

    Such an item has no neighbours but those by text.
    """
    columns = score_columns(retrievers)
    largest = [
        column + 2
        for column, each in zip(columns, retrievers, strict=True)
        if isinstance(each, NeighbourRetriever)
    ]
    return features[..., columns[0]] + _LIKENESS_WEIGHT * features[..., largest].sum(-1)


def features_of(
    query: Query,
    items: np.ndarray,
    retrievers: Sequence[Retriever],
    arrays: Mapping[str, np.ndarray],
    is_list: bool,
) -> np.ndarray:
    """Return the features [requests, candidates, features] of `items` [requests, candidates].

    Counts are taken as logarithms, and sparse weights as roots, which suits the linear blend. If the items
    are a finished list, the first one stands in for the best of all candidates.
    """
    histories, is_candidate = query.histories, items != UNKNOWN
    had, days = histories.items, (arrays["item_days"], arrays["item_days_offsets"])
    blocks = [
        arrays["item_features"][items],
        _history_features(
            items, had.values, had.offsets, days_of(histories.times), days_of(query.times), *days
        ),
    ]
    for retriever in retrievers:
        if isinstance(retriever, NeighbourRetriever):
            read, factors = retriever.read(query)
            links = retriever.weights.targets
            matrix = links.values, links.offsets, retriever.weights.weights
            blocks.append(np.sqrt(_link_sums(items, read.items.values, read.items.offsets, factors, *matrix)))
        else:
            scores = retriever.score(query, items)
            best = (
                scores[:, :1] if is_list else scores.max(1, where=is_candidate, initial=-1e9, keepdims=True)
            )
            blocks += [scores[..., None], (scores - best)[..., None]]
    return np.concatenate(blocks, 2, dtype=np.float32, casting="unsafe")


@numba.njit(cache=True, nogil=True)
def _history_features(
    items: np.ndarray,
    history: np.ndarray,
    history_offsets: np.ndarray,
    history_days: np.ndarray,
    today: np.ndarray,
    item_days: np.ndarray,
    item_offsets: np.ndarray,
) -> np.ndarray:
    """Return the history's length and idle days, and what relates each candidate to it.

    That is the candidate's number of rows between the history's last day and each end in `WINDOWS`, and how
    often the history holds it, which it can only with repeats.
    """
    features = np.zeros((*items.shape, 3 + len(WINDOWS)), np.float32)
    for row in range(len(items)):
        start, stop = history_offsets[row], history_offsets[row + 1]
        last_day, had = history_days[stop - 1] if stop > start else NO_DAY, np.sort(history[start:stop])
        features[row, :, 0] = np.log(2 + stop - start)
        features[row, :, 1] = 0 if last_day == NO_DAY else np.log(2 + today[row] - last_day)
        for column, item in enumerate(items[row]):
            features[row, column, -1] = np.searchsorted(had, item, side="right") - np.searchsorted(had, item)
            if item != UNKNOWN and last_day != NO_DAY:
                days = item_days[item_offsets[item] : item_offsets[item + 1]]
                now = np.searchsorted(days, last_day, side="right")
                for at, end in enumerate(WINDOWS):
                    then = np.searchsorted(days, last_day + end, side="right") if end else len(days)
                    features[row, column, 2 + at] = np.log1p(np.float32(abs(then - now)))
    return features


@numba.njit(cache=True, nogil=True)
def _link_sums(
    items: np.ndarray,
    history: np.ndarray,
    history_offsets: np.ndarray,
    factors: np.ndarray,
    targets: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Return each candidate's weight from the last item, and the decayed sum, mean and largest from all."""
    sums = np.zeros((*items.shape, 4), np.float32)
    table = new_table(4 * items.shape[1])  # Most links lead elsewhere, and a sparse table says so sooner.
    column_of = np.empty(len(table), np.int32)
    for row in range(len(items)):
        table[:] = EMPTY
        for column, item in enumerate(items[row]):
            slot = slot_of(table, item)
            table[slot], column_of[slot] = item, column
        first, end = history_offsets[row], history_offsets[row + 1]
        for entry in range(first, end):
            for link in range(offsets[history[entry]], offsets[history[entry] + 1]):
                slot = slot_of(table, targets[link])
                if table[slot] != EMPTY:
                    of_candidate, weight = sums[row, column_of[slot]], weights[link]
                    of_candidate[0] += weight * (entry == end - 1)
                    of_candidate[1] += weight * factors[entry]
                    of_candidate[2] += weight / (end - first)
                    of_candidate[3] = max(of_candidate[3], weight)
    return sums
