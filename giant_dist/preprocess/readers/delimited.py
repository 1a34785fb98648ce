"""Reads CSV, TSV and other delimited text.

Arrow parses a block whose quoting is well formed. It would let a stray quote swallow the rows after it,
so any other block goes to Python's strict parser, which loses only the row at fault.
"""

import csv
import io
import re
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from giant_dist.errors import GiantError
from giant_dist.preprocess.columns.names import AMAZON_TSV, count_known_roles, source_of
from giant_dist.preprocess.readers.files import MAX_ROW_BYTES, InputFile, Reject, Rows, decode

_MAX_ROWS_ABOVE_HEADER = 30
_DOUBLE_COLON = "\x1f"
"""It stands in for the `::` of MovieLens, since the parsers take a delimiter of one character."""
_FIELD_LIMIT_LOCK = threading.Lock()
"""The csv module has one limit on a field's size for the whole process, so threads take turns to raise it."""


_Record = tuple[list[str] | None, int, int]
"""A row's cells, or None if its quoting is broken, and the lines at which it starts and stops."""


@dataclass(frozen=True)
class Delimited:
    delimiter: str
    quoted: bool = True
    escape: str | None = None
    names: tuple[str, ...] = ()
    """The header, or the first row of a file that has none."""
    has_header: bool = False
    first_line: int = 0

    @classmethod
    def detect(cls, head: str, chosen: Mapping[str, str]) -> "Delimited | None":
        """Return the dialect and the header of the table that starts in `head`, if there is one."""
        if head.startswith("%%MatrixMarket"):
            return _matrix_market(_lines(head))
        delimiter = _delimiter(_lines(head)[:_MAX_ROWS_ABOVE_HEADER], chosen)
        dialects = [cls(delimiter, quoted=delimiter != _DOUBLE_COLON)]
        dialects += [cls(delimiter, escape="\\")] * ('\\"' in head)
        dialects += [cls(delimiter, quoted=False)] * (delimiter == "\t" and '"' in head)
        _, best = max(
            (dialect._with_header(head, chosen) for dialect in dialects), key=lambda trial: trial[0]
        )
        if delimiter == "\t" and source_of(best.names) == AMAZON_TSV:
            return replace(best, quoted=False, escape=None)
        return best if len(best.names) >= 2 else None

    def _with_header(self, head: str, chosen: Mapping[str, str]) -> tuple[int, "Delimited"]:
        """Return how many rows fit the header in this dialect, and a copy of the dialect with that header."""
        records = self._records(_lines(self._delimit(head)))
        rows = [(cells, stop) for cells, _, stop in records if cells and any(map(str.strip, cells))]
        if not rows:
            return 0, self
        header, stop = max(rows[:_MAX_ROWS_ABOVE_HEADER], key=lambda row: count_known_roles(row[0], chosen))
        if not (has_header := self.delimiter != " " and count_known_roles(header, chosen) >= 2):
            width = Counter(len(cells) for cells, _ in rows).most_common(1)[0][0]
            (header, stop), *rest = [row for row in rows if len(row[0]) == width]
            has_header = count_known_roles(header, chosen) >= 2 or _looks_like_header(header, rest)
        names = tuple(cell.strip() for cell in header)
        found = replace(self, names=names, has_header=has_header, first_line=stop if has_header else 0)
        # Quotes around ids show that a TSV is quoted, though it splits just as evenly without them.
        return sum(
            found._has_row_width(cells) and (self.quoted or sum(cell[:1] == '"' for cell in cells) < 2)
            for cells, _ in rows
        ), found

    def _delimit(self, text: str) -> str:
        return text.replace("::", _DOUBLE_COLON) if self.delimiter == _DOUBLE_COLON else text

    def _has_row_width(self, cells: list[str]) -> bool:
        return len(cells) >= len(self.names) and not any(cells[len(self.names) :])

    def _records(self, lines: list[str], is_last: bool = True) -> list[_Record]:
        """Return the records. Unless `is_last`, they stop before one that may go on in the next block."""
        with _FIELD_LIMIT_LOCK:
            callers_limit = csv.field_size_limit(MAX_ROW_BYTES)
            try:
                return list(self._parse(lines, is_last))
            finally:
                csv.field_size_limit(callers_limit)

    def _parse(self, lines: list[str], is_last: bool) -> Iterator[_Record]:
        start = 0
        while start < len(lines):
            base = start
            reader = csv.reader(
                map(lines.__getitem__, range(base, len(lines))),
                delimiter=self.delimiter,
                quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
                escapechar=self.escape,
                skipinitialspace=True,
                strict=True,
            )
            try:
                for cells in reader:
                    yield cells, start, base + reader.line_num
                    start = base + reader.line_num
            except csv.Error:
                if base + reader.line_num == len(lines) and not is_last:
                    return
                yield None, start, start + 1
                start += 1

    def read(self, file: InputFile, positions: Mapping[str, int]) -> Iterator[Rows]:
        unfinished = ""
        for number, block in enumerate(file.blocks()):
            text = unfinished + self._delimit(decode(block))
            if number == 0 and self.first_line:
                text = "".join(_lines(text)[self.first_line :])
            if (table := self._read_with_arrow(text.encode(), positions)) is not None:
                rows, unfinished = Rows(table), ""
            else:
                rows, unfinished = self._read_with_csv_module(text, positions, is_last=False)
            yield rows
        yield self._read_with_csv_module(unfinished, positions, is_last=True)[0]

    def starts_a_row(self, block: bytes) -> bool:
        """Return whether a block surely starts with a row, and not with a later line of a quoted text.

        Read from inside a text, its quotes would be out of step, and its rows of the wrong width.
        """
        if not self.quoted:
            return True
        # The block may end inside a text, so it is also tried without the line that may open one.
        ends = (len(block), block.rfind(b"\n", 0, block.rfind(b'"')) + 1)
        return any(end and self._read_with_arrow(block[:end], {"any": 0}) is not None for end in ends)

    def _read_with_arrow(self, block: bytes, positions: Mapping[str, int]) -> pa.Table | None:
        """Return the block's columns, or None if it needs the strict parser."""
        if self.quoted and b'"' in block:
            end = rf"\x{ord(self.delimiter):02x}\r\n"
            cell = rf'(?:(?:"[^"]*")+|[^"{end}]*)'
            if not pc.match_substring_regex(pa.scalar(block), rf"\A(?:{cell}[{end}])*{cell}\z").as_py():
                return None
        if self.escape or self.delimiter == " ":
            return None
        wanted = {role: str(position) for role, position in positions.items()}
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(block),
                arrow_csv.ReadOptions(
                    use_threads=False,
                    block_size=len(block) + 1,
                    column_names=[*map(str, range(len(self.names)))],
                ),
                arrow_csv.ParseOptions(
                    delimiter=self.delimiter, quote_char=self.quoted and '"', newlines_in_values=True
                ),
                arrow_csv.ConvertOptions(
                    include_columns=[*set(wanted.values())],
                    column_types=dict.fromkeys(wanted.values(), pa.string()),
                ),
            )
        except pa.ArrowInvalid:
            return None
        table = pa.table({role: table[name] for role, name in wanted.items()})
        # The strict parser tells which of these are empty rows and repeated headers.
        suspects = pa.array(["", self.names[next(iter(positions.values()))]][: 1 + self.has_header])
        return None if pc.any(pc.is_in(pc.utf8_trim_whitespace(table[0]), suspects)).as_py() else table

    def _read_with_csv_module(
        self, text: str, positions: Mapping[str, int], is_last: bool
    ) -> tuple[Rows, str]:
        """Return the rows of `text`, and the start of a row that it leaves unfinished."""
        lines, rows, rejects, stop = _lines(text), [], [], 0
        header = list(self.names) if self.has_header else None
        for cells, start, stop in self._records(lines, is_last):
            if cells is not None and ([*map(str.strip, cells)] == header or not any(map(str.strip, cells))):
                continue
            if cells is not None and self._has_row_width(cells):
                rows.append(cells)
            else:
                problem = (
                    f"{len(cells)} fields, not {len(self.names)}" if cells else "a quote is out of place"
                )
                rejects.append(Reject(problem, "".join(lines[start:stop])))
        columns: dict[str, list[str | None]] = {
            role: [row[at] for row in rows] for role, at in positions.items()
        }
        return Rows.of_strings(columns, rejects), "".join(lines[stop:])


