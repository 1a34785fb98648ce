"""Ways to choose three of an item's sentences: the default, and the plain ones that it is compared with."""

from dataclasses import dataclass

import numpy as np

from giant_dist.explain import foretell
from giant_dist.explain.reading import Bag, Reader, Sentences
from giant_dist.explain.sources import ITEM_TOPIC, LIKE_MINDED, MARKS_ITEM, OTHER_REVIEWS, SUITS_USER

SENTENCES = 3


@dataclass(frozen=True)
class Question:
    """Why this item, or why not, for this user?"""

    sentences: Sentences
    allowed: np.ndarray
    """The sentences that may be quoted."""
    like_minded: np.ndarray
    """The sentences by users in this user's cluster."""
    user: int
    topics: tuple[int, int]
    words: Bag
    """The user's."""
    positive: bool


Choice = list[tuple[int, str]]
"""Sentences, each with the source that says why."""


def default(reader: Reader, question: Question) -> Choice:
    sentences, user, arrays = question.sentences, question.words, reader.arrays
    gains = foretell.word_gains(sentences.bag, user, arrays["word_share"])
    liked, sign = arrays["review_liked"][sentences.review], 1 if question.positive else -1
    merit = foretell.merits(question.allowed, sentences.tone, liked, sentences.flaws, sentences.length, sign)
    words, like_minded = sentences.words, question.like_minded
    chosen = foretell.choose(
        gains, merit, like_minded, sentences.review, words.values, words.offsets, SENTENCES
    )
    personal = chosen[: SENTENCES - 1] if user.reviews else []
    return [(at, LIKE_MINDED if like_minded[at] else SUITS_USER) for at in personal] + [
        (at, MARKS_ITEM) for at in chosen[len(personal) :]
    ]


def paper(reader: Reader, question: Question) -> Choice:
    """Section V of the GIANT paper: the sentences whose word vectors are closest to a topic's.

    Where a pool that it names is empty or used up, any review of the item serves.
    """
    sentences, arrays, (user_topic, item_topic) = question.sentences, reader.arrays, question.topics
    on_topic = arrays["review_topic"][sentences.review] == item_topic
    chosen: dict[str, tuple[int, str]] = {}
    for pool, source, topic, count in (
        (question.like_minded, LIKE_MINDED, user_topic if user_topic >= 0 else item_topic, SENTENCES - 1),
        (on_topic, ITEM_TOPIC, item_topic, 1),
    ):
        closeness = sentences.vectors @ arrays["word_vectors"][reader.topic_words(topic)].sum(0)
        order, goal = np.lexsort((-closeness, ~pool)), len(chosen) + count
        for at in order[question.allowed[order]].tolist():
            if len(chosen) == goal:
                break
            chosen.setdefault(sentences.texts[at], (at, source if pool[at] else OTHER_REVIEWS))
    return list(chosen.values())


def _best(question: Question, scores: np.ndarray) -> Choice:
    allowed = np.flatnonzero(question.allowed)
    return [
        (at, OTHER_REVIEWS)
        for at in allowed[np.argsort(-scores[allowed], kind="stable")[:SENTENCES]].tolist()
    ]


def tf_idf(reader: Reader, question: Question) -> Choice:
    """By the cosine with the sum of the item's and the user's unit TF-IDF vectors."""
    sentences, share = question.sentences, reader.arrays["word_share"]
    rarity, wanted = 1 - np.log(share[sentences.bag.words]), np.zeros(len(sentences.bag.words))
    for bag in (sentences.bag, question.words):
        norm = np.linalg.norm(bag.counts * (1 - np.log(share[bag.words])))
        wanted += bag.counts_of(sentences.bag.words) * rarity / (norm or 1)
    return _best(
        question, sentences.sums(wanted * rarity) / np.sqrt(sentences.sums(rarity**2)).clip(min=1e-9)
    )


def attention(reader: Reader, question: Question) -> Choice:
    """As NARRE: from the reviews that the network attends to most."""
    return _best(question, reader.arrays["review_attention"][question.sentences.review])


def random(reader: Reader, question: Question) -> Choice:
    chance = np.random.default_rng([question.user + 1, int(question.sentences.review[0])])
    return _best(question, chance.random(len(question.allowed)))
