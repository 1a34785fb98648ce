"""Notices a user id that stands for everyone who has none, such as the 0 that shops give to guests."""

import shlex
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from giant_dist.errors import GiantError
from giant_dist.preprocess.columns.layout import Layout
from giant_dist.preprocess.values.cells import BLANKS

_GUEST_NAMES = ["guest", "anonymous", "a customer", "amazon customer", "[deleted]"]
"""No one person goes by these ids."""
PLACEHOLDERS = [*_GUEST_NAMES, *BLANKS[1:], "0", "-1", "unknown", "anon", "undefined", "deleted", "customer"]
"""These ids may stand for one person or for many."""
_MIN_ROWS = 10
_TIMES_THE_BUSIEST = 3


def guest_ids(layout: Layout, given: str | None) -> list[str]:
    """Return the user ids whose rows have no user, with ASCII letters in lower case."""
    if given == "":
        return []
    usual = [layout.source.anonymous] if layout.source else _GUEST_NAMES
    return [*filter(None, usual), *([given.encode().lower().decode()] if given else [])]


class GuestCheck:
    """Refuses an input in which a placeholder has far more rows than any other user."""

    def __init__(self, layout: Layout, guest_id: str | None) -> None:
        self._is_needed = guest_id is None and not layout.source
        self._placeholders: Counter[str] = Counter()
        self._busiest = 0
        """The sum of the busiest other user's rows, over the blocks that have a placeholder."""

    def add(self, users: pa.ChunkedArray) -> None:
        if not self._is_needed:
            return
        is_placeholder = pc.is_in(pc.ascii_lower(users), pa.array(PLACEHOLDERS))
        if pc.any(is_placeholder).as_py():
            self._placeholders.update(users.filter(is_placeholder).to_pylist())
            others = pc.value_counts(users.filter(pc.invert(is_placeholder)))
            self._busiest += pc.max(others.field("counts")).as_py() or 0

    def merge(self, other: "GuestCheck") -> None:
        self._placeholders += other._placeholders
        self._busiest += other._busiest

    def check(self) -> None:
        for user, rows in self._placeholders.most_common(1):
            if rows >= _MIN_ROWS and rows > _TIMES_THE_BUSIEST * self._busiest:
                raise GiantError(
                    f"the user {user} has {rows:,} rows, far more than any other, so it may stand for all "
                    f"guests. Drop its rows with --guest-id={shlex.quote(user)}, or keep it as one person "
                    "with --guest-id=''"
                )
