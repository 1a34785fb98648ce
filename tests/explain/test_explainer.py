import gzip

import numpy as np
import pyarrow as pa
import pytest

from giant_dist.errors import GiantError
from giant_dist.explain.explainer import Explainer, Quote
from giant_dist.explain.topics import read_vectors, tf_idf, topic_words
from giant_dist.formats.arrays import Ragged
from giant_dist.formats.storage import Location

WORDS = ["the", "tone", "price", "box"]
TEXTS = [
    "My own words on the tone here.",
    "It came in a box today. The tone is what I like. A tone to match the price.",
    "What a price for all this. Too short, price.",
    "The tone suits another kind of user.",
]


def explainer(user_topics, review_topics):
    arrays = {
        "review_user": np.arange(4),
        "review_topic": np.array(review_topics),
        "user_topic": np.array(user_topics),
        "item_topic": np.array([1, -1]),
        "topic_words": np.array([[1, -1], [2, -1], [3, -1]]),
        "word_vectors": np.eye(4, dtype=np.float32)[:, 1:],
    }
    arrays |= Ragged(np.arange(4), np.array([0, 4, 4])).arrays("reviews_by_item")
    for name, strings in (("text", TEXTS), ("words", WORDS)):
        arrays |= Ragged.of_bytes(pa.array(strings)).arrays(name)
    return Explainer(arrays)


def test_section_v_worked_by_hand():
    assert explainer([0, 0, 2, 2], [1, 0, 1, 0]).quotes(0, 0) == [
        Quote("The tone is what I like.", 1, "like_minded"),
        Quote("A tone to match the price.", 1, "like_minded"),
        Quote("What a price for all this.", 2, "item_topic"),
    ]


def test_empty_pools_fall_back_and_say_so():
    quotes = explainer([0, 2, 2, 2], [1, 0, 0, 0]).quotes(0, 0)
    assert [(quote.author, quote.source) for quote in quotes] == [
        (author, "other_reviews") for author in (1, 3, 2)
    ]


def test_an_item_without_reviews_has_no_quotes():
    assert explainer([0] * 4, [0] * 4).quotes(0, 1) == []


def test_topic_words_mark_their_cluster_and_are_no_stop_words():
    reviews = Ragged(np.array([0, 1, 3, 0, 1, 3, 0, 2, 3]), np.array([0, 3, 6, 9]))
    nobody = np.full(3, -1)
    words = topic_words(tf_idf(reviews, WORDS), [np.array([0, 0, 1]), nobody, nobody], 3)
    assert words[:, :3].tolist() == [[1, 3, -1], [2, 3, -1], [-1, -1, -1]]


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf", b"3 2\n"])
def test_glove_text(tmp_path, start):
    (tmp_path / "v.gz").write_bytes(
        gzip.compress(start + b"tone 3 4\r\nother 1 1\nbox x@y.z 9 9\nbox 0 -2\n")
    )
    vectors = read_vectors(Location.of(tmp_path / "v.gz"), WORDS)
    np.testing.assert_allclose(vectors, [[0, 0], [0.6, 0.8], [0, 0], [0, -1]])


@pytest.mark.parametrize(
    ("content", "message"),
    [("tone 1 2\nbox 1\n", "line 2"), ("a,b\n", "no usable"), ("tone nan 1", "no usable")],
)
def test_bad_glove_text_names_the_cause(tmp_path, content, message):
    (tmp_path / "v.txt").write_text(content)
    with pytest.raises(GiantError, match=message):
        read_vectors(Location.of(tmp_path / "v.txt"), WORDS)
