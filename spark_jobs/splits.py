"""Which split each review falls in. Splits are numbered as in `SPLITS`: 0 train, 1 valid, 2 test.

*Copies* are one user's identical non-empty texts. A text in one split must not be learnt from another,
so copies are never kept in two splits.
"""

import math
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark import SparkContext

from giant_dist.errors import GiantError
from spark_jobs.columns import arrays, order_by, starts_of_runs
from spark_jobs.hashing import hash_rows
from spark_jobs.kcore import Core
from spark_jobs.plan import Plan
from spark_jobs.settings import Settings

_SECONDS_BITS = 39  # Times are within 10,000 years of 1970, either way.
_BITS_PER_PASS = 13


def split_pairs(pairs: pa.Table, in_core: np.ndarray, settings: Settings, cuts: list[int]) -> pa.Table:
    """The kept rows of one user range, with their `split` and `original` (the first item among copies)."""
    if settings.split == "random":
        # Copies follow the earliest of them, in the core or not, so that later data moves nothing.
        groups = _earliest_copies(pairs, settings)[in_core]
        draws = hash_rows(pairs["identity"].to_numpy()[groups], settings.seed) >> np.uint64(11)
        splits = np.searchsorted(np.cumsum(settings.proportions)[:2].round(12) * 2.0**53, draws, side="right")
        pairs = pairs.filter(in_core)
    else:
        pairs = pairs.filter(in_core)
        groups = _earliest_copies(pairs, settings)
        if settings.split == "time":
            splits = np.searchsorted(cuts, pairs["time"].to_numpy() // 1000)
        elif settings.split == "leave-last":
            splits = _leave_last(pairs, groups)
        else:
            splits = pairs["split"].to_numpy()
    kept = splits == _smallest_in_group(splits, groups)
    pairs = pairs.drop_columns("split").append_column("split", pa.array(splits, pa.int8())).filter(kept)
    return pairs.append_column(
        "original", pa.array(_smallest_in_group(pairs["item"].to_numpy(), groups[kept]))
    )


def _earliest_copies(pairs: pa.Table, settings: Settings) -> np.ndarray:
    """For each row, the position of the earliest of its copies: its own, if it has none."""
    earliest = np.arange(len(pairs))
    if settings.copies == "ignore":
        return earliest
    users, texts = arrays(pairs, "user", "text_hash")
    keys = hash_rows(texts, users)
    order = np.argsort(keys)
    alone = starts_of_runs(keys[order])
    alone &= np.append(alone[1:], True)
    copies = np.sort(order[~alone & (texts[order] != 0)])
    copies = copies[order_by(pairs.take(copies), "user", "text_hash", "time", "item")]
    first = starts_of_runs(users[copies], texts[copies])
    earliest[copies] = copies[first][np.cumsum(first) - 1]
    return earliest


def _smallest_in_group(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    smallest = np.full(groups.max(initial=0) + 1, np.iinfo(values.dtype).max, values.dtype)
    np.minimum.at(smallest, groups, values)
    return smallest[groups]


def _leave_last(pairs: pa.Table, groups: np.ndarray) -> np.ndarray:
    """A user's last text is for test and the one before it for valid, as long as one is left to train on."""
    order = order_by(pairs.append_column("group", pa.array(groups)), "user", "time", "group")
    users = pairs["user"].to_numpy()[order]
    is_new_text = groups[order] == order
    totals = np.bincount(users[is_new_text])
    texts_after = np.cumsum(totals)[users] - np.cumsum(is_new_text)
    splits = np.empty(len(order), np.int8)
    splits[order] = np.where(texts_after < np.minimum(totals[users] - 1, 2), 2 - texts_after, 0)
    return splits


def time_cuts(context: SparkContext, plan: Plan, core: Core) -> list[int]:
    """The last second of train and of valid: exact quantiles, found a few bits at a time."""
    shares = np.cumsum(plan.settings.proportions)[:2]
    ranks = [max(math.floor(core.pairs * share + 1e-6), 1) for share in shares]
    lows = [-(1 << _SECONDS_BITS - 1)] * 2
    for shift in range(_SECONDS_BITS - _BITS_PER_PASS, -1, -_BITS_PER_PASS):
        counted = plan.each_range(context, partial(_histograms, core=core, lows=lows, shift=shift))
        totals = counted.treeReduce(np.add).cumsum(axis=1)
        bins = [int(np.searchsorted(total, rank)) for total, rank in zip(totals, ranks, strict=True)]
        lows = [low + (bin - 1 << shift) for low, bin in zip(lows, bins, strict=True)]
    if ranks[1] < totals[1, bins[1]] == core.pairs:
        raise GiantError(
            "the latest reviews all have the same time, so --split time has none left to test on"
        )
    return lows


def _histograms(plan: Plan, number: int, core: Core, lows: list[int], shift: int) -> np.ndarray:
    """For each of `lows`: how many times lie before it, and then in each stretch of `2 ** shift` seconds."""
    seconds = plan.scratch.load("pairs", number, "time")["time"].to_numpy()[core.mask(plan, number)] // 1000
    size = (1 << _BITS_PER_PASS) + 2
    return np.array(
        [np.bincount(np.clip((seconds - low >> shift) + 1, 0, size - 1), minlength=size) for low in lows]
    )
