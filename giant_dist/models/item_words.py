"""The item-word matrix, which gives cVAE, cSLIM and EASE their word rows."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from scipy import sparse

from giant_dist.data.dataset import Dataset
from giant_dist.data.ragged import Ragged, pair_key
from giant_dist.distributed.splits import Splits
from giant_dist.distributed.texts import joined_tokens, stored_tokens

_ALL = slice(None)


def _cut_tokens(dataset: Dataset, splits: Splits) -> Iterator[pa.RecordBatch]:
    """Yield the tokens of the validation rows that training has cut from the data set's training rows."""
    cut = splits.world.concatenate(pair_key(splits.valid.user, splits.valid.item))
    for batch in dataset.batches("tokens", ["user", "item", "tokens"]):
        yield batch.filter(np.isin(pair_key(*splits.pairs_in(batch)), cut))


def _changed_tokens(dataset: Dataset, splits: Splits) -> Iterator[tuple[int, Iterable[pa.RecordBatch]]]:
    """Yield the reviews to take from the stored counts, and those to add, so that the training rows count."""
    counts = dataset.manifest["counts"]
    if splits.last_split is None and not counts["valid"]:
        yield -1, _cut_tokens(dataset, splits)
    elif splits.last_split and counts.get("repeats"):
        yield -1, stored_tokens(dataset, splits, replaced=True)
    yield 1, joined_tokens(dataset, splits)


def count_item_words(dataset: Dataset, splits: Splits, most: int, own: slice = _ALL) -> sparse.csr_matrix:
    """Return [own items, 2 most] counts of the `most` frequent words of the reviews, and of as many that only
    the metadata has.
    """
    vocabulary, items = dataset.manifest["counts"]["words"], range(splits.items)[own]

    def matrix(batches: Iterable[pa.RecordBatch], column: str, dtype: str) -> sparse.csr_matrix:
        entries = [(np.empty(0, np.float32), np.empty(0, np.int32), np.empty(0, np.int32))]
        for batch in batches:
            rows = splits.renumber(1, batch["item"].to_numpy()) - items.start
            is_own = (rows >= 0) & (rows < len(items))
            batch = batch.filter(is_own)
            words = Ragged.of_bytes(batch[column], dtype)
            of_metadata = words.values >= vocabulary
            place = words.values - np.int32(vocabulary) * of_metadata
            kept = place < most
            uses = Ragged.of_bytes(batch["counts"], dtype).values[kept] if column == "words" else kept[kept]
            columns = (place + np.int32(most) * of_metadata)[kept]
            entries.append((uses.astype(np.float32), rows[is_own].repeat(words.lengths)[kept], columns))
        values, *places = map(np.concatenate, zip(*entries, strict=True))
        return sparse.csr_matrix((values, places), (len(items), 2 * most))

    counts = matrix(dataset.batches("item_words", ["item", "words", "counts"]), "words", "<i4")
    for sign, batches in _changed_tokens(dataset, splits):
        if (change := matrix(batches, "tokens", "<u2")).nnz:
            counts += sign * change
    return counts


def read_item_words(dataset: Dataset, splits: Splits, most: int, own: slice = _ALL) -> sparse.csr_matrix:
    """Return TF-IDF with unit rows, [own items, words], for the counted words that at least two items have.

    If `own` is given, the workers' ranges must together be all items.
    """
    from sklearn.preprocessing import normalize

    counts = count_item_words(dataset, splits, most, own)
    uses = counts.getnnz(0) if own == _ALL else splits.world.sum(counts.getnnz(0))
    weights = counts[:, uses > 1].astype(np.float64)
    rarity = 1 + np.log((1 + splits.items) / (1 + uses[uses > 1]))
    weights.data = (1 + np.log(weights.data)) * rarity[weights.indices]
    return normalize(weights, copy=False) if weights.nnz else weights
