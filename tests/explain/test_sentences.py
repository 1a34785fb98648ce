import re

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from giant_dist.data.words import Vocabulary, split_words
from giant_dist.explain.fitness import FIT, HEDGED, PRIVATE, UNFIT, have_headlines, judge_form
from giant_dist.explain.sentences import MAX_CHARACTERS, split_sentences
from giant_dist.explain.sentiment import fit_sentiment, sentiments

PIECES = [*".!?\"') \n\xa0\u201d\u3002\xe9aB7", "It", "Dr", "Mrs", "e.g", "vs", "good"]


def worded(sentences):
    return [sentence for sentence in sentences if any(map(str.isalnum, sentence))]


def sentences_of(*reviews):
    found = [[] for _ in reviews]
    texts, owners = split_sentences(pa.array(reviews, pa.string()))
    for text, owner in zip(texts.to_pylist(), owners, strict=True):
        found[owner].append(text)
    return [worded(each) for each in found]


@pytest.mark.parametrize(
    ("review", "sentences"),
    [
        ("Good. Really good! Is it?", ["Good.", "Really good!", "Is it?"]),
        ("It held up over time.It's her best", ["It held up over time.", "It's her best"]),
        ("A 3.5 mm jack from amazon.com, said Dr. No.", ["A 3.5 mm jack from amazon.com, said Dr. No."]),
        ("One<br /><br />&quot;Two&quot; &amp; <b>three</b>", ["One", '"Two" & three']),
        ("if a <b and c> d", ["if a <b and c> d"]),
        ('He said "fine." So it is...', ['He said "fine."', "So it is..."]),
        ("Es kam z. B. Montag an. Gut.", ["Es kam z. B. Montag an.", "Gut."]),
        ("यह अच्छा है। मुझे पसंद है।", ["यह अच्छा है।", "मुझे पसंद है।"]),
        (" ... \n", []),
    ],
)
def test_split_sentences(review, sentences):
    assert sentences_of(review) == [sentences]


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), max_size=4))
def test_a_review_is_split_alike_in_any_batch_and_loses_no_letter(reviews):
    found = sentences_of(*reviews)
    assert found == [sentences_of(review)[0] for review in reviews]
    for review, sentences in zip(reviews, found, strict=True):
        assert re.findall(r"\w", "".join(sentences)) == re.findall(r"\w", review)


def test_only_the_start_of_a_huge_review_is_read():
    assert sentences_of("\xe9" * 2 * MAX_CHARACTERS, "Next.") == [["\xe9" * MAX_CHARACTERS], ["Next."]]


FORMS = {
    FIT: [
        "It holds well.",
        "Die Verpackung ist stabil!",
        "यह अच्छा है।",
        "ชอบมาก",
        "I love how it holds.",
        "Best 3.5 mm plug of 2019.",
    ],
    HEDGED: ["It doesn't hold.", "It holds, but it is heavy."],
    UNFIT: [
        *("But it holds.", "it holds.", "It holds", "It holds,and more.", "- Cheap.", "It also holds well."),
        *("Perfect hotel Had a great stay.", "I know this will read as a generic review.", "Is it good?"),
        *(
            "I have played for 25 years.",
            "Needed cables.",
            "It suits both of them.",
            "It heldThe rest broke.",
        ),
        *("My old one broke.", "Lovely showReview(17, 'full');"),
    ],
    PRIVATE: [
        *(
            "Call me on 555-0100.",
            "Ring +44 (20) 7946 0958.",
            "Mail ann@example.org now.",
            "See www.example.de.",
        ),
        *("Get it at example.com.", "See https://a.b/c.", "Mail ann (at) example dot com.", "See bit.ly/x."),
    ],
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(form):
    assert judge_form(pa.array(FORMS[form])).tolist() == [form] * len(FORMS[form])


def test_where_many_of_an_items_reviews_start_with_a_headline_all_are_taken_to():
    openings = pa.array(["Perfect hotel Had a great stay.", "Nice hotel Nicely located.", "It holds well."])
    assert have_headlines(openings, np.array([0, 0, 1])).tolist() == [True, True, False]


def test_thai_is_split_into_words():
    assert split_words(pa.array(["สินค้าดีมาก ส่งเร็ว"])).words.to_pylist() == ["สินค้า", "ดี", "มาก", "ส่ง", "เร็ว"]


def test_the_sentiment_model_learns_negation_from_ratings():
    kinds = {"It is good.": 1, "It is not bad.": 1, "It is bad.": -1, "It is not good.": -1}
    words, texts = ["it", "is", "not", "good", "bad"], [*kinds]
    praise, complaints = pa.array(texts[:2] * 200), pa.array(texts[2:] * 200)
    arrays = fit_sentiment(praise, complaints, complaints, words)
    found = sentiments(Vocabulary(words).encode(pa.array(kinds)), arrays)
    assert np.sign(found).tolist() == [*kinds.values()]
