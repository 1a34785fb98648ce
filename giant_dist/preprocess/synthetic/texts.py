"""Invented words with Zipf's frequencies. Some mark an item's taste, and some a review's rating."""

import math
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from giant_dist.data.ragged import offsets_of
from giant_dist.preprocess.synthetic.draws import power_law

MEAN_TOKENS = 53

_WORDS = 400_000
_WORDS_PER_TOPIC = 100
_FIRST_TOPIC_WORD = 2_000
_RATING_TOPICS = 2
"""The first two topics are those of a low and of a high rating. Each taste's topic comes after them."""
_ENDINGS = ("", ",", ".", ".<br /><br />")


def review_lengths(random: np.random.Generator, size: int) -> np.ndarray:
    """Return log-normal lengths: most reviews are short, and a few are very long."""
    spread = 1.1
    lengths = random.lognormal(math.log(MEAN_TOKENS - 0.5) - spread**2 / 2, spread, size)
    return np.ceil(lengths).astype(np.int64)


def review_texts(
    random: np.random.Generator, lengths: np.ndarray, tastes: np.ndarray, ratings: np.ndarray
) -> pa.Array:
    offsets = offsets_of(lengths)
    words = power_law(random.random(offsets[-1]), _WORDS, 1.2, 3)
    for topics, fraction in ((_RATING_TOPICS + tastes, 0.08), (ratings > 3, 0.04)):
        chosen = np.flatnonzero(random.random(len(words), np.float32) < fraction)
        topic = np.repeat(topics, lengths)[chosen]
        rank = power_law(random.random(len(chosen)), _WORDS_PER_TOPIC, 0.8, 2)
        words[chosen] = _FIRST_TOPIC_WORD + topic * _WORDS_PER_TOPIC + rank
    marks = random.integers(300, size=len(words), dtype=np.int16)
    endings = np.select([marks < 2, marks < 20, marks < 32], [3, 2, 1], 0)
    endings[offsets[1:] - 1] = 2
    capitals = np.append(True, endings[:-1] >= 2)
    return pc.binary_join(pa.ListArray.from_arrays(offsets, _spell(words, capitals, endings)), " ")


def names(hashes: np.ndarray) -> pa.Array:
    """Return a capitalised word for each hash."""
    return _spell(hashes % np.uint64(_WORDS), True, 0)


def taste_words(tastes: np.ndarray, hashes: np.ndarray) -> pa.Array:
    """Return a capitalised word of each taste, which its hash chooses."""
    ranks = (hashes % np.uint64(_WORDS_PER_TOPIC)).astype(np.int64)
    return _spell(_FIRST_TOPIC_WORD + (_RATING_TOPICS + tastes) * _WORDS_PER_TOPIC + ranks, True, 0)


def _spell(words: np.ndarray, capitals: np.ndarray | bool, endings: np.ndarray | int) -> pa.Array:
    return _spellings().take((words * 2 + capitals) * len(_ENDINGS) + endings)


@cache
def _spellings() -> pa.Array:
    """Return each word in lower case and capitalised, with each ending. Frequent words are short.

    A word's spellings lie together, so that those of the frequent words stay in the processor's cache.
    """
    syllables = [consonant + vowel for consonant in "bdfghklmnprstvwz" for vowel in "aeiou"]
    stems = list(syllables)
    while len(stems) < _WORDS:
        stems = syllables + [stem + syllable for stem in stems for syllable in syllables]
    words = pa.array([stem + "nrslt"[number % 5] for number, stem in enumerate(stems[:_WORDS])])
    forms = [
        pc.binary_join_element_wise(case, ending, "")
        for case in (words, pc.ascii_capitalize(words))
        for ending in _ENDINGS
    ]
    return pa.concat_arrays(forms).take(np.arange(len(forms) * _WORDS).reshape(len(forms), -1).T.ravel())
