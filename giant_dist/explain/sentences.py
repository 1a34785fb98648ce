"""A review's sentences, verbatim apart from markup."""

import html
import re
from itertools import pairwise

MAX_CHARACTERS = 20_000
"""How much of a review is searched for sentences."""

_LINE_BREAK = re.compile(r"<(?:br|/?p|/?li|/?div)\b[^<>]{0,200}>", re.IGNORECASE)
_TAG = re.compile(
    r"</?[a-z][a-z0-9]*(?:\s+[a-z-]+\s*=[^<>]{0,1000})?\s*/?>|\[\[VIDEOID:\w*\]\]", re.IGNORECASE
)
_END = re.compile(
    r"""
      \n
    | (?<!\b[DM]r)(?<!\bMrs)(?<!\b[SF]t)(?<!\bvs)(?<!\be\.g)(?<!\bi\.e)(?<!\b[A-Z])
      [.!?]{1,8} ["')\u201d]? (?=\s)
    | (?<=[a-z0-9)"]) [.!?]{1,8} (?=[A-Z][a-z' ])   # run together, as in Amazon 2014
    | [\u3002\uff01\uff1f]
    """,
    re.VERBOSE,
)


def split_sentences(review: str) -> list[str]:
    text = html.unescape(_TAG.sub("", _LINE_BREAK.sub("\n", review[:MAX_CHARACTERS])))
    ends = [0, *(match.end() for match in _END.finditer(text)), len(text)]
    pieces = (text[start:end].strip() for start, end in pairwise(ends))
    return [piece for piece in pieces if any(character.isalnum() for character in piece)]
