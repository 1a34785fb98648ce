"""The batch command: `giant-dist recommend --all`, or `ray job submit -- python -m ray_jobs.recommend`."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from giant_dist.console import run_command
from ray_jobs import in_cluster
from ray_jobs.shared_options import OptionValues, options_of, shared_options

if TYPE_CHECKING:
    from giant_dist.serving.batch import Engine, SearchKind
    from giant_dist.serving.loaded_model import LoadedModel
    from giant_dist.storage.location import Location

ModelFolder = Annotated[str, Argument(metavar="MODEL", help="A folder written by train.")]
Method = Annotated[
    str | None, Option(help="How sentences are chosen: default, paper, or a baseline of docs/concepts.md.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result at --out.")]
Candidates = Annotated[str | None, Option(help="A file of the item ids that may be listed.")]
Categories = Annotated[
    list[str] | None, Option("--category", help="List only this category's items. Repeat it for more.")
]


@dataclass(frozen=True)
class RecommendOptions:
    """The options that `giant-dist recommend` and the batch job have in common."""

    users: Annotated[str | None, Option(help="A file of user ids, in place of all users.")] = None
    k: Annotated[int, Option("-k", help="Items for each user.")] = 10
    candidates: Candidates = None
    exclude: Annotated[
        str | None, Option(help="A file of item ids, or of user_id and item_id pairs, to leave out.")
    ] = None
    categories: Categories = None
    events: Annotated[str | None, Option(help="A table of what users have done since training.")] = None
    explanations: Annotated[bool, Option("--explain/--no-explain", help="Whether items are explained.")] = (
        True
    )
    explain_top: Annotated[int | None, Option(min=0, help="Explain only each user's first items.")] = None
    repeats: Annotated[
        bool | None,
        Option("--repeats/--no-repeats", help="Whether to list what the user has had. Default: as trained."),
    ] = None
    method: Method = None
    search: Annotated[
        Literal["auto", "exact", "approximate"],
        Option(help="auto uses Ray's GPUs, or builds an index for a large job."),
    ] = "auto"
    workers: Annotated[
        int | None, Option(min=1, max=4096, help="Processes under Ray Data. 1 needs no Ray.")
    ] = None
    overwrite: Overwrite = False

    @property
    def files(self) -> list[str | None]:
        return [self.users, self.candidates, self.exclude, self.events]


def _open_model(
    folder: "Location", options: RecommendOptions, holding: ExitStack
) -> tuple["LoadedModel", "Engine", "SearchKind"]:
    """Return the model, the engine that writes the batch, and how it searches.

    One process already uses every core, so on one machine Ray runs only if it is asked for.
    """
    from giant_dist.serving.batch import write_in_process
    from giant_dist.serving.loaded_model import LoadedModel
    from giant_dist.storage.generations import held
    from giant_dist.storage.model_folder import MODEL, StoredModel

    if not in_cluster() and (options.workers or 1) == 1:
        return LoadedModel.open(folder, options.method), write_in_process, options.search
    # Ray's workers may open the model at any time, so it must outlast its replacement.
    model = StoredModel(folder, holding.enter_context(held(folder, MODEL)))
    answers = LoadedModel(model, options.method)
    from ray_jobs.batch import count_gpus, write_on_ray
    from ray_jobs.cluster import connect

    gpus = 0
    if options.search == "auto":
        holding.enter_context(connect(options.workers or 1))
        gpus = min(count_gpus(), options.workers or 4096)
    return answers, partial(write_on_ray, options.workers, gpus), "gpu" if gpus else options.search


@shared_options(shared=options_of(RecommendOptions))
def recommend(
    model: ModelFolder,
    out: Annotated[str, Option(help="A Parquet or .csv file, or a folder/ of Parquet files.")],
    everyone: Annotated[bool, Option("--all", help="Every user, as without --users.")] = False,
    *,
    shared: OptionValues,
) -> None:
    """Write many users' recommendations. Run again with the same --out, it resumes."""
    from giant_dist.errors import GiantError
    from giant_dist.preprocess.readers.id_files import read_ids
    from giant_dist.serving.batch import read_query, write_batch
    from giant_dist.serving.from_files import read_conditions
    from giant_dist.serving.loaded_model import Lists
    from giant_dist.serving.unknown_ids import report_request
    from giant_dist.storage.location import Location
    from giant_dist.storage.results import open_result
    from ray_jobs.cluster import refuse_if_lost

    options = RecommendOptions(**shared)
    if everyone and options.users:
        raise GiantError("give either --all or --users FILE")
    refuse_if_lost(Location.of(out))
    lists = Lists.of(options.k, options.explain_top, options.explanations, options.repeats)
    with open_result(out, options.overwrite, options.files) as result, ExitStack() as holding:
        answers, engine, search = _open_model(Location.of(model), options, holding)
        users = read_ids(options.users, "user") if options.users else None
        conditions = read_conditions(options.candidates, options.exclude, options.categories, options.events)
        report_request(answers, users, conditions)
        write_batch(answers, read_query(answers, users, conditions), lists, search, result, engine)


if __name__ == "__main__":
    run_command(recommend)
