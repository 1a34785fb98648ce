"""Data with Amazon's skew, made without Spark, for a machine that has only torch."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np

from giant_dist.console import quiet
from giant_dist.data.interactions import Interactions
from giant_dist.data.ragged import pair_key
from giant_dist.distributed.splits import Splits
from giant_dist.distributed.world import ALONE, World
from giant_dist.preprocess.in_process import preprocess_in_process
from giant_dist.preprocess.synthetic import METADATA_FOLDER, Corpus, write_corpus
from giant_dist.preprocess.thread_executor import ThreadExecutor
from giant_dist.storage.location import Location


def _skewed(random: np.random.Generator, count: int, values: int, power: float) -> np.ndarray:
    return random.permutation(values).astype(np.int32)[
        (random.random(count) ** power * values).astype(np.int32)
    ]


def generated_splits(reviews: int, world: World = ALONE) -> Splits:
    """Return about `reviews` training rows, and no others."""
    random, users, items = np.random.default_rng(0), reviews // 10, reviews // 20
    keys = np.sort(pair_key(_skewed(random, reviews, users, 1.5), _skewed(random, reviews, items, 3)))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    item = keys.astype(np.int32)
    train = Interactions.of_ratings(
        (keys >> 32).astype(np.int32), item, random.integers(1, 6, len(keys)).astype(np.float32)
    )
    return Splits(users, items, train, train[np.arange(0)], train[np.arange(0)], world)


def write_generated(folder: Path, reviews: int) -> str:
    """Return the data set of the corpus that `giant-dist synthesize` writes. One that is there is reused."""
    raw = folder / "raw"
    with quiet():
        write_corpus(Corpus(reviews, 0), Location.of(raw), lambda _: nullcontext(ThreadExecutor()), False)
        return str(preprocess_in_process(raw, folder / "dataset", raw / METADATA_FOLDER).folder)
