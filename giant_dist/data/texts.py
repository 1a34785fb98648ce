"""The training reviews' tokens and texts, copied from Parquet into mappable files in review order."""

from collections.abc import Iterator
from pathlib import Path

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from giant_dist.data.hashing import pair_key
from giant_dist.data.rows import Rows
from giant_dist.formats.arrays import Ragged, offsets_of
from giant_dist.formats.dataset import Dataset


def copy_tokens(dataset: Dataset, train: Rows, folder: Path) -> Ragged:
    return _copy_column(dataset, "tokens", "tokens", train, folder, np.dtype("<u2"))


def copy_texts(dataset: Dataset, train: Rows, folder: Path) -> Ragged:
    return _copy_column(dataset, "reviews", "text", train, folder, np.dtype("u1"))


def _copy_column(
    dataset: Dataset, table: str, column: str, train: Rows, folder: Path, dtype: np.dtype
) -> Ragged:
    """Write `column.npy` and its offsets in two passes, one batch in memory at a time."""
    keys = pair_key(train.user, train.item)

    def batches() -> Iterator[tuple[np.ndarray, pa.Array]]:
        # Only rows of `train` pass, so neither held-out reviews nor training's own cut are copied.
        for batch in dataset.batches(table, ["user", "item", column]):
            wanted = pair_key(batch["user"].to_numpy(), batch["item"].to_numpy())
            order = np.argsort(wanted)
            reviews = np.empty_like(order)
            reviews[order] = np.searchsorted(keys, wanted[order]).clip(max=len(keys) - 1)
            found = keys[reviews] == wanted
            yield reviews[found], batch[column].filter(found)

    lengths = np.zeros(len(train), np.int64)
    for reviews, values in batches():
        lengths[reviews] = pc.binary_length(values).fill_null(0).to_numpy() // dtype.itemsize
    offsets = offsets_of(lengths)
    np.save(folder / f"{column}_offsets.npy", offsets)
    target = np.asarray(np.lib.format.open_memmap(folder / f"{column}.npy", "w+", dtype, (int(offsets[-1]),)))
    for reviews, values in batches():
        source = Ragged.of_bytes(values)
        _scatter(source.values, source.offsets, offsets[reviews] * dtype.itemsize, target.view(np.uint8))
    return Ragged(target, offsets)


@numba.njit(cache=True, nogil=True)
def _scatter(values: np.ndarray, offsets: np.ndarray, starts: np.ndarray, target: np.ndarray) -> None:
    for row in range(len(starts)):
        source, place = values[offsets[row] : offsets[row + 1]], target[starts[row] :]
        for at in range(len(source)):
            place[at] = source[at]
