"""Gathers from ragged arrays, on either device."""

import numba
import numpy as np
import torch
from torch import Tensor


def offsets_of(lengths: Tensor) -> Tensor:
    return torch.nn.functional.pad(lengths.cumsum(0), (1, 0))


def spans(starts: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Every position of the spans `[start, start + length)`, in order, and the span that each is in."""
    owner = torch.repeat_interleave(lengths)
    shift = starts - offsets_of(lengths)[:-1]
    return torch.arange(len(owner), device=starts.device) + shift[owner], owner


def gather_tokens(store: Tensor, starts: Tensor, lengths: Tensor, rare: int) -> tuple[Tensor, Tensor, Tensor]:
    """Copy spans of a token store, and renumber their words from 0 in order of word number.

    store: 16-bit tokens, viewed as int16 since torch cannot index with or into uint16
    rare: the word that stands for all from this number on
    returns the distinct `words`, `tokens` (int32 positions in `words`) and `offsets`
    """
    offsets = offsets_of(lengths)
    if store.device.type != "cpu":
        return (*renumber_on_device(store, starts, lengths, rare), offsets)
    tokens = torch.empty(int(offsets[-1]), dtype=torch.int32)
    words = _renumber(store.numpy().view(np.uint16), starts.numpy(), offsets.numpy(), rare, tokens.numpy())
    return torch.from_numpy(words), tokens, offsets


def renumber_on_device(store: Tensor, starts: Tensor, lengths: Tensor, rare: int) -> tuple[Tensor, Tensor]:
    tokens = (store[spans(starts, lengths)[0]].long() & 0xFFFF).clamp(max=rare)
    used = torch.zeros(rare + 1, dtype=torch.bool, device=store.device).index_fill_(0, tokens, True)
    return used.nonzero()[:, 0], (used.cumsum(0, dtype=torch.int32) - 1)[tokens]


@numba.njit(cache=True, nogil=True)
def _renumber(
    store: np.ndarray, starts: np.ndarray, offsets: np.ndarray, rare: int, tokens: np.ndarray
) -> np.ndarray:
    # Copying first, in a loop of its own, lets the reads from a store far larger than the cache overlap.
    for span in range(len(starts)):
        target = tokens[offsets[span] : offsets[span + 1]]
        source = store[starts[span] : starts[span] + len(target)]
        for at in range(len(target)):
            target[at] = min(np.int32(source[at]), np.int32(rare))
    used = np.zeros(rare + 1, np.uint8)
    for word in tokens:
        used[np.uint32(word)] = 1
    words = np.flatnonzero(used)
    position = np.empty(rare + 1, np.uint16)
    for at in range(len(words)):
        position[words[at]] = at
    for at in range(len(tokens)):
        tokens[at] = position[np.uint32(tokens[at])]
    return words
