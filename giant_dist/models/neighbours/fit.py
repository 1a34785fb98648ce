"""The stages that find each item's neighbours."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from functools import partial

import numpy as np
from scipy import sparse

from giant_dist.distributed.snapshots import Block, Snapshot
from giant_dist.models.context import FitContext, Result
from giant_dist.models.item_words import read_item_words
from giant_dist.models.limits import is_ordered
from giant_dist.models.neighbours.pair_counts import UNIT, count_pairs
from giant_dist.ops.sparse_rows import largest_of_each_row, largest_of_product
from giant_dist.ops.threads import map_parts

Rows = Iterable[tuple[int, sparse.csr_matrix]]
"""The largest similarities of one worker's items, in blocks that each come with their first row's number."""

WORDS, WORDS_PER_ITEM, ITEMS_PER_WORD = 20_000, 32, 500
"""Texts are compared by their most telling words, so that the work is linear in the number of items."""
SHRINKAGE = 3
_ITEMS_PER_BLOCK = 1024


def fit_follows(context: FitContext) -> Snapshot:
    return _fit(context, "What follows what", partial(_co_occurrences, in_order=True))


def fit_together(context: FitContext) -> Snapshot:
    return _fit(context, "What goes together", partial(_co_occurrences, in_order=False))


def fit_similar_text(context: FitContext) -> Snapshot:
    return _fit(context, "Similar texts", _text_similarities)


def _fit(context: FitContext, title: str, similarities: Callable[[FitContext], Rows]) -> Snapshot:
    splits, settings = context.splits, context.config.neighbours
    decay = settings.decay or (0.7 if is_ordered(context.dataset.manifest["counts"]) else 1.0)

    def compute() -> Result:
        blocks = list(similarities(context))
        matrix = sparse.vstack([block for _, block in blocks], format="csr")
        start, total = context.world.prefix_sum(matrix.nnz)
        # The first worker also writes the offsets' leading zero.
        skipped = int(not context.world.is_main)
        arrays = {
            "links": Block(matrix.indices.astype(np.int32), (start, 0)),
            "link_weights": Block(matrix.data.astype(context.config.float_type), (start, 0)),
            "links_offsets": Block(
                start + matrix.indptr[skipped:].astype(np.int64), (blocks[0][0] + skipped, 0)
            ),
        }
        numbers = {
            "decay": np.array([decay]),
            "dislike_below": np.array([splits.scale.dislike_below]),
            "tie_breaks": 1e-9 * splits.item_events / splits.item_events.max(),
        }
        return {**arrays, **numbers}, {
            "note": f"{total:,} pairs of items",
            "used": {"neighbours.decay": decay},
        }

    return context.cached(title, asdict(settings), compute)


def _co_occurrences(context: FitContext, in_order: bool) -> Iterator[tuple[int, sparse.csr_matrix]]:
    """Yield the pairs' counts, divided by the geometric mean of their items' shrunk counts."""
    splits = context.splits
    histories = splits.histories().without_dislikes(splits.scale.dislike_below)
    norms = np.sqrt(splits.item_events + SHRINKAGE)
    for first, counts in count_pairs(splits, histories, context.config.neighbours.window, in_order):
        sources = first + np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
        counts.data = counts.data / (UNIT * norms[sources] * norms[counts.indices])
        yield first, largest_of_each_row(counts, context.config.neighbours.count)


def _text_similarities(context: FitContext) -> Iterator[tuple[int, sparse.csr_matrix]]:
    """Yield the cosines of the items' TF-IDF rows, as far as their most telling words make them up."""
    world, own = context.world, context.world.local_slice(context.splits.items)
    words = largest_of_each_row(read_item_words(context.dataset, context.splits, WORDS, own), WORDS_PER_ITEM)
    items_of_words = largest_of_each_row(sparse.vstack(world.gather(words)).T.tocsr(), ITEMS_PER_WORD)

    def of_block(first: int) -> tuple[int, sparse.csr_matrix]:
        rows = words[first - own.start : first - own.start + _ITEMS_PER_BLOCK]
        return first, largest_of_product(rows, items_of_words, first, context.config.neighbours.count)

    yield from map_parts(of_block, range(own.start, max(own.stop, own.start + 1), _ITEMS_PER_BLOCK))
