"""Explanations against the reviews that users really wrote."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pyarrow as pa

from giant_dist.explain.explainer import Explainer, Quote
from giant_dist.explain.methods import SENTENCES
from giant_dist.explain.topics import is_telling
from giant_dist.formats.words import split_words

Words = set[str]


@dataclass(frozen=True)
class Written:
    """Held-out reviews, with the model's verdict on each pair."""

    users: np.ndarray
    items: np.ndarray
    texts: list[str]
    positive: np.ndarray


def telling_words(texts: list[str]) -> list[Words]:
    split = split_words(pa.array(texts, pa.large_string()))
    words = np.array([word * is_telling(word) for word in split.words.to_pylist()], object)
    return [set(each) - {""} for each in np.split(words[split.tokens], split.offsets[1:])[:-1]]


def f1(quoted: Words, written: Words) -> float:
    return 2 * len(quoted & written) / max(len(quoted) + len(written), 1)


def repetition(sentences: list[Words]) -> float:
    """The mean Jaccard overlap of two sentences' words."""
    return _mean([len(one & other) / max(len(one | other), 1) for one, other in combinations(sentences, 2)])


def variety(ours: list[Quote], theirs: list[Quote]) -> float:
    """The share of our sentences that another user does not get."""
    return _mean([quote.text not in {each.text for each in theirs} for quote in ours])


def _mean(values: Sequence[float]) -> float:
    return float(sum(values) / max(len(values), 1))


def _scores(explainer: Explainer, held: Written, wanted: list[Words], method: str) -> dict[str, float]:
    count, reader = len(held.users), explainer.reader
    ours = explainer.quotes(held.users, held.items, held.positive, method)
    # Some of the items are also explained to the user of another pair, with the same verdict.
    some = slice(0, None, 4)
    theirs = explainer.quotes(
        np.roll(held.users, count // 2)[some], held.items[some], held.positive[some], method
    )
    quotes = [quote for each in ours for quote in each]
    of_sentences = iter(telling_words([quote.text for quote in quotes]))
    words = [[next(of_sentences) for _ in each] for each in ours]
    scores = {
        "f1": _mean([f1(set().union(*each), written) for each, written in zip(words, wanted, strict=True)]),
        "words": _mean([len(quote.text.split()) for quote in quotes]),
        "coverage": _mean([len(each) == SENTENCES for each in ours]),
        "repetition": _mean([repetition(each) for each in words if len(each) > 1]),
        "variety": _mean([variety(*pair) for pair in zip(ours[some], theirs, strict=True) if pair[0]]),
    }
    if reader.word_tone.any():
        tones = reader.tones(
            *reader.vocabulary.encode(pa.array([quote.text for quote in quotes], pa.large_string()))
        )
        scores["tone"] = _mean(((tones >= 0) == held.positive.repeat([len(each) for each in ours])).tolist())
    return scores


def score_explanations(explainer: Explainer, held: Written) -> dict[str, dict[str, float]]:
    """For each method, over the reviews that have a telling word."""
    wanted = telling_words(held.texts)
    kept = np.flatnonzero([len(words) for words in wanted])
    held, wanted = (
        Written(held.users[kept], held.items[kept], [], held.positive[kept]),
        [*filter(None, wanted)],
    )
    return {
        method: _scores(explainer, held, wanted, method) | {"pairs": len(kept)}
        for method in explainer.methods
        if wanted
    }
