"""The training reviews' tokens and texts, copied from Parquet into mappable files in review order."""

from collections.abc import Iterator
from pathlib import Path

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from giant_dist.formats.arrays import Ragged, new_array_file
from giant_dist.formats.dataset import Dataset


def copy_tokens(dataset: Dataset, train: Ragged, folder: Path) -> Ragged:
    """`train` has every user's sorted training items, so a position in it is a review."""
    return _copy_column(dataset, "tokens", "tokens", train, folder, np.dtype("<u2"))


def copy_texts(dataset: Dataset, train: Ragged, folder: Path) -> Ragged:
    return _copy_column(dataset, "reviews", "text", train, folder, np.dtype("u1"))


def _copy_column(
    dataset: Dataset, table: str, column: str, train: Ragged, folder: Path, dtype: np.dtype
) -> Ragged:
    """Write `column.npy` and its offsets in two passes, one batch in memory at a time."""

    def batches() -> Iterator[tuple[np.ndarray, pa.Array]]:
        # Only rows of `train` pass, so neither held-out reviews nor training's own cut are copied.
        for batch in dataset.batches(table, ["user", "item", column]):
            reviews = _find(train.values, train.offsets, batch["user"].to_numpy(), batch["item"].to_numpy())
            yield reviews[reviews >= 0], batch[column].filter(reviews >= 0)

    offsets = new_array_file(folder / f"{column}_offsets.npy", np.dtype(np.int64), len(train.values) + 1)
    for reviews, values in batches():
        offsets[reviews + 1] = pc.binary_length(values).fill_null(0).to_numpy() // dtype.itemsize
    offsets.cumsum(out=offsets)
    target = new_array_file(folder / f"{column}.npy", dtype, int(offsets[-1]))
    for reviews, values in batches():
        source = Ragged.of_bytes(values)
        _scatter(source.values, source.offsets, offsets[reviews] * dtype.itemsize, target.view(np.uint8))
    return Ragged(target, offsets)


@numba.njit(cache=True, nogil=True)
def _find(train: np.ndarray, offsets: np.ndarray, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    reviews = np.empty(len(users), np.int64)
    for at in range(len(users)):
        low, high = offsets[users[at]], offsets[users[at] + 1]
        place = low + np.searchsorted(train[low:high], items[at])
        reviews[at] = place if place < high and train[place] == items[at] else -1
    return reviews


@numba.njit(cache=True, nogil=True)
def _scatter(values: np.ndarray, offsets: np.ndarray, starts: np.ndarray, target: np.ndarray) -> None:
    for row in range(len(starts)):
        source, place = values[offsets[row] : offsets[row + 1]], target[starts[row] :]
        for at in range(len(source)):
            place[at] = source[at]
