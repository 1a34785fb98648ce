"""Step 1: converts each input, once, into clean Arrow parts that any number of tasks can read."""

import json
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial, reduce
from itertools import islice
from typing import cast

import pyarrow as pa
import pyarrow.compute as pc

from giant_dist.data.dataset import DATASET
from giant_dist.errors import GiantError, WriteError
from giant_dist.preprocess.columns.layout import Layout
from giant_dist.preprocess.columns.names import NoColumnsError
from giant_dist.preprocess.hashing import hash_strings
from giant_dist.preprocess.parts import Scratch
from giant_dist.preprocess.readers.delimited import Delimited
from giant_dist.preprocess.readers.files import GZIP_ERRORS, READ_ERRORS, InputFile, Reject, Rows
from giant_dist.preprocess.readers.pieces import unpack_into_pieces
from giant_dist.preprocess.readers.tables import Input, InputTable
from giant_dist.preprocess.steps.tally import ConversionReport, Tally
from giant_dist.preprocess.values.cleaning import ReviewCleaner, clean_metadata
from giant_dist.preprocess.values.rating_scale import Scale, count_ratings, keep_on_scale
from giant_dist.storage.location import Location, digest

SHARD_BYTES = 96 << 20
_SIGNS_OF_DAMAGE = re.compile(
    "truncated|inflate|decompress|footer|ended before|corrupt|not a zip|bad crc|invalid position"
)


Problem = GiantError | WriteError
"""A task returns it, since raising it would stop the other inputs' tasks."""


@contextmanager
def naming_errors(file: Input) -> Iterator[None]:
    """Turn whatever goes wrong in reading the file into a message that names it."""
    try:
        yield
    except WriteError:
        raise
    except READ_ERRORS as error:
        damaged = not isinstance(error, GiantError) and _SIGNS_OF_DAMAGE.search(str(error).lower())
        hint = (
            "it is cut short or damaged; fetch it again. "
            if damaged or isinstance(error, GZIP_ERRORS)
            else ""
        )
        kind = NoColumnsError if isinstance(error, NoColumnsError) else GiantError
        raise kind(f"{file}: {hint}{error}") from None


