"""`recommend --all` through the index against exact search: its time, and what it keeps of the lists.

python -m benchmarks.batch_search MODEL [--users 40000] [--exact-users 4000]

The model must be of `giant-dist synthesize`'s corpus. Both searches are timed on some of the users, and are
projected to all. The model has learnt all its rows, so the held-out ones are the newest of another seed's.
"""

import io
import time

import numpy as np
import typer
from pyarrow.json import read_json

from benchmarks.processes import show
from giant_dist.data.hashing import fixed_sample
from giant_dist.data.ragged import Ragged, pair_key
from giant_dist.preprocess.synthetic import Corpus
from giant_dist.scoring.model import ScoringModel
from giant_dist.serving.index import SAMPLE_REQUESTS, build_index, with_index
from giant_dist.serving.loaded_model import Lists, LoadedModel
from giant_dist.storage.location import Location

K = 10


def fresh_rows(model: LoadedModel, count: int) -> Ragged:
    """Return each user's new items among `count` new rows from the corpus's last tenth."""
    rows = read_json(io.BytesIO(Corpus(model.manifest["counts"]["read"], seed=1).lines(0, 10 * count)))
    rows = rows.sort_by("timestamp")[-count:].combine_chunks()
    users, items = (
        model.users.find_all(rows["user_id"].chunk(0)),
        model.items.find_all(rows["parent_asin"].chunk(0)),
    )
    is_new = (np.minimum(users, items) >= 0) & ~model.queries.reviewed.take(users).holds(
        np.arange(count), items
    )
    return Ragged.of_keys(np.unique(pair_key(users[is_new], items[is_new])), len(model.users))


def compare_recall(model: LoadedModel, indexed: ScoringModel, count: int) -> None:
    held_out = fresh_rows(model, count)
    users = np.flatnonzero(held_out.lengths)
    query, held_out, rows = (
        model.queries.of_users(users),
        held_out.take(users),
        np.arange(len(users))[:, None],
    )
    recalls = [
        held_out.holds(rows, each.rank(query, K).items).sum(1) / held_out.lengths
        for each in (model.scoring, indexed)
    ]
    error = np.subtract(*recalls).std() / len(query) ** 0.5 / recalls[0].mean()
    kept = f"{recalls[1].mean() / recalls[0].mean():.1%} ± {1.96 * error:.1%} of {recalls[0].mean():.4f}"
    show(f"held-out recall@{K} of {len(query):,} users that the index keeps", kept)


def main(folder: str, users: int = 40_000, exact_users: int = 4000) -> None:
    model = LoadedModel.open(Location.of(folder))
    everyone, started = len(model.users), time.perf_counter()
    index, recall = build_index(
        model.scoring, model.queries.of_users(fixed_sample(everyone, SAMPLE_REQUESTS)), K, 1
    )
    building, indexed = time.perf_counter() - started, with_index(model.scoring, index)
    show(
        "building the index",
        f"{building:.0f} s; {index.probes} of {len(index.centres):,} cells find {recall:.1%}",
    )

    def seconds_for_all(scoring: ScoringModel, count: int, lists: Lists) -> float:
        """A part of the job has consecutive users."""
        part, started = np.arange(min(count, everyone)), time.perf_counter()
        model.recommend(model.users.texts(part), model.queries.of_users(part), lists, scoring)
        return (time.perf_counter() - started) * everyone / len(part)

    seconds_for_all(indexed, 100, Lists.of(K))
    for label, lists in {"explained": Lists.of(K), "--no-explain": Lists.of(K, explained=False)}.items():
        exact, ours = (
            seconds_for_all(model.scoring, exact_users, lists),
            building + seconds_for_all(indexed, users // 2, lists),
        )
        show(
            f"all {everyone:,} users, {label}",
            f"exact {exact:,.0f} s, index {ours:,.0f} s: {exact / ours:.1f} times",
        )
    compare_recall(model, indexed, users)


if __name__ == "__main__":
    typer.run(main)
