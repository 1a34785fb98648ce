"""The doctor command: `giant-dist doctor`, or `ray job submit -- python -m ray_jobs.doctor`."""

import uuid
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from giant_dist.console import run_command
from giant_dist.errors import GiantError
from giant_dist.pipeline.environment import tune_environment
from ray_jobs.request import Request

if TYPE_CHECKING:
    from ray_jobs.checks import Finding


def doctor(
    out: Annotated[
        str, Option(help="The folder or URL that training will write under. Nothing is left there.")
    ],
    workers: Annotated[
        int | None,
        Option(min=1, max=4096, help="Default: one for each GPU, or else for each node and at least two."),
    ] = None,
    device: Annotated[
        Literal["auto", "cpu", "cuda"], Option(help="auto takes GPUs if a node has any.")
    ] = "auto",
    patience: Annotated[
        int, Option(min=1, help="Seconds to wait for a silent worker, or for missing nodes.")
    ] = 120,
) -> None:
    """Check a cluster in about two minutes, before a run that takes hours."""
    tune_environment()
    from giant_dist.pipeline.trial_run import write_trial_dataset
    from giant_dist.storage.location import Location
    from giant_dist.tracking.console import ConsoleTracker
    from ray_jobs import checks
    from ray_jobs.cluster import connect, refuse_if_lost

    refuse_if_lost(Location.of(out))
    folder, existed = Location.of(out) / f"doctor-{uuid.uuid4().hex[:8]}", Location.of(out).exists()
    try:
        dataset = write_trial_dataset(folder)
        findings = _found("MLflow", checks.check_mlflow(folder))
        with connect(workers or 2), ConsoleTracker() as tracker:
            findings += _found("Nodes", checks.check_nodes(folder))
            request = Request(workers or _usual_workers(device), retries=0, patience=patience)
            findings += _found("Workers", checks.check_workers(dataset, request, device, tracker))
    finally:
        folder.delete()
        if not existed:
            folder.parent.delete_if_empty()
    width = max(len(finding.subject) for finding in findings)
    for subject, is_fine, detail in findings:
        print(f"{'ok' if is_fine else 'FAILED':<8}{subject:<{width}}  {detail}")
    if failed := sum(not finding.is_fine for finding in findings):
        raise GiantError(f"{failed} of the {len(findings)} checks failed")


def _found(subject: str, check: Iterator["Finding"]) -> list["Finding"]:
    """Return a check's findings. Whatever stops it is one more, so that the other checks still run."""
    from giant_dist.tracking.mlflow_client import short_message
    from ray_jobs.checks import Finding

    findings = []
    try:
        for finding in check:
            findings.append(finding)
    except Exception as error:
        findings.append(Finding(subject, False, short_message(error)))
    return findings


def _usual_workers(device: str) -> int:
    from ray_jobs.capacity import WorkerResources, live_nodes

    nodes = [node for node in live_nodes() if node.get("CPU")]
    gpus = WorkerResources(gpu=True).capacity(nodes) if device != "cpu" else 0
    return gpus or max(len(nodes), min(WorkerResources(gpu=False).capacity(nodes), 2), 1)


if __name__ == "__main__":
    run_command(doctor)
