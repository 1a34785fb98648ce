"""Reads a model's review texts into the sentences and words that explanations are chosen by."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa

from giant_dist.explain.sentences import MAX_CHARACTERS, split_sentences
from giant_dist.formats.arrays import Arrays, Ragged
from giant_dist.formats.words import Vocabulary

MIN_WORDS, MAX_WORDS = 5, 40
REVIEWS_PER_NODE, BYTES_PER_NODE = 64, 40_000
_CACHED_NODES = 4096
_LEANS = re.compile(
    r"[\W_a-z]|\d+[.)]|(?:And|But|Also|So|Or|Plus|However|Then|Though|Although|Anyway|Again|Same|That|Those|He|"
    r"She|Which|Because|Otherwise|Now|Well|Yes|Second|Third|First|Finally|Lastly|Another|Other|Both|Instead)\b"
)
"""The start of a fragment, or of an English sentence that leans on the one before."""
_RUNS_ON = re.compile(
    r"[.,! ](?:(?<! )[a-zA-Z]{2}|(?<=[. ])[. ]|(?<=[a-z,] )(?:We|My|The|This|Our|Just|It|Stayed) [a-z])"
)
"""Where a sentence runs into another, or into a title."""
_ENDINGS = (".", "!", '."', '!"', ".)", "!)", "\u3002", "\uff01")


def _flaws(text: str) -> int:
    return bool(_LEANS.match(text)) + bool(_RUNS_ON.search(text)) + (not text.endswith(_ENDINGS))


@dataclass(frozen=True)
class Bag:
    """The telling words of some reviews, sorted, and how many of those reviews have each."""

    words: np.ndarray
    counts: np.ndarray
    reviews: int

    def counts_of(self, words: np.ndarray) -> np.ndarray:
        places = self.words.searchsorted(words)
        return np.append(self.counts, 0)[places] * (np.append(self.words, -1)[places] == words)


@dataclass(frozen=True)
class Sentences:
    """An item's. The arrays have a value for each."""

    texts: list[str]
    review: np.ndarray
    length: np.ndarray
    tone: np.ndarray
    flaws: np.ndarray
    """How many marks it has of not standing by itself."""
    bag: Bag
    words: Ragged
    """Each one's distinct telling words, as places in `bag.words`."""
    word_vectors: np.ndarray
    """Of the whole vocabulary."""

    def sums(self, of_words: np.ndarray) -> np.ndarray:
        """For each sentence, over its words, of values for `bag.words`."""
        return np.bincount(self.words.owners, of_words[self.words.values], len(self.review))

    @cached_property
    def vectors(self) -> np.ndarray:
        """Each one's unit sum of its words' vectors."""
        from scipy.sparse import csr_matrix

        entries = np.ones(len(self.words.values), np.float32), self.words.values, self.words.offsets
        sums = (
            csr_matrix(entries, (len(self.review), len(self.bag.words))) @ self.word_vectors[self.bag.words]
        )
        return sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(min=1e-12)

    @cached_property
    def fit(self) -> np.ndarray:
        return (self.length >= MIN_WORDS) & (self.length <= MAX_WORDS)


class Reader:
    def __init__(self, arrays: Arrays) -> None:
        self.arrays, self.author = arrays, arrays["review_user"]
        self.texts, self.by_item = Ragged.named("text", arrays), Ragged.named("reviews_by_item", arrays)
        self.of_item = lru_cache(_CACHED_NODES)(self._of_item)
        self.of_user = lru_cache(_CACHED_NODES)(self._of_user)
        # A model of format 1 has no tones, and marks its stop words by a vector of zeros.
        self._is_telling: np.ndarray = np.asarray(
            arrays["word_share"] > 0 if "word_share" in arrays else arrays["word_vectors"].any(1)
        )
        self.word_tone = arrays.get("word_tone", np.zeros(len(self._is_telling)))

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(Ragged.named("words", self.arrays).strings())

    def topic_words(self, topic: int) -> np.ndarray:
        words = self.arrays["topic_words"][topic]
        return words[(words >= 0) & (topic >= 0)]

    def tones(self, tokens: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Of texts: above zero where their words are those of reviews that rate above the mean."""
        lengths = np.diff(offsets)
        text = np.repeat(np.arange(len(lengths)), lengths)
        return np.bincount(text, self.word_tone[tokens], len(lengths)) / np.sqrt(lengths.clip(min=1))

    def _readable(self, reviews: np.ndarray) -> np.ndarray:
        if len(reviews) > REVIEWS_PER_NODE:
            reviews = reviews[np.linspace(0, len(reviews) - 1, REVIEWS_PER_NODE).astype(np.int64)]
        sizes = (self.texts.offsets[reviews + 1] - self.texts.offsets[reviews]).clip(max=MAX_CHARACTERS)
        return reviews[(sizes > 0) & (sizes.cumsum() - sizes < BYTES_PER_NODE)]

    def _telling(self, owner: np.ndarray, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distinct pairs of an owner and a word that is no stop word."""
        keys = np.sort((owner << 16 | tokens)[self._is_telling[tokens]])
        keys = keys[np.diff(keys, prepend=-1) > 0]
        return keys >> 16, keys & 0xFFFF

    def _bag(self, review: np.ndarray, tokens: np.ndarray, reviews: int) -> Bag:
        return Bag(*np.unique(self._telling(review, tokens)[1], return_counts=True), reviews)

    def _of_user(self, user: int) -> Bag:
        reviews = self._readable(
            np.arange(*self.author.searchsorted(np.array([user, user + 1], self.author.dtype)))
        )
        tokens, offsets = self.vocabulary.encode(self.texts.take(reviews).strings())
        return self._bag(np.repeat(np.arange(len(reviews)), np.diff(offsets)), tokens, len(reviews))

    def _of_item(self, item: int) -> Sentences:
        reviews = self._readable(self.by_item[item])
        split = [split_sentences(self.texts.text(review)) for review in reviews.tolist()]
        texts = [text for each in split for text in each]
        review = np.repeat(reviews.astype(np.int64), [len(each) for each in split])
        tokens, offsets = self.vocabulary.encode(pa.array(texts, pa.large_string()))
        sentence = np.repeat(np.arange(len(texts)), np.diff(offsets))
        bag, (entry_sentence, entry_word) = (
            self._bag(review[sentence], tokens, len(reviews)),
            self._telling(sentence, tokens),
        )
        return Sentences(
            texts=texts,
            review=review,
            length=np.array([text.count(" ") + 1 for text in texts], np.int32),
            tone=self.tones(tokens, offsets),
            flaws=np.array([*map(_flaws, texts)], np.int8),
            bag=bag,
            words=Ragged.grouped(
                bag.words.searchsorted(entry_word).astype(np.int32), entry_sentence, len(texts)
            ),
            word_vectors=self.arrays["word_vectors"],
        )
