"""Writes a model's arrays: the stages' results, and all else that serving needs without the data set."""

import tempfile
from pathlib import Path

import numpy as np

from giant_dist.data.by_item import ByItem
from giant_dist.data.hashing import fixed_sample
from giant_dist.data.texts import copy_texts
from giant_dist.explain.topics import corpus_vectors, is_telling, tf_idf, topic_words
from giant_dist.formats.arrays import Arrays, Ragged, save_arrays, save_pieces
from giant_dist.formats.dataset import SPLITS, Dataset
from giant_dist.formats.model import ARRAYS, WEIGHTS
from giant_dist.formats.storage import Location
from giant_dist.parallel.node_copy import joined_rows
from giant_dist.training.stage_store import WEIGHT_PREFIX
from giant_dist.training.stages import TARGET, Stages

TOPIC_SAMPLE_REVIEWS = 100_000


def quoting_arrays(stages: Stages, word_vectors: np.ndarray | None) -> Arrays:
    """What explanations need beside the network's own result. Only the leader gets any."""
    if not stages.explains:
        return {}
    splits, tokens = stages.splits, stages.tokens
    by_item = joined_rows(stages.world, ByItem(splits, splits.train.item).move(splits.review_numbers()))
    if not stages.world.leads:
        return {}
    with tempfile.TemporaryDirectory(prefix="giant-dist-") as scratch:  # The mapping outlives the files.
        return _topics(stages, tokens, word_vectors) | _quotable(stages, by_item, Path(scratch))


def export_arrays(stages: Stages, quoting: Arrays, target: Location) -> list[str]:
    """Every worker brings its rows. The leader writes, and returns the names of the arrays for serving."""
    # What a user has reviewed, in any split, is never recommended again.
    reviewed = joined_rows(stages.world, stages.splits.items_by_user(*SPLITS))
    history = stages.training_items.arrays("history") if "links" in stages.ranker else {}
    if not stages.world.leads:
        return []

    save_arrays(target / ARRAYS, reviewed.arrays("reviewed") | history | quoting | _catalogue(stages.dataset))
    if stages.explains:
        save_arrays(target / WEIGHTS, {"centroids": stages.prior["centroids"]})
    for result in filter(None, (stages.ranker, stages.network if stages.explains else stages.rater)):
        for name in set(result) - {TARGET}:
            folder = target / (WEIGHTS if name.startswith(WEIGHT_PREFIX) else ARRAYS)
            file = folder / f"{name.removeprefix(WEIGHT_PREFIX)}.npy"
            save_pieces(file, result.shape(name), result.pieces(name))
    return [file.name.removesuffix(".npy") for file in (target / ARRAYS).children() if file.name[0] != "."]


def _catalogue(dataset: Dataset) -> Arrays:
    users, items = dataset.table("users", ["user_id"]), dataset.table("items", ["item_id", "title"])
    return (
        Ragged.of_bytes(users["user_id"]).arrays("user_ids")
        | Ragged.of_bytes(items["item_id"]).arrays("item_ids")
        | Ragged.of_bytes(items["title"]).arrays("titles")
    )


def _quotable(stages: Stages, by_item: Ragged, scratch: Path) -> Arrays:
    """The training reviews' texts and authors, and each item's reviews that have text."""
    train = stages.training_items
    texts = copy_texts(stages.dataset, stages.splits, train, scratch)
    by_item = by_item.where((texts.offsets[1:] > texts.offsets[:-1])[by_item.values])
    authors = train.owners
    return texts.arrays("text") | by_item.arrays("reviews_by_item") | {"review_user": authors}


def _topics(stages: Stages, tokens: Ragged, given_vectors: np.ndarray | None) -> Arrays:
    train, giant, words = stages.training_items, stages.network, stages.dataset.table("vocabulary")["word"]
    reviews = np.flatnonzero(tokens.offsets[1:] > tokens.offsets[:-1])
    reviews = reviews[fixed_sample(len(reviews), TOPIC_SAMPLE_REVIEWS)]
    weights = tf_idf(tokens.take(reviews), words.to_pylist())
    clusters = [
        giant["review_topic"][reviews],
        giant["user_topic"][np.searchsorted(train.offsets, reviews, side="right") - 1],
        giant["item_topic"][train.values[reviews]],
    ]
    vectors = (
        corpus_vectors(weights, stages.config.float_type)
        if given_vectors is None
        else given_vectors * (weights.getnnz(0) > 0)[:, None]
    )
    topics = {"topic_words": topic_words(weights, clusters, stages.config.giant.k), "word_vectors": vectors}
    telling = np.array([*map(is_telling, words.to_pylist())])
    topics["word_share"] = (telling * weights.getnnz(0).clip(min=0.5) / max(len(reviews), 1)).astype(
        np.float32
    )
    return topics | Ragged.of_bytes(words).arrays("words")
