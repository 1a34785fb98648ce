"""Ways to choose three of an item's sentences: the default, and the plain ones that it is compared with."""

from dataclasses import dataclass

import numpy as np

from giant_dist.explain.reading import Bag, Reader, Sentences
from giant_dist.explain.sources import ITEM_TOPIC, LIKE_MINDED, MARKS_ITEM, OTHER_REVIEWS, SUITS_USER

SENTENCES = 3

# The default's weights were chosen on validation reviews. Their unit is one of the item's most usual words.
USER_SHARE, USER_PRIOR, ITEM_PRIOR = 0.8, 2.0, 10.0
ONCE = 0.8
"""Is taken off a word's count: that the sentence's own review has the word is no evidence."""
WORD_COST, LENGTH_COST, COMMONNESS_COST, REPEAT_COST = 0.37, 0.01, 0.3, 0.3
FLAW_COST, LIKE_MINDED_GAIN = 1.0, 0.2
TONE_GAIN, TONE_CAP, DISCORD_COST, RATING_COST = 0.7, 1.2, 1.3, 0.4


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
    """The sentences that best foretell the user's own review, in the verdict's tone.

    A word's chance of being in that review comes from how often the item's reviews and the user's have it.
    Each sentence is chosen for the words that the earlier ones lack.
    """
    sentences, arrays, sign = question.sentences, reader.arrays, 1 if question.positive else -1
    usual = arrays["word_share"][sentences.bag.words]
    item, user = sentences.bag, question.words
    of_item = (item.counts - ONCE + ITEM_PRIOR * usual) / (item.reviews + ITEM_PRIOR)
    of_user = (user.counts_of(item.words) + USER_PRIOR * usual) / (user.reviews + USER_PRIOR)
    # Longer reviews have every word more often, and should not buy longer sentences.
    unit = np.sort(of_item)[-20:].mean() if len(usual) else 1
    personal, general = (
        each / unit - WORD_COST
        for each in (of_item + USER_SHARE * (of_user - usual), of_item - COMMONNESS_COST * usual)
    )
    like_minded = question.like_minded
    tone, liked = sign * sentences.tone, arrays["review_liked"][sentences.review]
    merit = (
        TONE_GAIN * (tone / TONE_CAP).clip(-1, 1)
        - DISCORD_COST * (tone < 0)
        - RATING_COST * (sign * liked < 0)
    )
    merit = np.where(
        question.allowed, merit - FLAW_COST * sentences.flaws - LENGTH_COST * sentences.length, -np.inf
    )
    chosen: Choice = []
    for turn in range(SENTENCES):
        marks_item = turn == SENTENCES - 1
        gains = merit + (
            sentences.sums(general)
            if marks_item
            else sentences.sums(personal) + LIKE_MINDED_GAIN * like_minded
        )
        if not np.isfinite(gains[best := int(gains.argmax())]):
            break
        chosen.append(
            (
                best,
                MARKS_ITEM
                if marks_item or not user.reviews
                else LIKE_MINDED
                if like_minded[best]
                else SUITS_USER,
            )
        )
        said = np.zeros(len(usual))
        said[sentences.entry_word[sentences.entry_sentence == best]] = 1
        personal, general = (np.where(said, -REPEAT_COST, each) for each in (personal, general))
        merit[(sentences.sums(1 - said) == 0) | (np.arange(len(merit)) == best)] = -np.inf
        merit[sentences.review == sentences.review[best]] -= FLAW_COST
    return chosen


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
