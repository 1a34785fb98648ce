"""Turns the cells that a reader found into typed, clean rows."""

import json
import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from giant_dist.preprocess.columns.layout import Layout
from giant_dist.preprocess.readers.files import Reject, Rows
from giant_dist.preprocess.readers.records import NESTED_VALUE
from giant_dist.preprocess.readers.roles import ITEM_TEXT_ROLES
from giant_dist.preprocess.readers.times import TimeParser
from giant_dist.preprocess.values.cells import BLANKS, as_cells, as_numbers, is_filled, refuse_nested
from giant_dist.preprocess.values.guests import guest_ids
from giant_dist.preprocess.values.ids import MAX_ID_BYTES, ROUNDED_ID, clean_ids
from giant_dist.preprocess.values.rating_scale import SOURCE_SCALE
from giant_dist.preprocess.values.ratings import RatingParser

_NO_TIME = (*BLANKS, "0", "0.0", "-1", "0000-00-00", "0000-00-00 00:00:00")
_NO_RATING = (*BLANKS, "not rated", "unrated", "no rating")
_NESTED = "the {0} is a nested object or list (name one of its fields, as in --columns {0}=NAME.FIELD)"


class ReviewCleaner:
    """Cleans one input's rows, and counts in `dropped` the readable ones that it leaves out."""

    def __init__(self, layout: Layout, date_format: str | None, guest_id: str | None) -> None:
        self.dropped: Counter[str] = Counter()
        self.unexpected_ratings = 0
        """How many ratings were off the source's scale, not counting the 0 that its own files have."""
        self._names, self._guests = layout.columns, guest_ids(layout, guest_id)
        self._source = None if layout.has_own_scale else layout.source
        self._ratings, self._times = RatingParser(), TimeParser(date_format)

    def reset_counts(self) -> None:
        """Forget the rows so far, but not what they have shown of the way that values are written."""
        self.dropped.clear()
        self.unexpected_ratings = 0

    def clean(self, rows: Rows) -> Rows:
        """Return the usable rows, as `user_id`, `item_id`, `rating`, `time` (milliseconds) and `text`."""
        size = len(rows.table)
        for role, name in self._names.items():
            refuse_nested(rows.table[role].type, name, is_text=role == "text")
        cells = {role: as_cells(rows.table[role]) for role in self._names}
        users, rounded_users = clean_ids(cells["user"], self._names["user"])
        items, rounded_items = clean_ids(cells["item"], self._names["item"])
        texts = _texts(cells["text"]) if "text" in cells else pa.repeat("", size)
        ratings = times = np.full(size, np.nan)
        lengths = np.array([pc.binary_length(users), pc.binary_length(items)])
        unreadable = {
            f"an id is longer than {MAX_ID_BYTES} bytes": lengths.max(0) > MAX_ID_BYTES,
            ROUNDED_ID: rounded_users | rounded_items,
        }
        for role, values in (("user", users), ("item", items), ("text", texts)):
            unreadable[_NESTED.format(role)] = _is_nested(values)
        unwanted = {"no_user_or_item": lengths.min(0) == 0}
        if self._guests:
            unwanted["no_user_or_item"] |= np.asarray(pc.is_in(pc.ascii_lower(users), pa.array(self._guests)))
        if "rating" in cells:
            ratings = self._ratings.parse(cells["rating"])
            is_unrated = ~(np.abs(ratings) < np.finfo(np.float32).max)
            problem = "the rating is not a number (name another column, or none, with --columns rating=)"
            unreadable[problem] = is_filled(cells["rating"], is_unrated, _NO_RATING)
            if self._source:
                unwanted["rating_off_scale"] = (ratings < SOURCE_SCALE[0]) | (ratings > SOURCE_SCALE[1])
                self.unexpected_ratings += int(np.count_nonzero(ratings[unwanted["rating_off_scale"]]))
        if "time" in cells:
            times = self._times.parse(cells["time"], as_numbers(cells["time"]))
            problem = "the time is not a date (give its --date-format, or leave it out with --columns time=)"
            unreadable[problem] = is_filled(cells["time"], np.isnan(times), _NO_TIME)

        keep, rejects = np.ones(size, bool), list(rows.rejects)
        for problem, faulty in unreadable.items():
            if (faulty := faulty & keep).any():
                rejects += _rejects(rows.table.select([*self._names]).filter(faulty), problem)
                keep &= ~faulty
        for reason, faulty in unwanted.items():
            self.dropped[reason] += int((faulty & keep).sum())
            keep &= ~faulty
        table = pa.table(
            {
                "user_id": users,
                "item_id": items,
                "rating": pa.array(ratings, mask=np.isnan(ratings)).cast(pa.float32(), safe=False),
                "time": pa.array(np.nan_to_num(times).astype(np.int64), mask=np.isnan(times)),
                "text": texts,
            }
        )
        return Rows(table if keep.all() else table.filter(keep), rejects)


