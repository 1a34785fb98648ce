"""Each topic's words, and the word vectors in which sentences are compared with them."""

import io

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfTransformer
from sklearn.utils.extmath import randomized_svd

from giant_dist.errors import GiantError
from giant_dist.formats.arrays import Ragged
from giant_dist.formats.storage import Location

TOPIC_WORDS = 5
VECTOR_DIM = 64


def is_telling(word: str) -> bool:
    return not (word in ENGLISH_STOP_WORDS or "'" in word or word.isdigit())


def tf_idf(reviews: Ragged, words: list[str]) -> sparse.csr_matrix:
    """[reviews, words] with unit rows, without stop words, contractions and numbers."""
    telling = np.array([*map(is_telling, words)])
    counts = sparse.csr_matrix(
        (telling[reviews.values].astype(np.float32), reviews.values.astype(np.int32), reviews.offsets.copy()),
        shape=(len(reviews), len(words)),
    )
    counts.eliminate_zeros()
    counts.sum_duplicates()
    return TfidfTransformer(sublinear_tf=True).fit_transform(counts)


def topic_words(weights: sparse.csr_matrix, clusters: list[np.ndarray], k: int) -> np.ndarray:
    """[k, TOPIC_WORDS] word numbers, padded with -1: those whose mean TF-IDF most exceeds the corpus's.

    `clusters` gives the reviews' own topics, then their users' and their items'. The last two count for
    little, and are there for a topic that leads in profiles but in no single review.
    """
    members = sparse.csr_matrix((k, weights.shape[0]))
    for labels, share in zip(clusters, (1, 0.01, 0.01), strict=True):
        reviews = np.flatnonzero(labels >= 0)
        members += sparse.csr_matrix(
            (np.full(len(reviews), share), (labels[reviews], reviews)), members.shape
        )
    sums, sizes = members @ weights, np.asarray(members.sum(1))[:, 0]
    everywhere = np.asarray(weights.mean(0))[0]
    words = np.full((k, TOPIC_WORDS), -1, np.int32)
    for topic in range(k):
        row = sums[topic]
        lead = row.data - sizes[topic] * everywhere[row.indices]
        best = row.indices[np.lexsort((row.indices, -lead))[:TOPIC_WORDS]]
        words[topic, : len(best)] = best
    return words


def corpus_vectors(weights: sparse.csr_matrix, float_type: str = "float32") -> np.ndarray:
    """Unit word vectors by latent semantic analysis; zero for the words that `weights` leaves out."""
    dim = min(VECTOR_DIM, *weights.shape)
    _, _, components = randomized_svd(weights.astype(float_type), dim, n_iter=2, random_state=0)
    return _unit(components.T * (weights.getnnz(0) > 0)[:, None])


def read_vectors(file: Location, words: list[str]) -> np.ndarray:
    """Unit vectors from a GloVe text file, plain or compressed; zero for the words that it lacks."""
    if not file.exists() or file.is_dir():
        raise GiantError(f"no word vectors file at {file}")
    numbers = {word.encode(): number for number, word in enumerate(words)}
    vectors = None
    with io.BufferedReader(file.filesystem.open_input_stream(file.path)) as lines:
        for at, line in enumerate(lines, 1):
            word, _, rest = line.removeprefix(b"\xef\xbb\xbf").partition(b" ")
            # word2vec's text form starts with a line of two counts.
            if word not in numbers or (at == 1 and rest.strip().isdigit()):
                continue
            values = rest.split()
            if vectors is None:
                vectors = np.zeros((len(words), len(values)), np.float32)
            try:
                # Some GloVe files have entries such as `at name@domain.com`, which are not this word.
                if len(values) <= vectors.shape[1] or values[0][-1:].isdigit():
                    vectors[numbers[word]] = np.array(values, np.float32).reshape(vectors.shape[1])
            except ValueError:
                raise GiantError(
                    f"{file}, line {at}: expected a word and {vectors.shape[1]} numbers"
                ) from None
    if vectors is None or not vectors.size or not np.isfinite(vectors).all():
        raise GiantError(f"{file} has no usable vectors for the reviews' words: expected GloVe text")
    return _unit(vectors)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)).astype(np.float32)
