"""Splits a model's review texts, on demand, into the sentences and word counts that explanations need.

A *node* is a user or an item. Many are read at once, and the result for one does not depend on the others.
A *content word* is one that is not a number, nor one of the corpus's commonest.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numba
import numpy as np
import pyarrow as pa

from giant_dist.data.ragged import Ragged, offsets_of, spans
from giant_dist.data.words import Vocabulary, split_words
from giant_dist.explain.fitness import UNFIT, have_headlines, judge_form
from giant_dist.explain.sentences import MAX_CHARACTERS, split_sentences
from giant_dist.explain.sentiment import sentiments
from giant_dist.storage.arrays import Arrays

REVIEWS_PER_NODE, BYTES_PER_NODE = 64, 40_000
"""The limits on how much is read of one node's reviews."""
FEW_ITEMS, CACHED_ITEMS = 32, 2048
"""Calls for few items use a cache, since most lists hold the same popular ones. Each takes up to 0.1 MB."""


class WordCounts(NamedTuple):
    """Each node's distinct content words, and the number of its reviews that contain each."""

    words: np.ndarray
    counts: np.ndarray
    offsets: np.ndarray
    """[nodes + 1] where each node's `words` and `counts` start."""
    reviews: np.ndarray
    """[nodes] the number of reviews that were read."""

    @classmethod
    def concatenated(cls, parts: Sequence["WordCounts"]) -> "WordCounts":
        words = Ragged.concatenated([Ragged(part.words, part.offsets) for part in parts])
        counts = np.concatenate([part.counts for part in parts])
        return cls(words.values, counts, words.offsets, np.concatenate([part.reviews for part in parts]))


class Sentences(NamedTuple):
    """The sentences of several items. `review`, `length`, `sentiment` and `form` are [sentences]."""

    first: np.ndarray
    """[items + 1] where each item's sentences start."""
    review: np.ndarray
    length: np.ndarray
    sentiment: np.ndarray
    form: np.ndarray
    """What `judge_form` says."""
    words: np.ndarray
    """Each sentence's distinct content words, delimited by `word_offsets`."""
    word_offsets: np.ndarray
    word_counts: WordCounts

    @classmethod
    def concatenated(cls, parts: Sequence["Sentences"]) -> "Sentences":
        firsts, reviews, lengths, tones, forms, words, word_offsets, word_counts = zip(*parts, strict=True)
        review = Ragged.concatenated([*map(Ragged, reviews, firsts)])
        distinct = Ragged.concatenated([*map(Ragged, words, word_offsets)])
        return cls(
            first=review.offsets,
            review=review.values,
            length=np.concatenate(lengths),
            sentiment=np.concatenate(tones),
            form=np.concatenate(forms),
            words=distinct.values,
            word_offsets=distinct.offsets,
            word_counts=WordCounts.concatenated(word_counts),
        )


