"""What the workers do for `train --from`: one short pass over all rows, from an earlier model's weights."""

import math
from functools import partial

from giant_dist.data.dataset import SPLITS
from giant_dist.data.split_names import split_method
from giant_dist.distributed.world import World
from giant_dist.pipeline.export import write_trained
from giant_dist.pipeline.job import Job, Work
from giant_dist.pipeline.stage_cache import Refit
from giant_dist.pipeline.stages import fit_components, open_context, train_model
from giant_dist.pipeline.warm_start import load_warm_start
from giant_dist.storage.folder import Manifest
from giant_dist.storage.location import Location, digest
from giant_dist.training.tracker import Tracker

FULL_EFFORT_FRACTION, LEAST_EFFORT = 0.5, 0.01
"""With this fraction of new rows, the pass is as long and as bold as a refit."""
_MEASURED_ON_VALIDATION = ("coherence", "comprehensiveness", "rmse_gain", "rmse_gain_without_topics")


def work_of(job: Job, target: Location, refit: bool) -> Work:
    """Return what the workers run to write the job's model into `target`."""
    return partial(update_model, target) if job.start else partial(train_model, target, refit=refit)


def update_model(target: Location, job: Job, world: World, tracker: Tracker) -> Manifest | None:
    """Do as `train_model` does. The metrics were measured before the model took in the new rows."""
    start, dataset = job.start, job.dataset
    assert start
    earlier = start.model.manifest
    tracker.begin(f"Reading {start.model.folder}")
    stages = load_warm_start(start.model, job, job.work / digest(earlier["job"], dataset.fingerprint), world)
    tracker.end("")

    keeps_test_out = split_method(dataset.manifest) == "given" and dataset.manifest["counts"]["test"]
    # Few new rows call for few and small steps, which also leave everyone else's lists as they were.
    effort = min(max(math.sqrt(start.new_fraction / FULL_EFFORT_FRACTION), LEAST_EFFORT), 1)
    last_split = SPLITS.index("valid" if keeps_test_out else "test")
    refit = Refit(last_split, bool(earlier["rater"]), earlier["continuation"]["choices"], stages, effort)
    context = open_context(job, world, tracker, refit)
    model = fit_components(context)

    metrics = dict(start.metrics)
    if clusters := model.own_metrics().get("clusters"):
        metrics["clusters"] = {
            name: each for name, each in clusters.items() if name not in _MEASURED_ON_VALIDATION
        }
    facts = write_trained(target, context, tracker, model, metrics, context.curves, earlier["used_settings"])
    start.model.check_not_swapped()
    return facts
