"""The data set folder: what preprocessing writes and training reads.

An *id* is the user's own string. A *number* is a row of `users/` or `items/`. Every table is a folder
of Parquet files; where a table is sorted, its files are in order by name.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from giant_dist.data.interactions import COLUMNS, Interactions
from giant_dist.errors import DamagedFileError, GiantError
from giant_dist.storage.folder import Kind, Manifest
from giant_dist.storage.location import Location
from giant_dist.storage.migrations import dataset_batches, is_early_dataset_file

SPLITS = ("train", "valid", "test")
ALL_PARTS = slice(None)
MAX_WORDS = 65_535
"""Tokens are 16-bit numbers of words, counted from 0."""
MAX_WORD_ITEMS = 1_000_000
"""The models that read `item_words` refuse a larger catalogue, so there the table is left empty."""

# A user may have several rows for one item. The one that stands for the user's opinion is the latest rating.
# This column has the number in `SPLITS` of the first split with a row that takes this one's place, or 3.
_REPLACED_IN = ("replaced_in", pa.int8())
_RATINGS = pa.schema(
    [
        ("user", pa.int32()),
        ("item", pa.int32()),
        ("rating", pa.float32()),  # null for a row without one, and in every row of data without ratings
        # The smallest item number among the row's duplicates in its split: `item` itself if it has none.
        ("original", pa.int32()),
        ("timestamp", pa.int64()),  # seconds since 1970, UTC; null if unknown
        _REPLACED_IN,
    ]
)
SCHEMAS = {
    # Every kept row, in any order.
    "reviews": pa.schema(
        [
            ("user_id", pa.string()),
            ("item_id", pa.string()),
            ("rating", pa.float32()),
            ("timestamp", pa.int64()),  # seconds since 1970, UTC; null if unknown
            ("text", pa.string()),  # as written; empty if there is none
            ("split", pa.string()),
            ("user", pa.int32()),
            ("item", pa.int32()),
            _REPLACED_IN,
        ]
    ),
    # Sorted by number, which is the order of the ids' UTF-8 bytes.
    "users": pa.schema([("user", pa.int32()), ("user_id", pa.string())]),
    "items": pa.schema(
        [
            ("item", pa.int32()),
            ("item_id", pa.string()),
            ("title", pa.string()),  # null if there is none
            ("categories", pa.list_(pa.string())),  # distinct, in their given order; empty if none
            # The title, brand, categories, features and description, each on a new line; null if none.
            ("text", pa.string()),
        ]
    ),
    # Sorted by user, then item. Of one pair's rows, the one that stands for the user's opinion is last.
    **{f"ratings/{split}": _RATINGS for split in SPLITS},
    # Training reviews only. Sorted by number: the most frequent word first, ties by spelling.
    "vocabulary": pa.schema([("word", pa.string()), ("count", pa.int64())]),
    # Each training pair's review, if it has a known word, in any order. `tokens` is little-endian uint16.
    "tokens": pa.schema([("user", pa.int32()), ("item", pa.int32()), ("tokens", pa.binary()), _REPLACED_IN]),
    # Items with a known word, in any order: how often each word is in the item's `tokens` and metadata.
    # Both are little-endian int32, and `words` ascends. Numbers past the vocabulary are the metadata's own.
    "item_words": pa.schema([("item", pa.int32()), ("words", pa.binary()), ("counts", pa.binary())]),
}

DATASET = Kind(
    noun="data set",
    format="giant-dist-dataset",
    version=2,
    entries=("reviews", "users", "items", "ratings", "vocabulary", "tokens", "item_words", "unreadable"),
    was_written=is_early_dataset_file,
)


@dataclass(frozen=True)
class Dataset:
    """A finished data set, read table by table."""

    folder: Location
    manifest: Manifest

    @classmethod
    def open(cls, folder: str | Location) -> "Dataset":
        location = Location.of(folder)
        manifest = DATASET.open(location)
        return cls(location, manifest | {"files": DATASET.files(location, manifest)})

    @property
    def fingerprint(self) -> str:
        """A digest of the content: equal data sets have equal fingerprints."""
        return str(self.manifest["fingerprint"])

    def batches(
        self, table: str, columns: Sequence[str], users: slice | None = None, parts: slice = ALL_PARTS
    ) -> Iterator[pa.RecordBatch]:
        """Stream a table in its stored order, in bounded memory. `parts` picks among its files.

        Of a table sorted by user, only the row groups that hold `users` are read, and only their rows pass.
        """
        return dataset_batches(
            self.manifest, partial(self._stored_batches, parts=parts), table, columns, users
        )

    def interactions(self, split: str, users: slice | None = None) -> Iterator[Interactions]:
        """Stream a split's rows with their ratings and times, sorted by user and then item."""
        return map(Interactions.of_batch, self.batches(f"ratings/{split}", COLUMNS, users))

    def _stored_batches(
        self, table: str, columns: Sequence[str], users: slice | None, parts: slice
    ) -> Iterator[pa.RecordBatch]:
        for name in [name for name in self.manifest["files"] if name.startswith(f"{table}/")][parts]:
            try:
                yield from _read_part(self.folder / name, columns, users)
            except (pa.ArrowInvalid, OSError) as error:
                self._check_not_replaced()
                if isinstance(error, FileNotFoundError):
                    raise GiantError(f"the data set at {self.folder} lacks {name}") from None
                if isinstance(error, OSError) and (error.errno or not self.folder.is_local):
                    raise  # The storage failed, and the file may be whole.
                raise DamagedFileError(self.folder / name) from None
        self._check_not_replaced()

    def is_in_place(self) -> bool:
        """Return whether the folder, as this process sees it now, holds this very data set."""
        current = DATASET.manifest_in(self.folder) or {}
        files = self.manifest["files"]
        return current.get("fingerprint") == self.fingerprint and current.get("files", files) == files

    def _check_not_replaced(self) -> None:
        if not self.is_in_place():
            raise GiantError(f"the data set at {self.folder} was replaced while it was read: run this again")

    def table(self, table: str, columns: Sequence[str] | None = None, users: slice | None = None) -> pa.Table:
        """Return a whole table, or the rows of `users` in a table that is sorted by user."""
        names = list(columns or SCHEMAS[table].names)
        return _table(table, names, self.batches(table, names, users))

    def rows(self, table: str, columns: Sequence[str], span: slice) -> pa.Table:
        """Return a range of a table's rows, without ever holding the others."""

        def within() -> Iterator[pa.RecordBatch]:
            start = 0
            for batch in self.batches(table, columns):
                if len(rows := batch[max(span.start - start, 0) : max(span.stop - start, 0)]):
                    yield rows
                start += len(batch)

        return _table(table, columns, within())

    def vocabulary(self) -> list[str]:
        return list(self.table("vocabulary", ["word"])["word"].to_pylist())


def _table(table: str, columns: Sequence[str], batches: Iterator[pa.RecordBatch]) -> pa.Table:
    schema = pa.schema([SCHEMAS[table].field(name) for name in columns])
    return pa.Table.from_batches([batch.cast(schema) for batch in batches], schema)


def _read_part(part: Location, columns: Sequence[str], users: slice | None) -> Iterator[pa.RecordBatch]:
    stored = list(dict.fromkeys([*columns, "user"] if users else columns))
    with pq.ParquetFile(part.path, filesystem=part.filesystem) as file:
        groups = [at for at in range(file.num_row_groups) if _may_hold(file.metadata.row_group(at), users)]
        for batch in file.iter_batches(row_groups=groups, columns=stored) if groups else ():
            if users:
                batch = batch[slice(*batch["user"].to_numpy().searchsorted([users.start, users.stop]))]
            yield batch.select(list(columns))


def _may_hold(group: pq.RowGroupMetaData, users: slice | None) -> bool:
    bounds = group.column(0).statistics
    if not (users and bounds and bounds.has_min_max):
        return True
    return bool(bounds.max >= users.start and bounds.min < users.stop)