def clean_metadata(layout: Layout, rows: Rows) -> Rows:
    """Return `item_id` and each of `ITEM_TEXT_ROLES` or null, for the items that have some text."""
    refuse_nested(rows.table["item"].type, layout.columns["item"])
    ids, is_rounded = clean_ids(as_cells(rows.table["item"]), layout.columns["item"])
    texts = dict.fromkeys(ITEM_TEXT_ROLES, pa.nulls(len(ids), pa.string()))
    for role in texts.keys() & rows.table.column_names:
        cells = _texts(as_cells(rows.table[role]))
        if role == "categories" and layout.columns[role].endswith(":token_seq"):  # RecBole's lists of words
            cells = pc.if_else(pc.match_substring(cells, ","), cells, pc.replace_substring(cells, " ", "\n"))
        texts[role] = _clean_titles(cells) if role == "title" else _clean_details(cells)
    lengths = np.asarray(pc.binary_length(ids))
    keep = (lengths > 0) & (lengths <= MAX_ID_BYTES) & ~is_rounded
    keep &= np.any([cells.is_valid() for cells in texts.values()], axis=0)
    rejects = rows.rejects + _rejects(pa.table({"item": ids}).filter(is_rounded), ROUNDED_ID)
    return Rows(pa.table({"item_id": ids, **texts}).filter(keep), rejects)


def _rejects(rows: pa.Table, problem: str) -> list[Reject]:
    return [Reject(problem, json.dumps(row, ensure_ascii=False, default=str)) for row in rows.to_pylist()]


def _is_nested(cells: pa.Array) -> np.ndarray:
    """Return which cells stand for an object, or spell one out, as a CSV that was saved from JSON does."""
    nested = np.array(pc.starts_with(cells, "{"))
    if nested.any():
        pattern = rf"(?s)^({re.escape(NESTED_VALUE)}|\{{u?['\"][^'\"]+['\"]:.*\}}$)"
        nested[nested] = pc.match_substring_regex(cells.filter(nested), pattern)
    return nested


def _clean_titles(cells: pa.Array) -> pa.Array:
    # Many titles of Amazon 2018 are scraps of the product page's code.
    return pc.if_else(pc.match_substring_regex(cells, r"^$|^<span|^var aPageStart"), None, cells)


def _clean_details(cells: pa.Array) -> pa.Array:
    # A list in a CSV is Python's spelling of it, where `\n` would run into the next word.
    listed = pc.match_substring_regex(cells, r"^\[+['\"]")
    unescaped = pc.replace_substring_regex(cells.filter(listed), r"\\([nrt]|x\w\w|u\w{4})", " ")
    cells = pc.replace_with_mask(cells, listed, unescaped)
    return pc.if_else(is_filled(cells, np.asarray(pc.match_substring_regex(cells, r"[\pL\pN]"))), cells, None)


def _texts(cells: pa.Array) -> pa.Array:
    """Return the texts with LF for line ends and with composed accents, whichever system saved them."""
    texts = cells.cast(pa.string()).fill_null("")
    data = texts.buffers()[2].to_pybytes() if len(texts) else b""
    if b"\r" in data:
        texts = pc.replace_substring(pc.replace_substring(texts, "\r\n", "\n"), "\r", "\n")
    # These bytes start the combining accents, and the kana and Hangul parts, that macOS stores decomposed.
    if any(lead in data for lead in (b"\xcc", b"\xcd", b"\xe1", b"\xe3")):
        decomposed = pc.match_substring_regex(texts, r"[\x{300}-\x{36f}\x{1100}-\x{11ff}\x{3099}\x{309a}]")
        texts = pc.replace_with_mask(texts, decomposed, pc.utf8_normalize(texts.filter(decomposed), "NFC"))
    return texts
