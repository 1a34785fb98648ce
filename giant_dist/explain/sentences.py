"""A review's sentences, verbatim apart from markup."""

import html
import re

MAX_CHARACTERS = 20_000
"""How much of a review is searched for sentences."""

_LINE_BREAK = re.compile(r"<(?:br|/?p|/?li|/?div)\b[^<>]{0,200}>", re.IGNORECASE)
_TAG = re.compile(
    r"</?[a-z][a-z0-9]*(?:\s+[a-z-]+\s*=[^<>]{0,1000})?\s*/?>|\[\[VIDEOID:\w*\]\]", re.IGNORECASE
)
_END = re.compile(
    r"""
    [.!?\u3002\uff01\uff1f]  # A class in front lets the search skip to it.
    (?:
        (?<!\b[DM]r.)(?<!\bMrs.)(?<!\b[SF]t.)(?<!\bvs.)(?<!\be\.g.)(?<!\bi\.e.)(?<!\b[A-Z].)
        [.!?]{0,7} ["')\u201d]? (?=\s)
      | (?<=[a-z0-9)"].) [.!?]{0,7} (?=[A-Z][a-z' ])  # run together, as in Amazon 2014
      | (?<![.!?])
    )
    """,
    re.VERBOSE,
)
_WORD = re.compile(r"[^\W_]")


def split_sentences(review: str) -> list[str]:
    text = review[:MAX_CHARACTERS]
    if "<" in text or "[[" in text:
        text = _TAG.sub("", _LINE_BREAK.sub("\n", text))
    lines = _END.sub(lambda end: end[0] + "\n", html.unescape(text)).split("\n")
    return list(filter(_WORD.search, map(str.strip, lines)))
