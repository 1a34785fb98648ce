"""Runs the stages, scores the result and writes the model's files."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from giant_dist.config import Config
from giant_dist.data.hashing import fixed_sample
from giant_dist.data.texts import copy_texts
from giant_dist.evaluation.summary import evaluate
from giant_dist.explain.topics import corpus_vectors, read_vectors, tf_idf, topic_words
from giant_dist.formats import model as files
from giant_dist.formats.arrays import Arrays, Ragged, save_arrays
from giant_dist.formats.dataset import SPLITS, Dataset
from giant_dist.formats.folder import Manifest
from giant_dist.formats.storage import Location
from giant_dist.models.scoring import Ranker, Rater
from giant_dist.training.stages import WEIGHT_PREFIX, Stages
from giant_dist.training.tracking import Tracker
from giant_dist.training.world import World

TOPIC_SAMPLE_REVIEWS = 100_000
MEAN_PREDICTION_SAMPLE = 100_000


@dataclass(frozen=True)
class Job:
    dataset: Dataset
    config: Config
    work: Location
    """Checkpoints and finished stages."""
    target: Location
    """Where the model's files go."""


def train_model(job: Job, world: World, tracker: Tracker) -> Manifest | None:
    """Run on every worker. The leader writes the files, and returns the facts for the manifest."""
    config = job.config
    explains = config.model == "giant"
    words = job.dataset.table("vocabulary", ["word"])["word"]
    # Read before training, so that a bad file costs no hours.
    given = (
        read_vectors(Location.of(config.word_vectors), words.to_pylist())
        if explains and config.word_vectors
        else None
    )

    stages = Stages(job.dataset, config, job.work, world, tracker)
    splits = stages.splits
    arrays = stages.ranker.arrays | (stages.biases.arrays if splits.rated else {})
    curves = {"lightgcn": stages.ranker.facts["curve"]}
    if explains:
        arrays |= stages.giant.arrays
        curves |= {"prior_lightgcn": stages.prior_graph.facts["curve"], "giant": stages.giant.facts["curve"]}
        tokens = stages.tokens
    if not world.leads:
        return None

    tracker.begin("Evaluating")
    rater, biases = (
        (Rater.of_arrays(each) for each in (arrays, stages.biases.arrays)) if splits.rated else (None, None)
    )
    metrics: dict[str, Any] = evaluate(
        splits, Ranker.of_arrays(arrays), rater, biases, config.evaluation_users
    )
    if explains:
        metrics["clusters"] = stages.giant.facts["clusters"] | {
            "nodes_without_edges": stages.prior.facts["nodes_without_edges"]
        }
    tracker.end("")

    tracker.begin("Writing the model")
    weights = {
        name.removeprefix(WEIGHT_PREFIX): arrays.pop(name)
        for name in list(arrays)
        if name.startswith(WEIGHT_PREFIX)
    }
    arrays |= _catalogue(stages)
    with tempfile.TemporaryDirectory(prefix="giant-dist-") as scratch:
        if explains:
            arrays |= Ragged.of_bytes(words).arrays("words") | _quotable(stages, Path(scratch))
            arrays |= _topics(stages, tokens, words.to_pylist(), given)
            save_arrays(job.target / files.WEIGHTS, weights | {"centroids": stages.prior.arrays["centroids"]})
        save_arrays(job.target / files.ARRAYS, arrays)
    (job.target / files.CONFIG).write_bytes(config.to_yaml().encode())
    (job.target / files.METRICS).write_json(metrics)
    (job.target / files.CURVES).write_json(curves)
    tracker.end("")

    sample = splits.train[fixed_sample(len(splits.train), MEAN_PREDICTION_SAMPLE)]
    return {
        "model": config.model,
        "dataset_fingerprint": job.dataset.fingerprint,
        "counts": job.dataset.manifest["counts"],
        "rates": splits.rated,
        "explains": explains,
        "mean_prediction": float(rater.predict(sample.user, sample.item).mean()) if rater else None,
        "arrays": sorted(arrays),
    }


def _catalogue(stages: Stages) -> Arrays:
    """Ids, titles, and what each user has reviewed in any split, which is never recommended again."""
    users, items = (
        stages.dataset.table("users", ["user_id"]),
        stages.dataset.table("items", ["item_id", "title"]),
    )
    return (
        Ragged.of_bytes(users["user_id"]).arrays("user_ids")
        | Ragged.of_bytes(items["item_id"]).arrays("item_ids")
        | Ragged.of_bytes(items["title"]).arrays("titles")
        | stages.splits.items_by_user(*SPLITS).arrays("reviewed")
    )


def _quotable(stages: Stages, scratch: Path) -> Arrays:
    """The training reviews' texts and authors, and each item's reviews that have text."""
    train = stages.splits.train
    texts = copy_texts(stages.dataset, train, scratch)
    reviews = stages.splits.reviews_by_item().values
    reviews = reviews[texts.lengths[reviews] > 0]
    by_item = Ragged.grouped(reviews, train.item[reviews], stages.splits.items)
    return texts.arrays("text") | by_item.arrays("reviews_by_item") | {"review_user": train.user}


def _topics(stages: Stages, tokens: Ragged, words: list[str], given_vectors: np.ndarray | None) -> Arrays:
    reviews = np.flatnonzero(tokens.lengths)
    reviews = reviews[fixed_sample(len(reviews), TOPIC_SAMPLE_REVIEWS)]
    weights, rows, giant = (
        tf_idf(tokens.take(reviews), words),
        stages.splits.train[reviews],
        stages.giant.arrays,
    )
    clusters = [
        giant["review_topic"][reviews],
        giant["user_topic"][rows.user],
        giant["item_topic"][rows.item],
    ]
    vectors = (
        corpus_vectors(weights) if given_vectors is None else given_vectors * (weights.getnnz(0) > 0)[:, None]
    )
    return {"topic_words": topic_words(weights, clusters, stages.config.giant.k), "word_vectors": vectors}
