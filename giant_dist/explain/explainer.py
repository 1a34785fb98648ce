"""Topics and sentences for pairs of a user and an item."""

from typing import Any, NamedTuple

import numpy as np

from giant_dist.errors import GiantError
from giant_dist.explain import methods
from giant_dist.explain.reading import Reader
from giant_dist.formats.arrays import Arrays
from giant_dist.models.scoring import UNKNOWN

_CHOOSERS = {
    each.__name__: each
    for each in (methods.default, methods.paper, methods.tf_idf, methods.attention, methods.random)
}
_NEEDS = dict.fromkeys(_CHOOSERS, "word_share") | {"paper": "word_vectors", "attention": "review_attention"}


class Quote(NamedTuple):
    text: str
    review: int
    source: str


class Explainer:
    def __init__(self, arrays: Arrays) -> None:
        self.reader, self._arrays = Reader(arrays), arrays
        self.methods = [name for name, array in _NEEDS.items() if array in arrays]

    def check(self, method: str) -> None:
        if method not in self.methods:
            raise GiantError(f"this model explains by {', '.join(self.methods)}, not by {method!r}")

    def topics(self, user: int, item: int) -> tuple[int, int]:
        """The user's and the item's; -1 for one without training text."""
        return (
            -1 if user == UNKNOWN else int(self._arrays["user_topic"][user]),
            -1 if item == UNKNOWN else int(self._arrays["item_topic"][item]),
        )

    def words_of(self, topic: int) -> list[str]:
        return [self.reader.vocabulary.words[word] for word in self.reader.topic_words(topic)]

    def describe_topics(self) -> list[dict[str, Any]]:
        users, items = (
            np.bincount(self._arrays[name] + 1, minlength=len(self._arrays["topic_words"]) + 1)[1:].tolist()
            for name in ("user_topic", "item_topic")
        )
        return [
            {"topic": topic, "users": users[topic], "items": items[topic], "words": self.words_of(topic)}
            for topic in range(len(users))
            if users[topic] or items[topic]
        ]

    def quotes(
        self, users: np.ndarray, items: np.ndarray, positive: np.ndarray, method: str
    ) -> list[list[Quote]]:
        """Up to three sentences about each item, for or against it. A user's own review is never quoted."""
        found: list[list[Quote]] = [[] for _ in users]
        pairs = zip(items.tolist(), users.tolist(), positive.tolist(), range(len(users)), strict=True)
        for item, user, verdict, at in sorted(pairs):  # By item, so that its reviews are read once.
            if item != UNKNOWN:
                found[at] = self._quotes(user, item, verdict, method)
        return found

    def _quotes(self, user: int, item: int, positive: bool, method: str) -> list[Quote]:
        reader, topics = self.reader, self.topics(user, item)
        sentences = reader.of_item(item)
        authors = reader.author[sentences.review]
        if not (others := authors != user).any():
            return []
        fit, like_minded = (
            others & sentences.fit,
            (self._arrays["user_topic"][authors] == topics[0]) & (topics[0] >= 0),
        )
        question = methods.Question(
            sentences, fit if fit.any() else others, like_minded, user, topics, reader.of_user(user), positive
        )
        return [
            Quote(sentences.texts[place], int(sentences.review[place]), source)
            for place, source in _CHOOSERS[method](reader, question)
        ]
