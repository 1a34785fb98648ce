"""A dense vector for each item's text, by latent semantic analysis of its metadata and training reviews."""

import numpy as np
from scipy import sparse

from giant_dist.distributed.snapshots import Block, Snapshot
from giant_dist.distributed.world import World
from giant_dist.models.context import FitContext, Result
from giant_dist.models.item_words import count_item_words
from giant_dist.models.limits import TEXT_DIM

WORDS, SAMPLE_ITEMS = 20_000, 50_000
NOTABLE_CHANGE = 0.2
"""An update keeps an item's vector until its number of distinct words has changed by this fraction."""


def fit_item_text(context: FitContext) -> Snapshot | None:
    """Return unit `vectors` of at most `TEXT_DIM` columns, the weightiest first, or None without any words.

    An item without words has zeros.

    A refit keeps the first pass's basis, so that weights which read these vectors stay valid. Another
    data set numbers its words otherwise, so a run that goes on from a model maps its vectors to the model's.
    """
    if not context.dataset.manifest["counts"].get("item_words"):
        return None
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    world, float_type = context.world, context.config.float_type

    def compute() -> Result:
        earlier, own = context.earlier, world.local_slice(context.splits.items)
        counts = count_item_words(context.dataset, context.splits, WORDS, own).astype(float_type, copy=False)
        counts.data = 1 + np.log(counts.data)

        def find_basis(sample: sparse.csr_matrix) -> np.ndarray:
            """Return the map from log counts to vectors, [words, dim], with the inverse frequencies in it."""
            uses = sample.getnnz(0)
            shared = np.flatnonzero(uses > 1)
            basis = np.zeros((counts.shape[1], min(TEXT_DIM, len(shared), sample.shape[0])), float_type)
            if basis.size:
                rarity = np.log1p(sample.shape[0] / uses[shared]).astype(float_type)
                weights = normalize(sample[:, shared].multiply(rarity).tocsr())
                basis[shared] = (
                    randomized_svd(weights, basis.shape[1], n_iter=2, random_state=0)[2].T * rarity[:, None]
                )
            return basis

        has_basis = earlier is not None and "basis" in earlier
        if earlier and has_basis:
            basis = earlier["basis"]
        else:
            described = np.flatnonzero(counts.getnnz(1))
            sampled = world.gather(counts[described[world.sample(len(described), SAMPLE_ITEMS)]])
            basis = world.from_main(lambda: find_basis(sparse.vstack(sampled, "csr")))
        vectors, sizes = _unit_rows(counts @ basis), counts.getnnz(1)
        if earlier and not has_basis:
            earlier_sizes = earlier.read("sizes", own)
            is_kept = np.abs(sizes - earlier_sizes) < NOTABLE_CHANGE * earlier_sizes
            vectors = _aligned(vectors, earlier.read("vectors", own), is_kept, world)
            sizes = np.where(is_kept, earlier_sizes, sizes)
        carried = {"vectors": Block(vectors, (own.start, 0)), "sizes": Block(sizes, (own.start, 0))}
        facts = {"note": f"{vectors.shape[1]} dimensions", "carried": dict.fromkeys(carried, "items")}
        return {"basis": basis, **carried}, facts

    return context.cached("Item text", None, compute)


def _unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)


def _aligned(vectors: np.ndarray, earlier: np.ndarray, is_kept: np.ndarray, world: World) -> np.ndarray:
    """Return `vectors` in the space of the `earlier` ones, or the earlier one where it `is_kept`."""
    has_earlier = earlier.any(1)
    shared = vectors[has_earlier].astype(np.float64)
    gram = world.sum(shared.T @ shared) + 1e-3 * np.eye(shared.shape[1])
    mapped = _unit_rows(vectors @ np.linalg.solve(gram, world.sum(shared.T @ earlier[has_earlier])))
    return np.where((has_earlier & is_kept)[:, None], earlier, mapped.astype(earlier.dtype))
