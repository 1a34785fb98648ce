"""The train command: `giant-dist train`, or `ray job submit -- python -m ray_jobs.train`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from giant_dist.console import run_command
from giant_dist.training.environment import tune_environment
from ray_jobs.request import Request

if TYPE_CHECKING:
    from giant_dist.config import Config
    from giant_dist.formats.folder import Manifest
    from giant_dist.training.pipeline import Job
    from giant_dist.training.tracking import Tracker

Model = Annotated[str | None, Option(help="giant or lightgcn. Default: giant if the data has text.")]
Workers = Annotated[int, Option(min=1, max=4096, help="More than one trains with DDP under Ray Train.")]
MinWorkers = Annotated[
    int | None, Option(min=1, help="Go on with this few workers when nodes are lost. Default: half.")
]
Retries = Annotated[int, Option(min=0, help="How often the workers restart after a fault.")]
Patience = Annotated[int, Option(min=1, help="Seconds to wait for a silent worker, or for missing nodes.")]
Device = Annotated[str | None, Option(help="auto (the default), cpu or cuda.")]
Preset = Annotated[str | None, Option(help="paper: the paper's settings in place of the defaults.")]
ConfigFile = Annotated[str | None, Option("--config", help="A YAML file, such as a model's config.yaml.")]
Assignments = Annotated[list[str] | None, Option("--set", help="key=value, such as k=32. May be repeated.")]
WordVectors = Annotated[str | None, Option(help="GloVe text vectors for choosing sentences.")]


def read_options(
    preset: str | None, file: str | None, assignments: list[str] | None, **named: object
) -> "Config":
    from giant_dist.config import build_config

    given = [f"{name}={value}" for name, value in named.items() if value is not None]
    return build_config(preset, file, [*(assignments or []), *given])


def _run_on_ray(request: Request, job: "Job", tracker: "Tracker") -> "Manifest | None":
    from ray_jobs.distributed import run_on_ray

    return run_on_ray(request, job, tracker)


def train_with(dataset: str, out: str, config: "Config", request: Request, overwrite: bool) -> None:
    from giant_dist.evaluation.table import metrics_table
    from giant_dist.formats.dataset import Dataset
    from giant_dist.formats.storage import Location
    from ray_jobs.cluster import in_cluster, refuse_if_lost

    folder, data = Location.of(out), Dataset.open(dataset)
    refuse_if_lost(folder)
    tune_environment()

    from giant_dist.training.launch import launch, run_in_process

    runner = partial(_run_on_ray, request) if request.workers > 1 or in_cluster() else run_in_process
    launch(data, folder, config, overwrite, runner)
    print(f"\n{metrics_table(folder, ('test',))}\nModel: {out}")


def _estimate(dataset: str, config: "Config", workers: int) -> str:
    from giant_dist.formats.dataset import Dataset
    from giant_dist.training.launch import settle
    from giant_dist.training.sizing import report

    data = Dataset.open(dataset)
    return report(data.manifest["counts"], settle(config, data), workers)


def train(
    dataset: Annotated[str, Argument(help="A folder written by preprocess.")],
    out: Annotated[str, Option(help="The model folder to write.")],
    model: Model = None,
    workers: Workers = 1,
    min_workers: MinWorkers = None,
    retries: Retries = Request.retries,
    patience: Patience = Request.patience,
    device: Device = None,
    preset: Preset = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
    word_vectors: WordVectors = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a finished model.")] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only print the memory and disk that it would need.")
    ] = False,
) -> None:
    """Train a recommender on a data set. Run again with the same --out, it resumes."""
    settings = read_options(
        preset, config, assignments, model=model, device=device, word_vectors=word_vectors
    )
    request = Request(workers, min_workers, retries, patience)
    if dry_run:
        print(_estimate(dataset, settings, workers))
    else:
        train_with(dataset, out, settings, request, overwrite)


if __name__ == "__main__":
    run_command(train)
