"""The executor that runs tasks on Spark, which schedules them, moves their tables and reruns lost work.

It uses only DataFrames and `mapInArrow`, so it also runs through Spark Connect. A row of these DataFrames is
no review, but a *message*: a stretch of the bytes of a whole Arrow table, with its sender and its receiver.
"""

import gc
import pickle
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession, functions

from giant_dist.console import Stage, stage
from giant_dist.preprocess.executor import Executor, Partitions, Tables
from giant_dist.preprocess.parts import serialize_table

Batches = Iterator[pa.RecordBatch]
_MESSAGE_BYTES = 1 << 22
"""The JVM copies a row several times, so large rows would need a large heap."""
_MESSAGE = pa.schema(
    {**dict.fromkeys(("key", "receiver", "sender", "start"), pa.int64()), "bytes": pa.binary()}
)
_MESSAGE_IN_SPARK = "key long, receiver long, sender long, start long, bytes binary"
_KEYS_TRIED_PER_RECEIVER = 20


class SparkExecutor(Executor):
    def __init__(self, session: SparkSession) -> None:
        self.session = session
        self._keys: dict[int, list[int]] = {}

    @property
    def cores(self) -> int:
        """Spark cuts a range into as many partitions as it has cores. Spark Connect has no other count."""
        return len(
            {row[0] for row in self.session.range(1 << 12).select(functions.spark_partition_id()).collect()}
        )

    def map[Value, Result](
        self, task: Callable[[Value], Result], values: Sequence[Value]
    ) -> "SparkPartitions[Result]":
        def run(batches: Batches) -> Iterator[tuple[int, Result]]:
            for number in [number for batch in batches for number in batch["id"].to_pylist()]:
                yield number, task(values[number])

        return SparkPartitions(self, self.session.range(0, len(values), 1, len(values)), run)

    def keys(self, receivers: int) -> list[int]:
        """Return a key for each receiver that Spark's hash sends to a partition of its own.

        Hashing the receivers' numbers would give some tasks several receivers, and others none.
        """
        if receivers not in self._keys:
            keys = self.session.range(0, _KEYS_TRIED_PER_RECEIVER * receivers, 1, 1)
            key_of = dict(
                map(tuple, keys.select(functions.pmod(functions.hash("id"), receivers), "id").collect())
            )
            self._keys[receivers] = [key_of.get(receiver, receiver) for receiver in range(receivers)]
        return self._keys[receivers]

    @contextmanager
    def progress(self, name: str) -> Iterator[Stage]:
        finished = threading.Event()

        def follow(running: Stage) -> None:
            if "connect" in type(self.session).__module__:  # It has no status tracker, and so gets no bar.
                return
            tracker = self.session.sparkContext.statusTracker()
            while not finished.wait(1):
                jobs = filter(None, map(tracker.getJobInfo, tracker.getActiveJobsIds()))
                stage_ids = [stage_id for job in jobs for stage_id in job.stageIds]
                if stages := list(filter(None, map(tracker.getStageInfo, stage_ids))):
                    done = sum(each.numCompletedTasks for each in stages)
                    running.update(done, sum(each.numTasks for each in stages))

        with stage(name) as running:
            follower = threading.Thread(target=follow, args=[running], daemon=True)
            follower.start()
            try:
                yield running
            finally:
                finished.set()
                follower.join()


@dataclass(frozen=True)
class SparkPartitions[Value](Partitions[Value]):
    """The tasks between two shuffles are one Python function, so their values never enter the JVM."""

    executor: SparkExecutor
    frame: DataFrame
    compute: Callable[[Batches], Iterable[tuple[int, Value]]]
    """Takes the rows of one of the frame's partitions, and yields numbered values."""

    def map[Result](self, task: Callable[[int, Value], Result]) -> "SparkPartitions[Result]":
        compute = self.compute
        return SparkPartitions(
            self.executor,
            self.frame,
            lambda batches: ((number, task(number, value)) for number, value in compute(batches)),
        )

    def shuffle(self: "SparkPartitions[Tables]", receivers: int) -> "SparkPartitions[Tables]":
        compute, keys = self.compute, self.executor.keys(receivers)
        messages = self.frame.mapInArrow(lambda batches: _send(compute(batches), keys), _MESSAGE_IN_SPARK)
        return SparkPartitions(self.executor, messages.repartition(receivers, "key"), _receive)

    def collect(self) -> list[Value]:
        compute = self.compute
        found = collect_from_partitions(self.frame, lambda batches: list(compute(batches)))
        by_number = dict(pair for of_partition in found for pair in of_partition)
        return [by_number[number] for number in range(len(by_number))]


def collect_from_partitions(frame: DataFrame, task: Callable[[Batches], Any]) -> list[Any]:
    """Return the small result of `task` for the rows of each partition, in order."""

    def run(batches: Batches) -> Batches:
        yield pa.record_batch({"result": [pickle.dumps(task(batches))]})
        _end_task()

    # These bytes come from this job's own tasks, and are never stored.
    return [pickle.loads(row[0]) for row in frame.mapInArrow(run, "result binary").collect()]  # noqa: S301


def _send(values: Iterable[tuple[int, Tables]], keys: list[int]) -> Batches:
    for sender, tables in values:
        rows, size = [], 0
        for receiver, table in enumerate(tables):
            content = memoryview(serialize_table(table))
            for start in range(0, len(content), _MESSAGE_BYTES):
                rows.append(
                    (keys[receiver], receiver, sender, start, bytes(content[start : start + _MESSAGE_BYTES]))
                )
                if (size := size + len(rows[-1][-1])) >= _MESSAGE_BYTES:
                    yield pa.record_batch([*map(list, zip(*rows, strict=True))], _MESSAGE)
                    rows, size = [], 0
        if rows:
            yield pa.record_batch([*map(list, zip(*rows, strict=True))], _MESSAGE)
    _end_task()


def _receive(batches: Batches) -> Iterator[tuple[int, Tables]]:
    stretches: dict[int, dict[int, dict[int, bytes]]] = defaultdict(lambda: defaultdict(dict))
    for batch in batches:
        for row in batch.to_pylist():
            stretches[row["receiver"]][row["sender"]][row["start"]] = row["bytes"]
    while stretches:
        receiver, by_sender = stretches.popitem()
        yield receiver, [_table(by_sender.pop(sender)) for sender in sorted(by_sender)]


def _table(stretches: dict[int, bytes]) -> pa.Table:
    return pa.ipc.open_file(b"".join(stretches[start] for start in sorted(stretches))).read_all()


def _end_task() -> None:
    """Spark collects garbage after every task, and walking all that is imported outlasts a small task."""
    gc.collect()
    gc.freeze()
