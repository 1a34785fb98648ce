"""The commands that use a trained model."""

import json
from typing import Annotated

from typer import Argument, Option

from giant_dist.cli import show
from giant_dist.errors import GiantError

ModelFolder = Annotated[str, Argument(metavar="MODEL", help="A folder written by train.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result at --out.")]


def evaluate(model: ModelFolder, as_json: AsJson = False) -> None:
    """Show a model's held-out metrics beside the baselines'."""
    from giant_dist.evaluation.table import metrics_table
    from giant_dist.formats.model import METRICS
    from giant_dist.formats.storage import Location
    from giant_dist.recommender import Recommender

    topics = Recommender.load(model).topics()
    if as_json:
        print(json.dumps((Location.of(model) / METRICS).read_json() | {"topics": topics}, indent=2))
    else:
        print(
            "\n".join(
                [metrics_table(Location.of(model), ("valid", "test"), further=True), *show.topics(topics)]
            )
        )


def recommend(
    model: ModelFolder,
    user: Annotated[str | None, Option(help="The user's id.")] = None,
    everyone: Annotated[bool, Option("--all", help="Every user, written to --out.")] = False,
    k: Annotated[int, Option("-k", help="Items for each user.")] = 10,
    out: Annotated[str | None, Option(help="A Parquet file to write.")] = None,
    explanations: Annotated[bool, Option("--explain/--no-explain", help="With --all.")] = True,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
) -> None:
    """Recommend items, with a predicted rating and sentences that say why."""
    if (user is not None) == everyone:
        raise GiantError("give either --user ID or --all")
    if everyone and not out:
        raise GiantError("--all needs --out FILE.parquet")

    from giant_dist.cli.tables import write_result
    from giant_dist.recommender import Recommender

    recommender = Recommender.load(model)
    if user is None:
        write_result(str(out), recommender.recommend_all(k, explanations), len(recommender) * k, overwrite)
        return
    table = recommender.recommend_table(user, k)
    if out:
        write_result(out, [table], len(table), overwrite)
    else:
        rows = table.to_pylist()
        print(json.dumps(rows, indent=2) if as_json else show.recommendations(user, rows))


def explain(
    model: ModelFolder,
    user: Annotated[str, Option(help="The user's id.")],
    item: Annotated[str, Option(help="The item's id.")],
    as_json: AsJson = False,
) -> None:
    """Say whether an item suits a user, and why."""
    from giant_dist.recommender import Recommender

    row = Recommender.load(model).explain(user, item)
    print(json.dumps(row, indent=2) if as_json else show.explanation(row))


def predict(
    model: ModelFolder,
    pairs: Annotated[str, Argument(help="A CSV or Parquet file with user_id and item_id.")],
    out: Annotated[str, Option(help="The Parquet file to write.")],
    explanations: Annotated[bool, Option("--explain", help="Add each pair's sentences.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Predict the ratings of pairs, in their order."""
    from giant_dist.cli.tables import read_pairs, write_result
    from giant_dist.recommender import ROWS_PER_CHUNK, Recommender

    recommender, table = Recommender.load(model), read_pairs(pairs)
    # Each chunk may hash all the model's ids once, so chunks without explanations are large.
    size = ROWS_PER_CHUNK * (1 if explanations else 100)
    chunks = (table.slice(start, size) for start in range(0, max(len(table), 1), size))
    write_result(
        out, (recommender.predict_table(chunk, explanations) for chunk in chunks), len(table), overwrite
    )
