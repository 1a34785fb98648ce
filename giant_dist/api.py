"""Trains a model from a program, in the caller's own process."""

import os
import tempfile
from collections.abc import Sequence
from typing import Any

from giant_dist import console
from giant_dist.config import Config, flatten
from giant_dist.data.dataset import DATASET, SPLITS, Dataset
from giant_dist.earlier_model import prepare_start
from giant_dist.errors import GiantError
from giant_dist.evaluation.verdicts import verdicts
from giant_dist.pipeline.configure import config_of, read_changes
from giant_dist.pipeline.job import Job, WarmStart, run_in_process
from giant_dist.pipeline.resolve import job_digest, resolve_config
from giant_dist.pipeline.unused_settings import refuse_unused
from giant_dist.pipeline.update import work_of
from giant_dist.preprocess.in_process import OPTION_NAMES
from giant_dist.serving.loaded_model import LoadedModel
from giant_dist.serving.recommender import Recommender
from giant_dist.storage.location import Location
from giant_dist.storage.model_folder import METRICS, MODEL
from giant_dist.storage.output import Output
from giant_dist.storage.whole_model import WholeModel
from giant_dist.tracking.console import ConsoleTracker
from spark_jobs.frames import preprocess_anywhere


def fit(
    reviews: object,
    meta: object = None,
    out: str | os.PathLike[str] | None = None,
    *,
    preset: str | None = None,
    refit: bool = True,
    start_from: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Recommender:
    """Preprocess the reviews, train a model on them, and return it.

    `reviews` and `meta` each take a pandas, Polars, Arrow or Spark table, a path, or a list of those.
    `reviews` may also be a data set folder. No file is left unless `out` names a model folder, into which an
    interrupted call can then resume. `start_from` names a model folder to go on from, as `train --from` does.

    `settings` are the options of `giant-dist preprocess`, such as `min_reviews=2`, and the settings of
    `train`, such as `model="ease"`, `k=32` or `lightgcn={"epochs": 5}`. `seed` seeds the split and training.
    """
    options = {name: value for name, value in settings.items() if name in OPTION_NAMES}
    chosen = list(
        flatten({name: value for name, value in settings.items() if name not in options or name == "seed"})
    )
    changes = [*read_changes(preset, None, ()), *chosen]
    config, start = config_of(changes), None
    inputs = _paths_among([reviews, meta, *map(options.get, SPLITS), config.word_vectors or None])

    with console.quiet(not progress), tempfile.TemporaryDirectory(prefix="giant-dist-") as folder:
        scratch = Location.of(folder)
        dataset = _dataset_of(reviews, meta, options, scratch / "dataset")
        if start_from is None:
            config = resolve_config(config, dataset)
            refuse_unused([key for key, _ in chosen], [config], dataset.manifest)
        else:
            start, config = prepare_start(Location.of(start_from), dataset, changes, refit)
        model_folder = scratch / "model" if out is None else Location.of(out)
        _train(dataset, config, model_folder, refit, start, overwrite, inputs)
        model = LoadedModel.open(model_folder)
        for sentence in verdicts(model.stored.read_json(METRICS)):
            console.say(sentence)
        # A mapping outlives its file, so the model still answers, and can be saved, once the folder is gone.
        return Recommender(model, WholeModel.of(model.stored) if out is None else None)


def _paths_among(values: Sequence[object]) -> list[Location]:
    """Return the input files and folders, which writing the model must never delete."""
    flat = [each for value in values for each in (value if isinstance(value, list | tuple) else [value])]
    return [Location.of(each) for each in flat if isinstance(each, str | os.PathLike)]


def _dataset_of(reviews: object, meta: object, options: dict[str, Any], folder: Location) -> Dataset:
    """Return the data set that `reviews` names, or else preprocess them into `folder`."""
    if not (isinstance(reviews, str | os.PathLike) and DATASET.manifest_in(Location.of(reviews))):
        return preprocess_anywhere(reviews, folder, meta, is_kept=False, **options)
    given = [name for name in options if name != "seed"] if meta is None else ["meta"]
    if given:
        raise GiantError(f"{given[0]} cannot act, since {reviews} is preprocessed already. Leave it out")
    return Dataset.open(Location.of(reviews))


def _train(
    dataset: Dataset,
    config: Config,
    out: Location,
    refit: bool,
    start: WarmStart | None,
    overwrite: bool,
    inputs: list[Location],
) -> None:
    with Output(out, MODEL, job_digest(dataset, config, refit, start), overwrite, inputs) as output:
        if output.done:
            console.say(f"{out} already holds this model")
            return
        output.begin()
        job = Job(dataset, config, output.work, start=start)
        with ConsoleTracker() as tracker:
            facts = run_in_process(work_of(job, output.target, refit), job, tracker)
        output.commit(facts)
