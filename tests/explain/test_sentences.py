import re

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from giant_dist.explain.sentences import MAX_CHARACTERS, count_flaws, split_sentences

END = re.compile(
    r"""
    [.!?\u3002\uff01\uff1f]
    (?:
        (?<=[.!?])(?<!\b[DM]r.)(?<!\bMrs.)(?<!\b[SF]t.)(?<!\bvs.)(?<!\be\.g.)(?<!\bi\.e.)(?<!\b[A-Z].)
        [.!?]{0,7} ["')\u201d]? (?=\s)
      | (?<=[a-z0-9)"][.!?]) [.!?]{0,7} (?=[A-Z][a-z' ])
      | (?<![.!?])
    )
    """,
    re.VERBOSE,
)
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
        (" ... \n", []),
    ],
)
def test_split_sentences(review, sentences):
    assert sentences_of(review) == [sentences]


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), max_size=4))
def test_sentences_equal_a_regular_expression(reviews):
    cut = (END.sub(lambda end: end[0] + "\n", review).split("\n") for review in reviews)
    assert sentences_of(*reviews) == [worded(map(str.strip, lines)) for lines in cut]


def test_only_the_start_of_a_huge_review_is_read():
    assert sentences_of("\xe9" * 2 * MAX_CHARACTERS, "Next.") == [["\xe9" * MAX_CHARACTERS], ["Next."]]


def test_flaws():
    flaws = {"It holds well.": 0, "But it holds.": 1, "it holds": 2, "It holds,and more.": 1, "- Cheap": 2}
    assert count_flaws(pa.array(flaws)).tolist() == list(flaws.values())
