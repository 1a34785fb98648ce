"""Finds what `ListRules` needs: the items that everyone dislikes, and the variants of one product."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from giant_dist.distributed.by_item import ByItem
from giant_dist.distributed.node_copy import joined
from giant_dist.distributed.splits import Splits
from giant_dist.models.context import FitContext
from giant_dist.ops.threads import map_parts
from giant_dist.preprocess.hashing import hash_strings
from giant_dist.storage.arrays import Arrays

PANNED_RATINGS, PANNED_BELOW = 3, 0.3
"""An item with this many ratings is panned if their mean is in this lowest part of the scale: 2.2 of 5."""

_COLOURS = "black white grey gray red blue green yellow orange purple pink brown beige navy silver gold teal"
_SIZES = "xxs xs s m l xl xxl xxxl small medium large x-small x-large xx-large colou?r size"
_UNITS = "oz ounces? fl ml l kg g lbs? cm mm inch(es)? in ft gb tb pack count ct pcs"
_VARIANT_WORDS = (
    rf"\b(size|pack of|colou?r)[\s:]*[\d.]+|\b[\d.]+[\s-]*({'|'.join(_UNITS.split())})\b"
    rf"|\b({'|'.join(f'{_COLOURS} {_SIZES}'.split())})\b"
)


def rule_arrays(context: FitContext) -> Arrays:
    splits = context.splits
    products = np.arange(splits.items, dtype=np.int32)
    if splits.sampled is None:
        products = _first_with_same_title(context)[_first_with_same_reviews(splits)]
    threshold = np.array([splits.scale.dislike_below])
    return {"dislike_below": threshold, "item_is_panned": _is_panned(splits), "item_products": products}


def _is_panned(splits: Splits) -> np.ndarray:
    """Shrinkage keeps a predicted rating near the mean, even where an item's few ratings are all terrible."""
    rows, scale = splits.rated_rows.train, splits.scale
    sums, counts = (
        splits.world.sum(np.bincount(rows.item, by, splits.items) * 1.0) for by in (rows.rating, None)
    )
    limit = scale.low + PANNED_BELOW * (scale.high - scale.low)
    return (counts >= PANNED_RATINGS) & (sums < limit * counts) & (not scale.is_count)


def _first_with_same_reviews(splits: Splits) -> np.ndarray:
    """Return, for each item, the first one under which most of its reviews, and at least two, also stand."""
    by_item = ByItem(splits, splits.train.item)
    originals, own = by_item.move(splits.train.duplicate_group), np.r_[by_item.own].astype(np.int32)
    first = own.copy()
    np.minimum.at(first, originals.owners, originals.values)
    shared = np.bincount(originals.owners, originals.values == first[originals.owners], len(own))
    first = joined(splits.world, np.where((shared >= 2) & (2 * shared > originals.lengths), first, own))
    return first[first]


def _first_with_same_title(context: FitContext) -> np.ndarray:
    """Return, for each item, the first one whose title differs only in colour, size or quantity."""
    own = context.world.local_slice(context.splits.items)
    titles = context.dataset.rows("items", ["title"], own)["title"]

    def hashes(chunk: pa.Array) -> np.ndarray:
        plain = pc.replace_substring_regex(pc.utf8_lower(chunk), _VARIANT_WORDS, "")
        return hash_strings(pc.replace_substring_regex(plain, r"[^\pL\pN]+", ""))

    keys = joined(context.world, np.concatenate([np.empty(0, np.uint64), *map_parts(hashes, titles.chunks)]))
    _, first, groups = np.unique(keys, return_index=True, return_inverse=True)
    return np.where(keys == 0, np.arange(len(keys)), first[groups]).astype(np.int32)
