"""Chooses, from an item's training reviews, the sentences closest to the user's topic and to the item's."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from giant_dist.explain.sentences import split_sentences
from giant_dist.formats.arrays import Arrays, Ragged
from giant_dist.formats.words import Vocabulary
from giant_dist.models.scoring import UNKNOWN

LIKE_MINDED = "like_minded"
"""From a review by a user in this user's cluster."""
ITEM_TOPIC = "item_topic"
"""From a review whose own topic is the item's."""
OTHER_REVIEWS = "other_reviews"
"""From any review of the item, since the pool that the paper names was empty or used up."""

USER_SENTENCES, ITEM_SENTENCES = 2, 1
REVIEWS_PER_POOL = 64
MIN_WORDS, MAX_WORDS = 5, 40
_CACHED_REVIEWS = 20_000


@dataclass(frozen=True)
class Quote:
    text: str
    author: int
    source: str


class Explainer:
    def __init__(self, arrays: Arrays) -> None:
        self._texts, self._by_item = Ragged.named("text", arrays), Ragged.named("reviews_by_item", arrays)
        self._author, self._review_topic = arrays["review_user"], arrays["review_topic"]
        self._user_topic, self._item_topic = arrays["user_topic"], arrays["item_topic"]
        self._topic_words, self._vectors = arrays["topic_words"], arrays["word_vectors"]
        self._vocabulary = Vocabulary(Ragged.named("words", arrays).strings())
        self._sentences = lru_cache(_CACHED_REVIEWS)(self._read)

    def topics(self, user: int, item: int) -> tuple[int, int]:
        """The user's and the item's; -1 for one without training text."""
        return (
            -1 if user == UNKNOWN else int(self._user_topic[user]),
            -1 if item == UNKNOWN else int(self._item_topic[item]),
        )

    def words_of(self, topic: int) -> list[str]:
        return [self._vocabulary.words[word] for word in self._word_numbers(topic)]

    def describe_topics(self) -> list[dict[str, Any]]:
        users, items = (
            np.bincount(topics + 1, minlength=len(self._topic_words) + 1)[1:].tolist()
            for topics in (self._user_topic, self._item_topic)
        )
        return [
            {"topic": topic, "users": users[topic], "items": items[topic], "words": self.words_of(topic)}
            for topic in range(len(users))
            if users[topic] or items[topic]
        ]

    def quotes(self, user: int, item: int) -> list[Quote]:
        """Up to three sentences about `item`. The user's own review is never quoted."""
        if item == UNKNOWN:
            return []
        user_topic, item_topic = self.topics(user, item)
        reviews = self._by_item[item]
        reviews = reviews[self._author[reviews] != user]
        like_minded = reviews[(self._user_topic[self._author[reviews]] == user_topic) & (user_topic >= 0)]
        on_topic = reviews[self._review_topic[reviews] == item_topic]
        quotes: list[Quote] = []
        for pool, source, topic, count in (
            (like_minded, LIKE_MINDED, user_topic if user_topic >= 0 else item_topic, USER_SENTENCES),
            (on_topic, ITEM_TOPIC, item_topic, ITEM_SENTENCES),
        ):
            goal = len(quotes) + count
            self._extend(quotes, goal, pool, source, topic)
            self._extend(quotes, goal, reviews, OTHER_REVIEWS, topic)
        if not quotes:
            self._extend(quotes, 1, reviews, OTHER_REVIEWS, item_topic, any_length=True)
        return quotes

    def _word_numbers(self, topic: int) -> np.ndarray:
        words = self._topic_words[topic]
        return words[(words >= 0) & (topic >= 0)]

    def _extend(
        self,
        quotes: list[Quote],
        goal: int,
        pool: np.ndarray,
        source: str,
        topic: int,
        any_length: bool = False,
    ) -> None:
        """Add the pool's sentences, by falling cosine with the topic, until there are `goal` quotes."""
        if len(quotes) >= goal:
            return
        direction = self._vectors[self._word_numbers(topic)].sum(0)
        candidates = [
            (closeness, text, review)
            for review in pool[:: len(pool) // REVIEWS_PER_POOL + 1].tolist()
            for texts, vectors in [self._sentences(review)]
            for text, closeness in zip(texts, (vectors @ direction).tolist(), strict=True)
            if any_length or MIN_WORDS <= len(text.split()) <= MAX_WORDS
        ]
        for _, text, review in sorted(candidates, key=lambda candidate: -candidate[0]):
            if len(quotes) < goal and all(text != quote.text for quote in quotes):
                quotes.append(Quote(text, int(self._author[review]), source))

    def _read(self, review: int) -> tuple[list[str], np.ndarray]:
        """A review's sentences and their unit vectors."""
        texts = split_sentences(self._texts.text(review))
        tokens, offsets = self._vocabulary.encode(pa.array(texts, pa.large_string()))
        sentence_of = np.repeat(np.arange(len(texts)), np.diff(offsets))
        sums = (sentence_of == np.arange(len(texts))[:, None]).astype(np.float32) @ self._vectors[tokens]
        return texts, sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(min=1e-12)
