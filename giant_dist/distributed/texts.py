"""The training reviews' tokens and texts, copied from Parquet into mappable files in review order.

Parquet holds the rows in any order. Each worker reads some of its files, and sends every row to the worker
that has the row's user.
"""

import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from pathlib import Path

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from giant_dist.data.dataset import ALL_PARTS, SPLITS, Dataset
from giant_dist.data.ragged import Ragged, offsets_of
from giant_dist.data.words import Vocabulary
from giant_dist.distributed.splits import Splits
from giant_dist.storage.arrays import new_array_file

REVIEWS_PER_WINDOW = 1 << 18
_MAX_WINDOWS = 512
_RUN = pa.schema([("review", pa.int64()), ("value", pa.large_binary())])


def is_opinion(reviews: pa.RecordBatch, last_split: int) -> np.ndarray:
    """Return which rows stand for their pairs once the splits up to the number `last_split` are known."""
    is_known = pc.is_in(reviews["split"], pa.array(SPLITS[: last_split + 1]))
    return np.asarray(is_known) & (reviews["replaced_in"].to_numpy() > last_split)


def stored_tokens(
    dataset: Dataset, splits: Splits, replaced: bool = False, parts: slice = ALL_PARTS
) -> Iterator[pa.RecordBatch]:
    """Yield the rows of the `tokens` table that still stand for their pairs, or else those `replaced`."""
    for batch in dataset.batches("tokens", ["user", "item", "tokens", "replaced_in"], parts=parts):
        is_kept = (batch["replaced_in"].to_numpy() <= (splits.last_split or 0)) == replaced
        yield batch if is_kept.all() else batch.filter(is_kept)


def joined_tokens(dataset: Dataset, splits: Splits, parts: slice = ALL_PARTS) -> Iterator[pa.RecordBatch]:
    """Tokenize the held-out reviews that have joined the training rows, and yield them as `tokens` has."""
    if not (splits.last_split and dataset.manifest["counts"]["tokens"]):
        return
    vocabulary = Vocabulary(dataset.vocabulary())
    for batch in dataset.batches("reviews", ["user", "item", "text", "split", "replaced_in"], parts=parts):
        rows = batch.filter(is_opinion(batch, splits.last_split) & ~is_opinion(batch, 0))
        tokens = vocabulary.encode(rows["text"]).as_bytes()
        yield rows.select(["user", "item"]).append_column("tokens", tokens)


def own_tokens(dataset: Dataset, splits: Splits) -> Ragged:
    """Return the tokens of this worker's training reviews, memory-mapped."""
    parts = splits.world.own_turns
    batches = chain(stored_tokens(dataset, splits, parts=parts), joined_tokens(dataset, splits, parts))
    return own_column(batches, "tokens", splits, np.dtype("<u2"))


def own_column(batches: Iterable[pa.RecordBatch], column: str, splits: Splits, dtype: np.dtype) -> Ragged:
    """Return a column's value for each of this worker's training reviews, from all workers' `batches`.

    Putting each row straight in its place would write every page of a file larger than memory many times
    over. This is therefore an external merge sort, which writes sequentially.
    """
    train = splits.items_by_user("train")
    with tempfile.TemporaryDirectory(prefix="giant-dist-") as scratch:  # A mapping outlives its file.
        spill = Path(scratch, "runs")
        with pa.ipc.new_stream(str(spill), _RUN) as writer:
            for users, items, values in _own_rows(batches, column, splits):
                # Only the rows in `train` are kept, so no text that is held out from training is copied.
                reviews = _review_numbers(train.values, train.offsets, users - splits.own.start, items)
                order = np.argsort(reviews)[(reviews < 0).sum() :]
                writer.write(pa.record_batch([reviews[order], values.take(order)], _RUN))
        return _merge(
            list(pa.ipc.open_stream(pa.memory_map(str(spill)))), len(train.values), Path(scratch), dtype
        )


def _own_rows(
    batches: Iterable[pa.RecordBatch], column: str, splits: Splits
) -> Iterator[tuple[np.ndarray, np.ndarray, pa.Array]]:
    """Yield the users, the items and the values that the workers have read for this worker's users."""
    world, remaining = splits.world, iter(batches)
    nothing = pa.record_batch(
        {"user": np.empty(0, np.int32), "item": np.empty(0, np.int32), column: pa.nulls(0)}
    )
    while any(world.gather((batch := next(remaining, None)) is not None)):
        batch = nothing if batch is None else batch
        (users, items), values = splits.pairs_in(batch), batch[column].cast(pa.large_binary()).fill_null(b"")
        if world.size == 1:
            yield users, items, values
            continue
        order = np.argsort(users)[(users < 0).sum() :]
        bounds, rows = (
            users[order].searchsorted(world.cuts(splits.users)),
            Ragged.of_bytes(values.take(order)),
        )
        facts, content = (
            world.all_to_all_array(array, sent, world.announce(sent))
            for array, sent in (
                (np.column_stack([users[order], items[order], rows.lengths]), np.diff(bounds).tolist()),
                (rows.values.copy(), np.diff(rows.offsets[bounds]).tolist()),
            )
        )
        yield (
            facts[:, 0].astype(np.int32),
            facts[:, 1].astype(np.int32),
            Ragged(content, offsets_of(facts[:, 2])).as_bytes(),
        )


def _merge(runs: list[pa.RecordBatch], count: int, folder: Path, dtype: np.dtype) -> Ragged:
    """Return `count` rows from runs that are each sorted by review. A review in none of them is empty."""
    size = sum(len(Ragged.of_bytes(run["value"]).values) for run in runs)
    target = new_array_file(folder / "values.npy", dtype, size // dtype.itemsize)
    offsets = new_array_file(folder / "offsets.npy", np.dtype(np.int64), count + 1)
    edges = np.append(np.arange(0, count, max(REVIEWS_PER_WINDOW, count // _MAX_WINDOWS)), count)
    run_bounds = [run["review"].to_numpy().searchsorted(edges) for run in runs]
    for index, (start, stop) in enumerate(pairwise(edges)):
        pieces = [run[rows[index] : rows[index + 1]] for run, rows in zip(runs, run_bounds, strict=True)]
        window = pa.Table.from_batches(pieces, _RUN).sort_by("review")
        rows = Ragged.of_bytes(window["value"], dtype)
        offsets[window["review"].to_numpy() + 1] = rows.lengths
        offsets[start : stop + 1] = offsets[start : stop + 1].cumsum()
        target[offsets[start] : offsets[stop]] = rows.values
    return Ragged(target, offsets)


@numba.njit(cache=True, nogil=True)
def _review_numbers(
    train: np.ndarray, offsets: np.ndarray, users: np.ndarray, items: np.ndarray
) -> np.ndarray:
    """Return each pair's position in `train`, or -1 if it is not there."""
    reviews = np.empty(len(users), np.int64)
    for pair in range(len(users)):
        low, high = offsets[max(users[pair], 0)], offsets[users[pair] + 1]
        position = low + np.searchsorted(train[low:high], items[pair])
        reviews[pair] = position if position < high and train[position] == items[pair] else -1
    return reviews