def _delimiter(lines: list[str], chosen: Mapping[str, str]) -> str:
    """Return the delimiter of the first lines. If they have a header, it is one that the header holds."""
    known = [count_known_roles(re.split(r"::|[\t;,|]", line), chosen) for line in lines]
    start = known.index(max(known)) if max(known) >= 2 else 0
    sample = "".join(line[:2000] for line in lines[start:]).replace("\0", "")
    if re.match(r'\s*[^\t;,|"\n]+::', sample):
        return _DOUBLE_COLON
    # Without a header, a row starts with an id, so a later comma or bar is only part of a value.
    first_marks = re.findall(r'^(?:"[^"]*")?[^;,|\n]*([;,|])', sample, re.MULTILINE) + ["\t"] * (
        "\t" in sample
    )
    possible = [each for each in "\t;,|" if each in (lines[start] if max(known) >= 2 else first_marks)] or [
        " "
    ]
    if len(possible) == 1:
        return possible[0]
    from clevercsv import Detector

    dialect = Detector().detect(sample, delimiters=possible)
    return dialect.delimiter if dialect and dialect.delimiter else possible[0]


def _matrix_market(lines: list[str]) -> Delimited:
    """Return the dialect of the entries, which follow the comments and a line with the matrix's size."""
    data = [number for number, line in enumerate(lines) if line.strip() and not line.startswith("%")]
    if len(data) < 2 or not {"coordinate", "general"} <= set(lines[0].lower().split()):
        raise GiantError(
            "a MatrixMarket file must be of the kind `coordinate` and `general`, and have entries"
        )
    first = lines[data[1]]
    return Delimited("\t" if "\t" in first else " ", names=tuple(first.split()), first_line=data[1])


def _lines(text: str) -> list[str]:
    """Return the lines with their ends. Unlike `str.splitlines`, this breaks only at CR and LF."""
    return io.StringIO(text, newline="").readlines()


def _looks_like_header(first: list[str], rest: list[tuple[list[str], int]]) -> bool:
    """Return whether `first` holds no digit, above a column that has one in every row."""
    digit = re.compile(r"\d")
    return (
        bool(rest)
        and not any(map(digit.search, first))
        and any(all(map(digit.search, column)) for column in zip(*(cells for cells, _ in rest), strict=True))
    )
