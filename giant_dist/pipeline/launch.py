"""What surrounds training in the process that the user started: the output folder and the MLflow run."""

import gc
import importlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from giant_dist.config import Config
from giant_dist.console import say
from giant_dist.data.dataset import Dataset
from giant_dist.data.split_names import split_method
from giant_dist.pipeline.configure import parameters_of, short_description
from giant_dist.pipeline.job import Job, Runner, WarmStart, run_in_process
from giant_dist.pipeline.resolve import job_digest, resolve_config
from giant_dist.storage.folder import MANIFEST, Kind, Manifest
from giant_dist.storage.location import Location
from giant_dist.storage.model_folder import CURVES, METRICS, MODEL, REPORT
from giant_dist.storage.output import Output
from giant_dist.tracking.console import ConsoleTracker
from giant_dist.tracking.mlflow_run import MlflowRun, Record, as_texts
from giant_dist.tracking.mlflow_store import artifact_root, tracking_uri

_UNSENT_PREFIX = "mlflow-unsent-"

Report = Callable[[Location, Location, Manifest], bytes]
"""Renders a page about the model that is bound for one folder, from the small files in another."""


def launch(
    dataset: Dataset,
    out: Location,
    config: Config,
    overwrite: bool,
    runner: Runner = run_in_process,
    refit: bool = True,
    inputs: Sequence[Location] = (),
    report: Report | None = None,
    start: WarmStart | None = None,
) -> None:
    """Train into `out`, going on from an interrupted run of the same data and settings."""
    config = resolve_config(config, dataset)
    job = job_digest(dataset, config, refit, start)
    with open_output(out, MODEL, job, overwrite, [dataset.folder, *inputs]) as output:
        if not output.done:
            with recorded(output, dataset, short_description(config), parameters_of(config, dataset)) as run:
                facts = write_model(
                    Job(dataset, config, output.work, start=start), output, run, runner, refit
                )
                commit(output, run, facts, report)


@contextmanager
def open_output(
    out: Location, kind: Kind, job: str, overwrite: bool, inputs: Sequence[Location]
) -> Iterator[Output]:
    """Claim `out`, and begin to write it unless it already holds the result."""
    with Output(out, kind, job, overwrite, inputs) as output:
        for file in out.children():
            if re.fullmatch(_UNSENT_PREFIX + r"[0-9a-f]{32}\.json", file.name):
                _send_unsent_run(file, output)
        if output.done:
            say(f"{out} already holds this {kind.noun}")
        else:
            output.begin()
        yield output


@contextmanager
def recorded(
    output: Output, dataset: Dataset, what: str, parameters: Mapping[str, Any]
) -> Iterator[MlflowRun]:
    """Yield the MLflow run of an interrupted command with the same job, or else a new run."""
    out, saved = output.folder, output.work / f"mlflow-run-{output.job}.json"
    tags = {
        "dataset": str(dataset.folder),
        "dataset_fingerprint": dataset.fingerprint,
        "model_folder": str(out),
    }
    with tracking_uri(out.parent) as uri:
        if saved.exists():
            record = Record.of_json(saved.read_json())
        else:
            root = artifact_root(uri, out.parent)
            # The end of the name tells apart the runs that replace each other's folder.
            name = f"{out.parent.name}/{out.name} {what} {datetime.now():%b %d %H:%M:%S}"
            data = dataset_facts(dataset)
            texts = as_texts({**parameters, "data_split": data["split"]})
            record = Record(name, texts, tags, output.job, artifact_root=root, dataset=data)
        with MlflowRun(uri, record, saved) as run:
            with _fast_imports():
                importlib.import_module("giant_dist.pipeline.stages")  # Every caller goes on to train.
                run.check()
            yield run
    _add_run_id(output, run.record)


def dataset_facts(dataset: Dataset) -> dict[str, Any]:
    """Return what MLflow shows of a data set. One of format 1 does not know its inputs' names."""
    manifest = dataset.manifest
    first, *others = manifest.get("inputs") or [str(dataset.folder)]
    return {
        "name": first.rpartition("/")[2] + (" and other files" if others else ""),
        "digest": dataset.fingerprint,
        "folder": str(dataset.folder),
        "split": split_method(manifest),
        "counts": manifest["counts"],
    }


@contextmanager
def _fast_imports() -> Iterator[None]:
    """Pause the garbage collector, and then exempt all that exists from later collections.

    The objects that torch and MLflow create on import never die, and scanning them costs about a second.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def write_model(job: Job, output: Output, run: MlflowRun, runner: Runner, refit: bool) -> Manifest:
    """Train, write the model's files and log its metrics. Return the facts for the manifest."""
    from giant_dist.pipeline.update import work_of

    with ConsoleTracker(run.log) as tracker:
        facts: Manifest = runner(work_of(job, output.target, refit), job, tracker)
    run.record.add_parameters(parameters_of(job.config, job.dataset, facts["used_settings"]))
    run.log_curves((output.target / CURVES).read_json())
    run.log(0, (output.target / METRICS).read_json())
    return facts


def commit(output: Output, run: MlflowRun, facts: Manifest, report: Report | None = None) -> None:
    """Finish the output. The run's record first moves out of the work folder, which the commit deletes."""
    if report:
        run.attach(REPORT, report(output.folder, output.target, facts))
    output.check()
    run.save(output.folder / f"{_UNSENT_PREFIX}{run.record.key}.json")
    output.commit({**facts, "mlflow_run": run.record.id})


def _send_unsent_run(file: Location, output: Output) -> None:
    """Send MLflow a finished run that it lacks because of an outage."""
    record = Record.of_json(file.read_json())
    with tracking_uri(output.folder.parent) as uri, MlflowRun(uri, record, file):
        pass
    _add_run_id(output, record)
    if not file.exists():
        say(f"MLflow now has all of run {record.id}")


def _add_run_id(output: Output, record: Record) -> None:
    """Put the run's id into a manifest that was written before MLflow gave one."""
    manifest = output.kind.manifest_in(output.folder)
    if manifest and manifest["job"] == record.job and record.id and not manifest.get("mlflow_run"):
        (output.folder / MANIFEST).write_json(manifest | {"mlflow_run": record.id})
