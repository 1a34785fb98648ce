"""What surrounds training in the process that the user started: checks, the output folder, MLflow."""

from collections.abc import Callable
from dataclasses import replace

from giant_dist.config import Config
from giant_dist.console import say
from giant_dist.errors import GiantError
from giant_dist.formats.dataset import Dataset
from giant_dist.formats.folder import Manifest, Output
from giant_dist.formats.model import METRICS, MODEL
from giant_dist.formats.storage import Location, digest
from giant_dist.parallel.world import World, choose_device
from giant_dist.training.mlflow_run import MlflowRun, tracking_uri
from giant_dist.training.pipeline import Job, train_model
from giant_dist.training.tracking import ConsoleTracker, Tracker

Runner = Callable[[Job, Tracker], Manifest | None]


def run_in_process(job: Job, tracker: Tracker) -> Manifest | None:
    return train_model(job, World(choose_device(job.config.device)), tracker)


def settle(config: Config, dataset: Dataset) -> Config:
    """Choose the model where that was left open, and refuse one that the data cannot train."""
    has_words = dataset.manifest["counts"]["tokens"] > 0
    if config.model == "giant" and not has_words:
        raise GiantError(f"GIANT needs review text, and {dataset.folder} has none: use --model lightgcn")
    if config.model == "auto" and not has_words:
        say("The data set has no review text, so LightGCN is trained alone and nothing is explained")
    model = ("giant" if has_words else "lightgcn") if config.model == "auto" else config.model
    vectors = config.word_vectors and str(Location.of(config.word_vectors))
    return replace(config, model=model, word_vectors=vectors)


def launch(
    dataset: Dataset, out: Location, config: Config, overwrite: bool, runner: Runner = run_in_process
) -> None:
    """Train into `out`, going on from an interrupted run of the same data and settings."""
    config = settle(config, dataset)
    output = Output(out, MODEL, digest(dataset.fingerprint, config.outcome()), overwrite)
    if output.done:
        say(f"{out} already holds this model")
        return
    output.begin()
    tags = {
        "dataset": str(dataset.folder),
        "dataset_fingerprint": dataset.fingerprint,
        "model_folder": str(out),
    }
    memo = output.work / f"mlflow-run-{output.job}.json"
    with (
        tracking_uri(out.parent) as uri,
        MlflowRun(uri, out.name, config.parameters(), tags, memo) as run,
        ConsoleTracker(run.log) as tracker,
    ):
        facts = runner(Job(dataset, config, output.work, output.target), tracker)
        assert facts is not None
        output.commit({**facts, "mlflow_run": run.id})
        run.log(0, (out / METRICS).read_json())
