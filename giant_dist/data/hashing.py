"""Choices that are fixed by a row's own numbers, whatever the order or number of the rows."""

import numpy as np


def pair_key(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """One int64 that sorts as the pair of non-negative int32 does."""
    return high.astype(np.int64) << 32 | low


def uniform(keys: np.ndarray, salt: int) -> np.ndarray:
    """A number in [0, 1) for each key, by the SplitMix64 finaliser."""
    mixed = keys.astype(np.uint64) + np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    return ((mixed ^ mixed >> np.uint64(31)) >> np.uint64(11)) / 2.0**53


def fixed_sample(count: int, most: int) -> np.ndarray:
    """Up to `most` of `range(count)`, in order: the same in every run."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))
