"""The distributions of the synthetic corpus."""

import numpy as np

_FIRST_MS, _LAST_MS = 946_684_800_000, 1_694_304_000_000  # 2000 to September 2023
_GROWTH_EXPONENT = 5


def power_law(uniform: np.ndarray, count: int, exponent: float, shift: float) -> np.ndarray:
    """Return ranks below `count`, each with a probability in proportion to `(rank + shift) ** -exponent`."""
    low, high = shift ** (1 - exponent), (count + shift) ** (1 - exponent)
    ranks = (low + uniform * (high - low)) ** (1 / (1 - exponent)) - shift
    return np.clip(ranks.astype(np.int64), 0, count - 1)


def time_at(quantiles: np.ndarray) -> np.ndarray:
    """Return the times, in milliseconds, before which these fractions of all visits begin."""
    return (_FIRST_MS + (_LAST_MS - _FIRST_MS) * quantiles ** (1 / _GROWTH_EXPONENT)).astype(np.int64)
