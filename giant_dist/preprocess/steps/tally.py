"""What converting has seen of an input, and the checks that need all of it."""

from collections import Counter
from dataclasses import dataclass, field

from giant_dist.errors import GiantError
from giant_dist.preprocess.columns.layout import Layout
from giant_dist.preprocess.columns.rivals import RivalCheck
from giant_dist.preprocess.readers.files import Reject
from giant_dist.preprocess.readers.parquet import Parquet
from giant_dist.preprocess.values.guests import GuestCheck
from giant_dist.preprocess.values.rating_scale import SOURCE_SCALE

_TOLERATED_ROWS = 10
_TOLERATED_FRACTION = 0.01
_GIVE_UP_AFTER_ROWS = 10_000
_EXAMPLES = 3


def is_tolerable(rows: int, among: int) -> bool:
    """Return whether so many faulty rows are accidents, and not a sign that the file was misread."""
    return rows <= max(min(_TOLERATED_ROWS, among / 3), among * _TOLERATED_FRACTION)


@dataclass
class ConversionReport:
    """The parts that one input became, and the count of its rows."""

    parts: list[tuple[str, int, int]] = field(default_factory=list)
    """Each part's name and number in the scratch folder, and its size in bytes."""
    rows: int = 0
    dropped: dict[str, int] = field(default_factory=dict)
    ratings: dict[str, int] = field(default_factory=dict)
    """How often each rating occurs."""
    reject_files: list[str] = field(default_factory=list)
    """Where in the scratch folder the unreadable rows are."""

    @property
    def read(self) -> int:
        return self.rows + sum(self.dropped.values())


class Tally:
    """If several tasks convert pieces of one input, their tallies are added up before anything is judged."""

    def __init__(self, layout: Layout, guest_id: str | None) -> None:
        self._layout = layout
        self.rivals, self.guests = RivalCheck(layout, guest_id), GuestCheck(layout, guest_id)
        self.parts: list[tuple[str, int, int]] = []
        self.reject_files: list[str] = []
        self.dropped: Counter[str] = Counter()
        self.ratings: Counter[str] = Counter()
        self.seen = self.kept = self.unexpected_ratings = 0
        self._examples: list[Reject] = []

    def add_rejects(self, rejects: list[Reject]) -> None:
        self.dropped["unreadable"] += len(rejects)
        self._examples = (self._examples + rejects)[:_EXAMPLES]
        if self.dropped["unreadable"] > max(_GIVE_UP_AFTER_ROWS, self.seen / 2):
            self._refuse_unreadable()

    def _refuse_unreadable(self) -> None:
        shown = "".join(f"\n  {reject.problem}: {reject.row.strip()[:200]}" for reject in self._examples)
        raise GiantError(
            f"{self.dropped['unreadable']:,} of {self.seen:,} rows are unreadable, such as{shown}"
        )

    def merge(self, later: "Tally") -> "Tally":
        """Add the tally of the rows that come after these, and return the sum."""
        self.rivals.merge(later.rivals)
        self.guests.merge(later.guests)
        self.parts += later.parts
        self.reject_files += later.reject_files
        self.dropped += later.dropped
        self.ratings += later.ratings
        self.seen += later.seen
        self.kept += later.kept
        self.unexpected_ratings += later.unexpected_ratings
        self._examples = (self._examples + later._examples)[:_EXAMPLES]
        return self

    def report(self) -> ConversionReport:
        """Return the report of the whole input, or refuse an input that seems to have been misread."""
        layout, seen, unreadable = self._layout, self.seen, self.dropped["unreadable"]
        if not is_tolerable(unreadable, seen):
            self._refuse_unreadable()
        if not seen and not isinstance(layout.format, Parquet):  # Its writers leave empty parts.
            raise GiantError("it has no rows")
        off_scale = self.dropped["rating_off_scale"]
        if layout.source and (off_scale > seen / 3 or not is_tolerable(self.unexpected_ratings, seen)):
            raise GiantError(
                f"it has the columns of {layout.source.name}, but {off_scale:,} of {seen:,} ratings "
                f"are not from {SOURCE_SCALE[0]} to {SOURCE_SCALE[1]}. "
                f"If the scale is your own, add --columns rating={layout.columns['rating']}"
            )
        self.rivals.check()
        self.guests.check()
        return ConversionReport(
            self.parts, self.kept, dict(+self.dropped), dict(self.ratings), self.reject_files
        )
