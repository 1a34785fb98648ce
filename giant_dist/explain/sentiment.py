"""A logistic regression that tells praise from complaints, trained on the corpus's own ratings.

It reads words and pairs of adjacent words, so it sees "not good". A model stores it as `word_tone`, and as
`pair_tone` for the pairs, which are hashed.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from scipy import sparse

from giant_dist.data.hashing import fixed_sample, splitmix
from giant_dist.data.ragged import Ragged, pair_key
from giant_dist.data.words import Vocabulary
from giant_dist.explain.sentences import split_sentences
from giant_dist.storage.arrays import Arrays

PAIR_SLOTS = 1 << 17
REVIEWS_PER_CLASS, SENTENCES_PER_CLASS, FEWEST_REVIEWS = 6000, 25_000, 5
PENALTY = 2.5
"""The penalty is on absolute weights, so that a sentence without a word of sentiment scores near zero."""


def _pairs(tokens: Ragged) -> Ragged:
    """Return, for each token, the slot of the pair that it ends. A first token pairs with the start."""
    before = np.append(0, tokens.values[:-1].astype(np.int64) + 1)[: len(tokens.values)]
    before[tokens.offsets[:-1][tokens.lengths > 0]] = 0
    slots = splitmix(pair_key(before, tokens.values).astype(np.uint64)) % np.uint64(PAIR_SLOTS)
    return Ragged(slots.astype(np.int32), tokens.offsets)


def sentiments(tokens: Ragged, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return each sentence's log odds of being from a review that liked its item."""
    weights = arrays["word_tone"][tokens.values]
    if "pair_tone" in arrays:
        weights = weights + arrays["pair_tone"][_pairs(tokens).values]
    return np.bincount(tokens.owners, weights, len(tokens)) / np.sqrt(tokens.lengths.clip(min=1))


def fit_sentiment(liked: pa.Array, disliked: pa.Array, not_liked: pa.Array, words: list[str]) -> Arrays:
    """Return the weights, which are zero if there are too few reviews of either kind.

    Each argument has up to `REVIEWS_PER_CLASS` texts. Dislikes are clear but often few, and `not_liked` adds
    those in between, which are many but mixed. So one regression uses each, and the two are averaged.
    """
    vocabulary = Vocabulary(words)
    praise, *complaints = (_sample_sentences(texts, vocabulary) for texts in (liked, disliked, not_liked))
    fitted = [_regression(each, praise, len(words)) for each in complaints if each and praise]
    if not fitted:
        return {"word_tone": np.zeros(len(words), np.float32)}
    weights = np.mean(fitted, 0).astype(np.float32)
    return {"word_tone": weights[: len(words)], "pair_tone": weights[len(words) :]}


def _sample_sentences(reviews: pa.Array, vocabulary: Vocabulary) -> Ragged | None:
    """Return the tokens of some of the reviews' sentences, if there are enough reviews to learn from."""
    if len(reviews) < FEWEST_REVIEWS:
        return None
    sentences = split_sentences(reviews)[0]
    return vocabulary.encode(sentences.take(fixed_sample(len(sentences), SENTENCES_PER_CLASS)))


def _regression(complaints: Ragged, praise: Ragged, word_count: int) -> np.ndarray:
    """Return the weights of the words, followed by those of the pairs."""
    from sklearn.linear_model import LogisticRegression

    tokens = Ragged.concatenated([complaints, praise])
    values = 1 / np.sqrt(tokens.lengths[tokens.owners])
    features = sparse.hstack(
        [tokens.matrix(values, word_count), _pairs(tokens).matrix(values, PAIR_SLOTS)], "csr"
    )
    features.sum_duplicates()
    model = LogisticRegression(
        alpha=PENALTY,
        l1_ratio=1,
        fit_intercept=False,
        class_weight="balanced",
        solver="newton-cd",
        tol=0.01,
    )
    return model.fit(features, np.repeat([0, 1], [len(complaints), len(praise)])).coef_[0]
