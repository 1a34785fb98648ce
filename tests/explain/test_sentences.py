import pytest

from giant_dist.explain.sentences import split_sentences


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
    assert split_sentences(review) == sentences
