"""Notices that the column which a role took by its name is worse than another whose name suits too."""

import shlex
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from giant_dist.errors import GiantError
from giant_dist.preprocess.columns.layout import Layout
from giant_dist.preprocess.columns.names import is_email, normalize_name
from giant_dist.preprocess.values.cells import as_cells, is_filled
from giant_dist.preprocess.values.guests import PLACEHOLDERS
from giant_dist.preprocess.values.ids import clean_ids

_NAMES_OF_ONE_PERSON = 3
"""One person may sign in a few ways. An address with more names is a stand-in, as for imported reviews."""


class RivalCheck:
    """Refuses an input whose chosen column merges people, or is often empty where a rival is not."""

    def __init__(self, layout: Layout, guest_id: str | None) -> None:
        self._layout, self._guest_id = layout, guest_id
        self._rows = 0
        self._only_in_rival: Counter[str] = Counter()
        self._merged: tuple[str, str, int] | None = None
        """A rival, a user whom it shows to be several people, and their number."""

    def add(self, rows: pa.Table) -> None:
        self._rows += len(rows)
        for key in self._layout.rivals:
            role = key.split()[0]
            chosen, rival = as_cells(rows[role]), as_cells(rows[key])
            self._only_in_rival[key] += int(is_filled(rival, ~is_filled(chosen)).sum())
            if role == "user" and not self._merged:
                self._find_merged(key, chosen, rival)

    def merge(self, later: "RivalCheck") -> None:
        self._rows += later._rows
        self._only_in_rival += later._only_in_rival
        self._merged = self._merged or later._merged

    def _find_merged(self, key: str, cells: pa.Array, rival: pa.Array) -> None:
        name, rival_name = self._layout.columns["user"], self._layout.names[self._layout.rivals[key]]
        if is_email(name) == is_email(rival_name):
            return
        users = clean_ids(cells, name)[0]
        is_placeholder = pc.is_in(pc.ascii_lower(users), pa.array(PLACEHOLDERS))
        # An account keeps its id when its address changes, so among ids only a placeholder merges people.
        is_suspect = pc.if_else(is_placeholder, self._guest_id != "", not normalize_name(name).endswith("id"))
        pairs = pa.table({"user": users, "rival": pc.utf8_lower(rival.cast(pa.string()))}).filter(is_suspect)
        pairs = pairs.filter(~pc.field("user").isin(["", self._guest_id or ""]) & (pc.field("rival") != ""))
        counts = pairs.group_by("user", use_threads=False).aggregate([("rival", "count_distinct")])
        for row in counts.sort_by([("rival_count_distinct", "descending")])[:1].to_pylist():
            user, people = row["user"], row["rival_count_distinct"]
            if people > (_NAMES_OF_ONE_PERSON if is_email(name) else 1):
                self._merged = key, user, people

    def check(self) -> None:
        for key, rows in self._only_in_rival.most_common():
            # A row without an id is lost whole, so fewer of those are enough.
            if rows > 1 and rows > self._rows * (0.1 if key.startswith(("user", "item")) else 0.5):
                self._refuse(key, f"is empty in {rows:,} of {self._rows:,} rows that have a value in")
        if self._merged:
            key, user, people = self._merged
            is_stand_in = user.lower() in PLACEHOLDERS or is_email(self._layout.columns["user"])
            drop = f"drop their rows with --guest-id={shlex.quote(user)}" * (
                is_stand_in and not self._guest_id
            )
            self._refuse(key, f"is {user} for at least {people:,} people, to judge by", drop)

    def _refuse(self, key: str, problem: str, alternative: str = "") -> None:
        role, layout = key.split()[0], self._layout
        chosen, rival = layout.columns[role], layout.names[layout.rivals[key]]
        alternative = alternative or f"keep {chosen} with {layout.option_with({role: chosen})}"
        raise GiantError(
            f"its column {chosen} {problem} {rival}. "
            f"Read that one with {layout.option_with({role: rival})}, or {alternative}"
        )
