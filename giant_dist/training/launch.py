"""What surrounds training in the process that the user started: checks, the output folder, MLflow."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from giant_dist.config import Config
from giant_dist.console import say
from giant_dist.errors import GiantError
from giant_dist.formats.dataset import Dataset
from giant_dist.formats.folder import MANIFEST, Manifest, Output
from giant_dist.formats.model import CURVES, METRICS, MODEL
from giant_dist.formats.storage import Location, digest
from giant_dist.training.mlflow_run import MlflowRun, Record, tracking_uri
from giant_dist.training.tracking import ConsoleTracker, Tracker

if TYPE_CHECKING:
    from giant_dist.training.pipeline import Job

Runner = Callable[["Job", Tracker], Manifest | None]
_UNSENT = "mlflow-unsent-"


def run_in_process(job: "Job", tracker: Tracker) -> Manifest | None:
    from giant_dist.parallel.world import World, choose_device
    from giant_dist.training.pipeline import train_model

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
    for file in out.children():
        if file.name.startswith(_UNSENT):
            _send_late(file, out)
    if output.done:
        say(f"{out} already holds this model")
        return
    output.begin()
    memo = output.work / f"mlflow-run-{output.job}.json"
    with (
        tracking_uri(out.parent) as uri,
        MlflowRun(uri, _record(dataset, config, output, memo), memo) as run,
        ConsoleTracker(run.log) as tracker,
    ):
        # Only now, so that MLflow starts while torch is imported.
        from giant_dist.training.pipeline import Job

        run.check()
        facts = runner(Job(dataset, config, output.work, output.target), tracker)
        assert facts is not None
        # A kill may have cost the last points before a checkpoint.
        for stage, curve in (output.target / CURVES).read_json().items():
            for point in curve:
                tracker.log(stage, point.pop("step"), point)
        run.log(0, (output.target / METRICS).read_json())
        run.save(out / f"{_UNSENT}{run.record.key}.json")
        output.commit({**facts, "mlflow_run": run.record.id})
    _name_run(out, run.record)


def _record(dataset: Dataset, config: Config, output: Output, memo: Location) -> Record:
    """The interrupted run's record, or a new one."""
    earlier = memo.read_json() if memo.exists() else None
    if isinstance(earlier, dict):
        return Record(**earlier)
    tags = {
        "dataset": str(dataset.folder),
        "dataset_fingerprint": dataset.fingerprint,
        "model_folder": str(output.folder),
    }
    parameters = {name: str(value) for name, value in config.parameters().items()}
    # Earlier versions kept only the run's id.
    return Record(output.folder.name, parameters, tags, output.job, id=earlier)


def _send_late(file: Location, out: Location) -> None:
    """Deliver a finished run that met an outage."""
    record = Record(**file.read_json())
    with tracking_uri(out.parent) as uri, MlflowRun(uri, record, file):
        pass
    _name_run(out, record)
    if not file.exists():
        say(f"MLflow now has all of run {record.id}")


def _name_run(out: Location, record: Record) -> None:
    """Put the run's id into a manifest that was written before MLflow gave one."""
    manifest = MODEL.manifest_in(out)
    if manifest and manifest["job"] == record.job and record.id and not manifest["mlflow_run"]:
        (out / MANIFEST).write_json(manifest | {"mlflow_run": record.id})
