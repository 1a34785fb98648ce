"""Runs the stages and scores the result."""

from dataclasses import dataclass

import torch

from giant_dist.config import Config
from giant_dist.evaluation.summary import Scorer
from giant_dist.explain.topics import read_vectors
from giant_dist.formats import model as files
from giant_dist.formats.dataset import Dataset
from giant_dist.formats.folder import Manifest
from giant_dist.formats.storage import Location
from giant_dist.parallel.world import World
from giant_dist.training.export import export_arrays
from giant_dist.training.memory import release_freed_memory
from giant_dist.training.resources import fit_to_workers
from giant_dist.training.stages import Stages
from giant_dist.training.tracking import Tracker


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
    config, explains, vectors = job.config, job.config.model == "giant", None
    if world.device.index is not None:
        torch.cuda.set_device(world.device)
    if explains and config.word_vectors and world.leads:
        # Read before training, so that a bad file costs no hours.
        words = job.dataset.table("vocabulary", ["word"])["word"].to_pylist()
        vectors = read_vectors(Location.of(config.word_vectors), words)

    fitted = fit_to_workers(job.dataset.manifest["counts"], config, world)
    if config.layout == "auto" and fitted.layout == "columns":
        tracker.say("LightGCN does not fit in one worker's memory, so its columns are split among them")

    stages = Stages(job.dataset, fitted, job.work, world, tracker)
    results, curves = [stages.ranker], {"lightgcn": stages.ranker.facts["curve"]}
    rater = biases = stages.biases if stages.splits.rated else None
    if explains:
        results.append(stages.giant)
        rater = biases and stages.giant
        curves |= {"prior_lightgcn": stages.prior_graph.facts["curve"], "giant": stages.giant.facts["curve"]}
    elif biases:
        results.append(biases)

    tracker.begin("Evaluating")
    scorer = Scorer(stages.splits, stages.ranker)
    metrics, mean = (
        scorer.metrics(rater, biases, config.evaluation_users),
        rater and scorer.mean_prediction(rater),
    )
    if explains:
        metrics["clusters"] = stages.giant.facts["clusters"] | {
            "nodes_without_edges": stages.prior.facts["nodes_without_edges"]
        }
    release_freed_memory()
    tracker.end("")

    tracker.begin("Writing the model")
    names = export_arrays(stages, results, vectors, job.target)
    if not world.leads:
        return None
    (job.target / files.CONFIG).write_bytes(config.to_yaml().encode())
    (job.target / files.METRICS).write_json(metrics)
    (job.target / files.CURVES).write_json(curves)
    tracker.end("")
    return {
        "model": config.model,
        "dataset_fingerprint": job.dataset.fingerprint,
        "counts": job.dataset.manifest["counts"],
        "rates": stages.splits.rated,
        "explains": explains,
        "mean_prediction": mean,
        "arrays": names,
    }
