"""How much of the synthetic corpus's planted structure a model has found.

python -m benchmarks.planted MODEL
"""

import numpy as np
import typer

from benchmarks.processes import show
from giant_dist import Recommender
from giant_dist.data.hashing import fixed_sample
from giant_dist.preprocess.synthetic import TASTES, sequel_of, taste_of
from giant_dist.serving.loaded_model import Lists, LoadedModel
from giant_dist.storage.location import Location

SAMPLE, K = 500, 10
RECENT_DAYS = 365


def _purity(topics: np.ndarray, tastes: list[int]) -> float:
    """Return the fraction of the nodes that have their topic's commonest taste."""
    counts = np.zeros((topics.max() + 1, TASTES))
    np.add.at(counts, (topics, tastes), 1)
    return counts.max(1).sum() / len(topics)


def planted_structure(folder: str) -> dict[str, float]:
    model = LoadedModel.open(Location.of(folder))
    users = np.flatnonzero(model.scoring.user_reviews >= 5)
    users = users[fixed_sample(len(users), SAMPLE)]
    lists = model.recommend(
        model.users.texts(users), model.queries.of_users(users), Lists.of(K, explained=False)
    )
    pairs = list(zip(lists["user_id"].to_pylist(), lists["item_id"].to_pylist(), strict=True))

    # The items are drawn as reviews are, so popular ones are drawn more often.
    histories = model.queries.histories
    items = histories.items.values[fixed_sample(len(histories.times), SAMPLE)]
    item_ids, recommender = model.items.texts(items).to_pylist(), Recommender(model)
    after = [
        recommender.recommend_for_items_table([item], K, explain_top=0)["item_id"].to_pylist()
        for item in item_ids
    ]

    is_recent = histories.times > model.manifest["newest_time"] - RECENT_DAYS * 86_400
    was_on_sale = np.bincount(histories.items.values[~is_recent], minlength=len(model.items)) > 0
    found = {
        "listed items of the user's taste": np.mean(
            [taste_of(user) == taste_of(item) for user, item in pairs]
        ),
        "sequels among the ten that follow an item": np.mean(
            [sequel_of(item) in listed for item, listed in zip(item_ids, after, strict=True)]
        ),
        "listed items first reviewed in the last year": np.mean(
            ~was_on_sale[model.items.find_all(lists["item_id"].combine_chunks())]
        ),
        "  the same of all items": np.mean(~was_on_sale),
    }
    if model.explainer:
        items = fixed_sample(len(model.items), 20 * SAMPLE)
        topics = model.explainer.topics("item", items)
        tastes = [*map(taste_of, model.items.texts(items[topics >= 0]).to_pylist())]
        found["items with their topic's commonest taste"] = _purity(topics[topics >= 0], tastes)
    return found


def main(model: str) -> None:
    for label, fraction in planted_structure(model).items():
        show(label, f"{fraction:.0%}")


if __name__ == "__main__":
    typer.run(main)
