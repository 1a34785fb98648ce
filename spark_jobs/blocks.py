"""Arrow tables as Spark's unit of work.

Reviews are held in two ways. A *shard* is a stretch of the converted input, with its text. A *range* is
all the users, or all the items, between two ids. Text stays in its shard from first to last: only
narrow columns travel, as whole Arrow tables through Spark's shuffle, and no row becomes an object in
Python or in the JVM.
"""

import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import pyarrow as pa
from pyspark import RDD, SparkContext

from spark_jobs.files import pack

Value = TypeVar("Value")
Result = TypeVar("Result")
Mail = tuple[int, list[pa.Table]]
"""A task's number, with one table for, or from, each task on the other side."""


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
            yield receiver, (mail[0], pack(table).to_pybytes())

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