@dataclass(frozen=True)
class Conversion:
    """The task of converting one input. Its result is reused while the input and its layout are the same."""

    file: Input
    layout: Layout
    date_format: str | None
    guest_id: str | None
    scratch: Scratch
    name: str
    input_bytes: int
    """An estimate of the input's uncompressed size."""

    @classmethod
    def of(
        cls,
        file: Input,
        layout: Layout,
        date_format: str | None,
        scratch: Scratch,
        guest_id: str | None = None,
    ) -> "Conversion":
        encoding = file.encoding if isinstance(file, InputFile) else None
        name = digest(file.version, encoding, repr(layout), date_format, guest_id, DATASET.version)
        return cls(file, layout, date_format, guest_id, scratch, name, file.uncompressed_bytes())

    @property
    def _pieces(self) -> Location:
        return self.scratch.folder / self.name / "pieces"

    @property
    def _report_file(self) -> Location:
        return self.scratch.folder / self.name / "converted.json"

    def report(self) -> ConversionReport | None:
        """Return the report, or None until the whole file is converted."""
        return ConversionReport(**self._report_file.read_json()) if self._report_file.exists() else None

    def copy_unreadable(self, folder: Location) -> None:
        """Copy the files of the rows that could not be read into `folder`."""
        report = self.report()
        for number, name in enumerate(report.reject_files if report else ()):
            (self.scratch.folder / name).copy_to(folder / f"{self.name}-{number:06}.jsonl")

    def run(self) -> Problem | None:
        """Convert the whole input in one task."""
        return self.finish([self._attempt(lambda: self._convert(self._read(), ()))])

    def unpack(self) -> list[InputFile] | Problem:
        """Cut a huge file into pieces, each of which is a task for `convert_piece`."""
        file = self.file
        assert isinstance(file, InputFile)
        return self._attempt(lambda: list(unpack_into_pieces(file, self.layout, self._pieces)))

    def convert_piece(self, piece: InputFile, is_first: bool) -> Tally | Problem:
        layout = self.layout
        if isinstance(layout.format, Delimited) and not is_first:
            layout = replace(layout, format=replace(layout.format, first_line=0))
        return self.convert_rows(layout.read(piece, layout.rivals))

    def convert_rows(self, blocks: Iterable[Rows]) -> Tally | Problem:
        """Convert some of the input's rows. Its first rows decide how dates and ratings are written."""
        return self._attempt(lambda: self._convert(blocks, islice(self._read(), 1)))

    def finish(self, tallies: Sequence[Tally | Problem]) -> Problem | None:
        """Judge the input by the tallies of all its rows, in their order, and write its report."""
        self._pieces.delete()
        if problem := next((each for each in tallies if not isinstance(each, Tally)), None):
            return problem
        whole = reduce(Tally.merge, cast(list[Tally], tallies), Tally(self.layout, self.guest_id))
        return self._attempt(lambda: self._report_file.write_json(asdict(whole.report())))

    def _attempt[Result](self, work: Callable[[], Result]) -> Result | Problem:
        try:
            with naming_errors(self.file):
                return work()
        except (GiantError, WriteError) as error:
            return error

    def _read(self) -> Iterator[Rows]:
        if isinstance(self.file, InputTable):
            return self.file.read()
        return self.layout.read(self.file, self.layout.rivals)

    def _convert(self, blocks: Iterable[Rows], examples: Iterable[Rows]) -> Tally:
        """Clean and save the `blocks`. The `examples` are cleaned before them, and are thrown away."""
        tally, cleaner = (
            Tally(self.layout, self.guest_id),
            ReviewCleaner(self.layout, self.date_format, self.guest_id),
        )
        has_reviews = "user" in self.layout.positions
        clean = cleaner.clean if has_reviews else partial(clean_metadata, self.layout)
        for example in examples:
            clean(example)
        cleaner.reset_counts()
        # A Spark partition may come in another order when its task is repeated, so attempts never mix.
        attempt = f"{self.name}/{uuid.uuid4().hex}"
        pending: list[pa.Table] = []
        for number, found in enumerate(blocks):
            rows = clean(found)
            if has_reviews:
                tally.rivals.add(found.table)
                tally.guests.add(rows.table["user_id"])
                tally.ratings += count_ratings(rows.table["rating"])
            tally.seen += len(found.table) + len(found.rejects)
            pending.append(rows.table)
            if sum(table.nbytes for table in pending) >= SHARD_BYTES:
                self._save_part(attempt, pending, tally)
            if rows.rejects:
                self._save_rejects(attempt, number, rows.rejects, tally)
        self._save_part(attempt, pending, tally)
        tally.dropped += cleaner.dropped
        tally.unexpected_ratings = cleaner.unexpected_ratings
        return tally

    def _save_part(self, name: str, pending: list[pa.Table], tally: Tally) -> None:
        if not any(map(len, pending)):
            return
        part = pa.concat_tables(pending).combine_chunks()
        pending.clear()
        if "text" in part.column_names:
            part = part.append_column("text_hash", pa.array(hash_strings(part["text"])))
            part = part.append_column("text_bytes", pc.binary_length(part["text"]))
        self.scratch.save(name, len(tally.parts), part)
        tally.parts.append((name, len(tally.parts), part.nbytes))
        tally.kept += len(part)

    def _save_rejects(self, name: str, number: int, rejects: list[Reject], tally: Tally) -> None:
        lines = (json.dumps({"file": str(self.file), **asdict(reject)}) + "\n" for reject in rejects)
        tally.reject_files.append(f"{name}/unreadable-{number}.jsonl")
        (self.scratch.folder / tally.reject_files[-1]).write_bytes("".join(lines).encode())
        tally.add_rejects(rejects)


@dataclass(frozen=True)
class Shard:
    """Converted parts that one task reads together. All are of one given split."""

    scratch: Scratch
    parts: list[tuple[str, int]]
    split: int
    scale: Scale | None
    """A rating outside it is read as none. It is known only once all inputs are converted."""

    def load(self, *columns: str) -> pa.Table:
        rows = pa.concat_tables(self.scratch.load(name, number, *columns) for name, number in self.parts)
        return keep_on_scale(rows, self.scale) if self.scale and "rating" in rows.column_names else rows


def group_into_shards(
    converted: Sequence[tuple[Conversion, ConversionReport]], split: int = 0, scale: Scale | None = None
) -> list[Shard]:
    """Return the parts in shards, so that a thousand small files do not cost a thousand tasks a step."""
    shards: list[Shard] = []
    free_bytes = 0
    for conversion, report in converted:
        for name, number, size in report.parts:
            if size > free_bytes:
                shards.append(Shard(conversion.scratch, [], split, scale))
                free_bytes = SHARD_BYTES
            shards[-1].parts.append((name, number))
            free_bytes -= size
    return shards