class SentenceIndex:
    """Reads the sentences and word counts of users and items from a model's arrays."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays
        self._texts, self._by_item = Ragged.named("text", arrays), Ragged.named("reviews_by_item", arrays)
        # A model of format 1 has no `word_tone`, and marks its stop words by a vector of zeros.
        self.is_content_word = np.asarray(
            arrays["word_share"] > 0 if "word_share" in arrays else arrays["word_vectors"].any(1)
        )
        self.knows_sentiment = "word_tone" in arrays and bool(arrays["word_tone"].any())
        self._of_item = lru_cache(CACHED_ITEMS)(lambda item: self._read(np.array([item])))

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(Ragged.named("words", self.arrays).strings().to_pylist())

    def topic_words(self, topic: int) -> np.ndarray:
        """Return the numbers of the words that describe a topic. The topic -1 has none."""
        words = self.arrays["topic_words"][topic]
        return words[(words >= 0) & (topic >= 0)]

    def tones(self, tokens: Ragged) -> np.ndarray:
        """Return each text's sentiment, which is positive for praise."""
        return sentiments(tokens, self.arrays) if self.knows_sentiment else np.zeros(len(tokens))

    def _within_budget(self, reviews: Ragged) -> tuple[Ragged, pa.Array]:
        """Return as many of each node's non-empty reviews as fit `BYTES_PER_NODE`, and their texts."""
        bounds = self._texts.offsets
        sizes = (bounds[reviews.values + 1] - bounds[reviews.values]).clip(max=MAX_CHARACTERS)
        before = offsets_of(sizes)
        kept = reviews.where(
            (sizes > 0) & (before[:-1] - before[reviews.offsets][reviews.owners] < BYTES_PER_NODE)
        )
        return kept, self._texts.strings().take(kept.values)

    def of_users(self, users: np.ndarray) -> WordCounts:
        """Return the word counts of the users' reviews."""
        author = self.arrays["review_user"]
        starts, stops = (author.searchsorted((users + step).astype(author.dtype)) for step in (0, 1))
        reviews, texts = self._within_budget(evenly_spaced(starts, stops))
        tokens = self.vocabulary.encode(texts)
        counts, _, _ = _count_words(
            tokens.values, tokens.offsets, reviews.values, reviews.offsets, self.is_content_word
        )
        return WordCounts(*counts, reviews.lengths)

    def of_items(self, items: np.ndarray) -> tuple[Sentences, pa.Array]:
        """Return the items' sentences, and those sentences' texts."""
        if len(items) > FEW_ITEMS:
            return self._read(items)
        sentences, texts = zip(*map(self._of_item, items.tolist()), strict=True)
        return Sentences.concatenated(sentences), pa.concat_arrays(texts)

    def _read(self, items: np.ndarray) -> tuple[Sentences, pa.Array]:
        positions = evenly_spaced(self._by_item.offsets[items], self._by_item.offsets[items + 1])
        reviews, texts = self._within_budget(
            Ragged(self._by_item.values[positions.values], positions.offsets)
        )
        texts, owner = split_sentences(texts)
        split = split_words(texts)
        has_words = np.diff(split.offsets) > 0
        texts, owner = texts.filter(has_words), owner[has_words]
        tokens = self.vocabulary.number(split._replace(offsets=np.append(0, split.offsets[1:][has_words])))
        first, review = owner.searchsorted(reviews.offsets), reviews.values[owner].astype(np.int64)
        counts, words, word_offsets = _count_words(
            tokens.values, tokens.offsets, review, first, self.is_content_word
        )
        form, openings = judge_form(texts), np.flatnonzero(np.diff(owner, prepend=-1))
        headed = openings[have_headlines(texts.take(openings), reviews.owners[owner[openings]])]
        form[headed] = form[headed].clip(min=UNFIT)
        return Sentences(
            first=first,
            review=review,
            length=np.diff(split.offsets)[has_words],
            sentiment=self.tones(tokens),
            form=form,
            words=words,
            word_offsets=word_offsets,
            word_counts=WordCounts(*counts, reviews.lengths),
        ), texts


def evenly_spaced(starts: np.ndarray, stops: np.ndarray) -> Ragged:
    """Return up to `REVIEWS_PER_NODE` evenly spaced numbers from each range."""
    taken = (stops - starts).clip(max=REVIEWS_PER_NODE)
    indices, row = spans(0 * taken, taken), np.repeat(np.arange(len(taken)), taken)
    steps = indices * (stops - starts - 1)[row] // (taken - 1).clip(min=1)[row]
    return Ragged(starts[row] + steps, offsets_of(taken))


@numba.njit(cache=True, nogil=True)
def _count_words(
    tokens: np.ndarray,
    offsets: np.ndarray,
    review: np.ndarray,
    first: np.ndarray,
    is_content_word: np.ndarray,
) -> tuple[tuple[np.ndarray, np.ndarray, np.ndarray], np.ndarray, np.ndarray]:
    """Return the nodes' (words, counts, offsets), each text's distinct content words, and their offsets.

    A text is a review or one of its sentences. `review` [texts] says which review, and `first` [nodes + 1]
    says where each node's texts start.
    """
    words, counts = np.empty(len(tokens), np.uint16), np.empty(len(tokens), np.uint8)
    distinct, word_offsets = np.empty(len(tokens), np.uint16), np.zeros(len(offsets), np.int64)
    ends = np.zeros(len(first), np.int64)
    last_text, slot = np.full(len(is_content_word), -1, np.int32), np.empty(len(is_content_word), np.int32)
    size = entries = review_start = 0
    for node in range(len(first) - 1):
        for text in range(first[node], first[node + 1]):
            if text == first[node] or review[text] != review[text - 1]:
                review_start = text
            for word in tokens[offsets[text] : offsets[text + 1]]:
                last_seen = last_text[word]
                if last_seen == text or not is_content_word[word]:
                    continue
                if last_seen < first[node]:
                    words[size], counts[size], slot[word] = word, 0, size
                    size += 1
                counts[slot[word]] += last_seen < review_start  # A review counts once.
                distinct[entries], last_text[word] = word, text
                entries += 1
            word_offsets[text + 1] = entries
        ends[node + 1] = size
    return (words[:size].copy(), counts[:size].copy(), ends), distinct[:entries], word_offsets
