"""What a run does on its workers. `train_model` shows the stages in order."""

from dataclasses import replace
from typing import Any

import torch

from giant_dist.data.dataset import SPLITS
from giant_dist.data.split_names import split_method
from giant_dist.distributed.splits import read_splits
from giant_dist.distributed.world import World
from giant_dist.evaluation.summary import Summary
from giant_dist.models.blend import ranking_name
from giant_dist.models.registry import rater_spec
from giant_dist.pipeline.choices import choose_rater
from giant_dist.pipeline.export import write_trained
from giant_dist.pipeline.fitted_model import FittedModel, Inspection, fit_ranking, read_word_vectors
from giant_dist.pipeline.job import Job
from giant_dist.pipeline.measurement import measure_first_pass, measure_lists
from giant_dist.pipeline.resources import fit_to_workers
from giant_dist.pipeline.stage_cache import Refit, StageCache
from giant_dist.storage.folder import Manifest
from giant_dist.storage.location import Location
from giant_dist.training.tracker import Tracker, WithinStage


def train_model(
    target: Location, job: Job, world: World, tracker: Tracker, refit: bool = True
) -> Manifest | None:
    """Train, evaluate, and write the model into `target`. The first worker returns the manifest's facts.

    With `refit`, each held-out split joins the training rows once it has been scored.
    """
    context = open_context(job, world, tracker)
    read_word_vectors(context)  # A bad file is found before it can cost hours.
    model = fit_components(context)
    curves, used = context.curves, used_settings(context, model)

    tracker.begin("Evaluating")
    inspection = Inspection(context, model)
    explanations = inspection.explanations()
    of_explanations = inspection.score_explanations(explanations)
    summary = measure_first_pass(context, inspection)
    metrics = summary.metrics
    metrics |= (
        model.own_metrics() | of_explanations | {"ranking": ranking_name(model.ranking), "rater": model.rater}
    )
    if context.splits.counts["test"] and not refit:
        with_valid = read_splits(job.dataset, world, last_split=SPLITS.index("valid"))
        measure_lists(summary, context, inspection.scoring, with_valid, "test")
    tracker.end("")
    del inspection

    if refit:
        explanations = None
        if context.splits.counts["test"]:
            tracker.begin("Going on with the validation rows, and scoring the test lists")
            context = next_pass(context, "valid", WithinStage(tracker))
            measure_test_lists(summary, context, model)
            curves |= context.curves
            tracker.end("")
        if context.refit and split_method(job.dataset.manifest) == "given":
            tracker.begin("Going on with all rows but those of --test")
        else:
            tracker.begin("Going on with all rows")
            context = next_pass(context, "test", WithinStage(tracker))
        model = fit_components(context)
        tracker.end("")

    return write_trained(target, context, tracker, model, metrics, curves, used, explanations)


def fit_components(context: StageCache) -> FittedModel:
    """Fit the ranking, and then what predicts ratings and topics."""
    model, spec, rated = fit_ranking(context), rater_spec(context.config), context.splits.rated
    if spec.name == "biases" or not (rated or spec.explains):
        return model
    results, rater = model.results | {spec.name: spec.fit(context)}, spec.name if rated else None
    if rated and context.config.rater == "best":
        rater = choose_rater(context, {name: results[name] for name in ("biases", spec.name)})
    return FittedModel(results, model.ranking, rater, spec.name if spec.explains else None)


def next_pass(context: StageCache, split: str, tracker: Tracker) -> StageCache:
    """Return the context in which `split` has joined the training rows. The old one is of no more use."""
    job, world, refit = context.job, context.world, context.refit_through(split)
    context.release()
    return StageCache(job, world, tracker, refit)


def measure_test_lists(summary: Summary, context: StageCache, first_pass: FittedModel) -> None:
    """Let the ranking take in the validation rows, as the baselines do, and score its lists."""
    model = fit_ranking(context).with_topics_of(first_pass)
    measure_lists(summary, context, Inspection(context, model).scoring, context.splits, "test")


def score_model(split: str, job: Job, world: World, tracker: Tracker) -> dict[str, Any]:
    """Train, and return the `scores` on one split with the models' own metrics. No model is written."""
    context = open_context(job, world, tracker)
    model = fit_components(context)
    result = {"curves": context.curves, "used_settings": used_settings(context, model), **model.own_metrics()}
    inspection = Inspection(context, model)
    if split == "test" and context.config.explanation_sample:  # They are scored against test reviews.
        result |= inspection.score_explanations(inspection.explanations())
    summary = measure_first_pass(context, inspection)
    del inspection
    if split == "test":
        measure_test_lists(summary, next_pass(context, "valid", tracker), model)
    return result | {"scores": {name: values.tolist() for name, values in summary.scores[split].items()}}


def used_settings(context: StageCache, model: FittedModel | None = None) -> dict[str, Any]:
    """Return the values of the settings that were left to the run."""
    used = context.used_settings | {"device": context.world.device.type, "layout": context.config.layout}
    return used | {"ranker": ranking_name(model.ranking), "rater": model.rater} if model else used


def open_context(job: Job, world: World, tracker: Tracker, refit: Refit | None = None) -> StageCache:
    """Return the run's context, in a layout that fits the workers."""
    if world.device.index is not None:
        torch.cuda.set_device(world.device)
    fitted = fit_to_workers(job.counts, job.config, world)
    if job.config.layout == "auto" and fitted.layout == "columns":
        tracker.say("LightGCN is divided among the workers by columns, since it cannot be by rows")
    return StageCache(replace(job, config=fitted), world, tracker, refit)
