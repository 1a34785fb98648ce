"""The batch command: `giant-dist recommend --all`, or `ray job submit -- python -m ray_jobs.recommend`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from giant_dist.console import run_command

if TYPE_CHECKING:
    from giant_dist.serving.batch import Engine

ModelFolder = Annotated[str, Argument(metavar="MODEL", help="A folder written by train.")]
K = Annotated[int, Option("-k", help="Items for each user.")]
Users = Annotated[str | None, Option(help="A file of user ids, in place of all users.")]
Candidates = Annotated[str | None, Option(help="A file of the item ids that may be recommended.")]
Exclude = Annotated[str | None, Option(help="A file of user_id and item_id pairs to leave out.")]
Explain = Annotated[bool, Option("--explain/--no-explain", help="Whether items get sentences.")]
ExplainTop = Annotated[int | None, Option(min=0, help="Give only each user's first items sentences.")]
Method = Annotated[str | None, Option(help="How sentences are chosen: default or paper.")]
Search = Annotated[
    Literal["auto", "exact", "approximate"], Option(help="auto builds an index for a very large job.")
]
Workers = Annotated[int | None, Option(min=1, max=4096, help="Processes under Ray Data. 1 needs no Ray.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result at --out.")]


def _engine(workers: int | None) -> "Engine":
    """One process already uses every core, so on one machine Ray runs only if it is asked for."""
    from ray_jobs.cluster import in_cluster

    if in_cluster() or (workers or 1) > 1:
        from ray_jobs.batch import write_on_ray

        return partial(write_on_ray, workers)
    from giant_dist.serving.batch import write_in_process

    return write_in_process


def recommend(
    model: ModelFolder,
    out: Annotated[str, Option(help="A Parquet file, or with a final slash a folder of them.")],
    everyone: Annotated[bool, Option("--all", help="Every user, as without --users.")] = False,
    users: Users = None,
    k: K = 10,
    candidates: Candidates = None,
    exclude: Exclude = None,
    explanations: Explain = True,
    explain_top: ExplainTop = None,
    method: Method = None,
    search: Search = "auto",
    workers: Workers = None,
    overwrite: Overwrite = False,
) -> None:
    """Write many users' recommendations to Parquet. Run again with the same --out, it resumes."""
    from giant_dist.errors import GiantError
    from giant_dist.formats.pairs import pair_ids
    from giant_dist.formats.storage import Location
    from giant_dist.readers.id_files import read_ids, read_pairs
    from giant_dist.serving.answers import Answers, Lists
    from giant_dist.serving.batch import read_query, write_batch
    from ray_jobs.cluster import refuse_if_lost

    if everyone and users:
        raise GiantError("give either --all or --users FILE")
    refuse_if_lost(Location.of(out))
    lists = Lists.of(k, explain_top, explanations)
    answers = Answers(Location.of(model), method)
    query = read_query(
        answers,
        read_ids(users, "user") if users else None,
        read_ids(candidates, "item") if candidates else None,
        pair_ids(read_pairs(exclude)) if exclude else None,
    )
    write_batch(Location.of(model), answers, query, lists, search, out, overwrite, _engine(workers))


if __name__ == "__main__":
    run_command(recommend)
