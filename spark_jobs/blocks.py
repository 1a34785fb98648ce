"""Arrow tables as Spark's unit of work.

Reviews are held in two ways. A *shard* is a stretch of the converted input, with its text. A *range* is
all the users, or all the items, between two ids. Text stays in its shard from first to last: only
narrow columns travel, as whole Arrow tables through Spark's shuffle, and no row becomes an object in
Python or in the JVM.
"""

import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark import RDD, SparkContext

from giant_dist.formats.dataset import SCHEMAS
from giant_dist.formats.storage import Location

Value = TypeVar("Value")
Result = TypeVar("Result")
Mail = tuple[int, list[pa.Table]]
"""A task's number, with one table for, or from, each task on the other side."""

_ROW_GROUP_ROWS = 1 << 17


def each(context: SparkContext, values: Sequence[Value], task: Callable[[Value], Result]) -> "RDD[Result]":
    """One task for each value."""

    def run(value: Value) -> Result:
        result = task(value)
        # Spark collects garbage after every task, and walking all that is imported takes longer than a
        # small task does.
        gc.collect()
        gc.freeze()
        return result

    return context.parallelize(values, len(values)).map(run)


def exchange(sent: "RDD[Mail]", receivers: int) -> "RDD[Mail]":
    """Deliver every sender's n-th table to receiver n, which gets them in the senders' order."""

    def post(mail: Mail) -> Iterator[tuple[int, tuple[int, bytes]]]:
        for receiver, table in enumerate(mail[1]):
            yield receiver, (mail[0], _pack(table).to_pybytes())

    def receive(receiver: int, letters: Iterable[tuple[int, tuple[int, bytes]]]) -> Iterator[Mail]:
        yield receiver, [pa.ipc.open_file(packed).read_all() for _, (_, packed) in sorted(letters)]

    return sent.flatMap(post).partitionBy(receivers, int).mapPartitionsWithIndex(receive)


def ask(
    questions: "RDD[Mail]", ranges: int, answer: Callable[[int, pa.Table], pa.Table]
) -> "RDD[tuple[int, pa.Table]]":
    """A round trip from the user ranges to the item ranges.

    `answer` sees all that an item range was asked, and gives one row for each row. Each user range gets
    its answers in the order of its questions.
    """

    def reply(mail: Mail) -> Mail:
        return mail[0], _cut(answer(mail[0], pa.concat_tables(mail[1])), [len(table) for table in mail[1]])

    return exchange(exchange(questions, ranges).map(reply), ranges).mapValues(pa.concat_tables)


def add_counts(results: "RDD[dict[str, int]]") -> dict[str, int]:
    """Add up the tasks' counts, name by name."""
    counts = results.collect()
    return {name: sum(task[name] for task in counts) for name in counts[0]}


def address(table: pa.Table, receivers: np.ndarray, count: int) -> list[pa.Table]:
    """One table for each of `count` receivers, given each row's receiver. Rows keep their order."""
    if (np.diff(receivers) < 0).any():
        table = table.take(np.argsort(receivers.astype(np.min_scalar_type(count)), kind="stable"))
    return _cut(table, np.bincount(receivers, minlength=count).tolist())


def _cut(table: pa.Table, sizes: list[int]) -> list[pa.Table]:
    ends = np.cumsum(sizes).tolist()
    return [table.slice(end - size, size) for end, size in zip(ends, sizes, strict=True)]


def range_of(ids: pa.Array | pa.ChunkedArray, bounds: Sequence[str]) -> np.ndarray:
    """How many of the sorted `bounds` are at or below each id: a binary search on whole columns."""
    low, high = np.zeros(len(ids), np.int32), np.full(len(ids), len(bounds), np.int32)
    padded = pa.array([*bounds, ""])
    for _ in range(len(bounds).bit_length()):
        middle = (low + high) // 2
        above = np.asarray(pc.greater_equal(ids, padded.take(middle))) & (low < high)
        low, high = np.where(above, middle + 1, low), np.where(above, high, middle)
    return low


def ranked(ids: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """The distinct ids in the order of their bytes, and each row's position among them."""
    coded = ids.combine_chunks().dictionary_encode()
    order = np.asarray(pc.sort_indices(coded.dictionary))
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    return coded.dictionary.take(order), ranks[np.asarray(coded.indices)]


def starts_of_runs(*columns: np.ndarray) -> np.ndarray:
    """True for each row that differs from the one before it."""
    starts = np.ones(len(columns[0]), bool)
    starts[1:] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return starts


def arrays(table: pa.Table, *names: str) -> list[np.ndarray]:
    return [table[name].to_numpy() for name in names]


def as_binary(values: np.ndarray, offsets: np.ndarray) -> pa.Array:
    """Row `i` is the bytes of `values[offsets[i] : offsets[i + 1]]`."""
    bounds = pa.array(offsets * values.itemsize, pa.int32())
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, [*bounds.buffers(), pa.py_buffer(values)])


def as_ragged(lists: pa.ChunkedArray, dtype: str = "<i4") -> tuple[np.ndarray, np.ndarray]:
    """The values of a column of lists, and int64 offsets that are one more than its rows."""
    lengths = pc.list_value_length(lists).to_numpy()
    values = [np.empty(0, dtype), *(chunk.flatten().to_numpy() for chunk in lists.chunks)]
    return np.concatenate(values, dtype=dtype, casting="unsafe"), np.append(
        0, np.cumsum(lengths, dtype=np.int64)
    )


def order_by(table: pa.Table, *names: str) -> np.ndarray:
    """A stable order, with nulls last."""
    return np.asarray(pc.sort_indices(table, [(name, "ascending") for name in names]), np.int64)


def _pack(table: pa.Table, compression: str | None = None) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as file:
        file.write_table(table)
    return sink.getvalue()


@dataclass(frozen=True)
class Scratch:
    """Tables that one step leaves for a later one, where every executor can reach them.

    A task always writes the same content, all at once, so Spark may run it again after losing it.
    """

    folder: Location

    def save(self, name: str, number: int, table: pa.Table) -> None:
        (self.folder / name / f"{number}.arrow").write_bytes(memoryview(_pack(table, "lz4")))

    def load(self, name: str, number: int, *columns: str) -> pa.Table:
        file = self.folder / name / f"{number}.arrow"
        with file.filesystem.open_input_file(file.path) as stream:
            fields = [*map(pa.ipc.open_file(stream).schema.get_field_index, columns)]
            return pa.ipc.open_file(stream, options=pa.ipc.IpcReadOptions(included_fields=fields)).read_all()


def write_part(dataset: Location, name: str, number: int, columns: dict[str, object]) -> None:
    """Write one file of a data set's table. Only the first is written when it is empty."""
    table = pa.table(columns, SCHEMAS[name])
    if len(table) or number == 0:
        sink = pa.BufferOutputStream()
        pq.write_table(
            table,
            sink,
            _ROW_GROUP_ROWS,
            compression="zstd",
            use_dictionary=["rating", "split"],
            write_statistics=["user", "item", "split"],
        )
        _part(dataset, name, number).write_bytes(memoryview(sink.getvalue()))


def read_part(dataset: Location, name: str, number: int, *columns: str) -> pa.Table:
    part = _part(dataset, name, number)
    if not part.exists():
        return SCHEMAS[name].empty_table().select(columns)
    with pq.ParquetFile(part.path, filesystem=part.filesystem) as file:
        return file.read(columns, use_threads=False)


def _part(dataset: Location, name: str, number: int) -> Location:
    return dataset / name / f"part-{number:05}.parquet"
