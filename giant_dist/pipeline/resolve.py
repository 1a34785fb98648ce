"""Completes a run's settings once the data set is known."""

from dataclasses import replace
from typing import Any

from giant_dist.config import Config
from giant_dist.console import say
from giant_dist.data.dataset import Dataset
from giant_dist.data.split_names import split_method
from giant_dist.models.registry import specs_of_run
from giant_dist.pipeline.job import WarmStart
from giant_dist.storage.location import Location, digest

_NO_TEXT = "The data set has no review text, so tuned biases predict the ratings and nothing is explained"


def resolve_config(config: Config, dataset: Dataset) -> Config:
    """Choose the model where that was left open, and refuse one that the data cannot train."""
    counts, model = dataset.manifest["counts"], config.model
    if model == "auto":
        model = "giant" if counts["tokens"] else "biases"
        if model == "biases":
            say(_NO_TEXT)
    if config.rater == "auto":
        config = replace(config, rater="best" if config.model == "auto" else "model")
    config = replace(
        config, model=model, word_vectors=config.word_vectors and str(Location.of(config.word_vectors))
    )
    for spec in specs_of_run(config, counts):
        spec.check_data(counts)
    return config


def settings_key(config: Config) -> dict[str, Any]:
    """Return the settings for a job's digest, with the version of the word vectors file that they name."""
    settings = config.outcome()
    if config.word_vectors:
        file = Location.of(config.word_vectors).info()
        settings["word_vectors"] = [config.word_vectors, file.size, file.mtime_ns]
    return settings


def job_digest(dataset: Dataset, config: Config, refit: bool, start: WarmStart | None = None) -> str:
    """Return what identifies a model: two runs with the same digest train the same one."""
    beginning = start.model.manifest["job"] if start else refit
    return digest(dataset.fingerprint, split_method(dataset.manifest), settings_key(config), beginning)
