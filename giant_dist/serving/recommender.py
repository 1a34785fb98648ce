"""A trained model, as programs use it. It maps the model folder, and imports no torch."""

import json
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from giant_dist.data.hashing import fixed_sample
from giant_dist.data.ids import UNKNOWN, id_list, pair_ids
from giant_dist.errors import GiantError, UnknownItemError
from giant_dist.serving.conditions import NOBODY, Conditions
from giant_dist.serving.index import SAMPLE_REQUESTS, indexed_if_large
from giant_dist.serving.loaded_model import Lists, LoadedModel
from giant_dist.storage.location import Location
from giant_dist.storage.model_folder import METRICS
from giant_dist.storage.whole_model import WholeModel

if TYPE_CHECKING:
    import pandas as pd

ROWS_PER_CHUNK = 50_000
ALREADY_HAD, DISLIKED, RANKED_LOWER = "already had", "predicted to be disliked", "ranked lower"
BELOW_THE_MEAN = "rated below the mean prediction"
Ids = Iterable[str | int]


class Recommender:
    """Recommendations, predicted ratings and explanations, for ids as they stood in the reviews.

    Tables have `user_id`, `item_id`, `title`, `rating` and `fallback`, which is true where nothing is known
    of the user or of the item. An `explanation` is a list of `{text, user_id, item_id, source}`. Lists
    also have a `score`, the liked items that they are there `because` of, and a `reason` in words.
    Pairs are given as a table with `user_id` and `item_id`, or as rows of two ids.
    """

    def __init__(self, model: LoadedModel, whole: WholeModel | None = None) -> None:
        """Use `load` or `giant_dist.fit`. A model whose folder is about to be deleted is given `whole`."""
        self._model, self._whole = model, whole

    @classmethod
    def load(cls, model: str | os.PathLike[str], method: str | None = None) -> "Recommender":
        """Open a model folder, local or in an object store. `method` is how sentences are chosen."""
        return cls(LoadedModel.open(Location.of(model), method))

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write a model folder, which `load` and every command can read."""
        (self._whole or WholeModel.of(self._model.stored)).save(Location.of(path), overwrite)

    @property
    def metrics(self) -> dict[str, Any]:
        """The held-out metrics beside the baselines', as in `metrics.json`."""
        if self._whole:
            return dict(json.loads(self._whole.entries[METRICS]))
        self._model.stored.check_not_swapped()
        return dict(self._model.stored.read_json(METRICS))

    @property
    def version(self) -> str:
        """What tells this model from any that was trained otherwise, or on other data."""
        return str(self._model.manifest["job"])

    def __len__(self) -> int:
        """Return the number of users."""
        return len(self._model.users)

    def recommend(
        self,
        user_id: str | int | Ids,
        k: int = 10,
        *,
        items: Any = None,
        candidates: Ids | None = None,
        exclude: Any = None,
        categories: Ids | None = None,
        explain_top: int | None = None,
        repeats: bool | None = None,
    ) -> "pd.DataFrame":
        """Return the best `k` new items for a user, or for each of several users.

        `items` are what the user has done since training: ids, oldest first, or a table with `item_id` and
        any of `rating`, `timestamp` and `user_id`. Someone of whom nothing is known gets what is popular now.

        Lists are chosen from the `candidates` that are in any of the `categories`. `exclude` has item ids, or
        pairs. Only the first `explain_top` items are explained. `repeats` lets in what the user has had, and
        is by default as the model was trained.
        """
        filters = {"candidates": candidates, "exclude": exclude, "categories": categories}
        return self.recommend_table(
            user_id, k, items=items, explain_top=explain_top, repeats=repeats, **filters
        ).to_pandas()

    def recommend_for_items(
        self,
        item_ids: Any,
        k: int = 10,
        *,
        candidates: Ids | None = None,
        exclude: Ids | None = None,
        categories: Ids | None = None,
        explain_top: int | None = None,
        repeats: bool | None = None,
    ) -> "pd.DataFrame":
        """Do as `recommend` does, for a visitor who is known only by these items. `user_id` is null."""
        filters = {"candidates": candidates, "exclude": exclude, "categories": categories}
        return self.recommend_for_items_table(
            item_ids, k, explain_top=explain_top, repeats=repeats, **filters
        ).to_pandas()

    def similar(
        self,
        item_id: str | int | Ids,
        k: int = 10,
        *,
        candidates: Ids | None = None,
        exclude: Ids | None = None,
        categories: Ids | None = None,
    ) -> "pd.DataFrame":
        """Return the best `k` items for the page of an item, or of each of several."""
        return self.similar_table(
            item_id, k, candidates=candidates, exclude=exclude, categories=categories
        ).to_pandas()

    def predict(self, pairs: Any, explain: bool = False, parts: bool = False) -> "pd.DataFrame":
        """Return ratings for `pairs`, in their order. `parts` adds the terms that make up each rating."""
        return self.predict_table(pairs, explain, parts).to_pandas()

    def explain(self, user_id: str, item_id: str, k: int = 10) -> dict[str, Any]:
        """Return one pair's row, with `parts`, and the words of `user_topic` and `item_topic`.

        `recommended` says whether the user's list of `k` holds the item. If so, the row has its `rank`,
        `because` and `reason`, and if not, `why_not`. With the paper's method, a pair is instead recommended
        if its rating reaches the mean predicted rating.
        """
        model = self._model
        user_ids, users = model.catalogue.find_users(id_list(user_id, "user_id"))
        item_ids, items = model.catalogue.find_items(id_list(item_id, "item_id"))
        if len(users) != 1 or len(items) != 1:
            raise GiantError("explain takes one user and one item: for more, use predict")
        if items[0] == UNKNOWN:
            raise UnknownItemError(f"the model has no item {item_id!r}")
        row: dict[str, Any]
        (row,) = self.predict_table({"user_id": user_ids, "item_id": item_ids}, True, True).to_pylist()
        explainer = model.explainer
        row |= self._verdict(user_ids, users, items, k)
        for side, numbers in (("user", users), ("item", items)):
            row[f"{side}_topic"] = explainer.words_of(explainer.topics(side, numbers)[0]) if explainer else []
        return row

    def _verdict(self, user_ids: pa.Array, users: np.ndarray, items: np.ndarray, k: int) -> dict[str, Any]:
        model, query = self._model, self._model.queries.of_users(users)
        verdict: dict[str, Any] = {"rank": None, "because": [], "reason": "", "why_not": None}
        if model.method == "paper" and model.explainer and model.scoring.rater:
            is_high = bool(model.verdicts(users, items)[0])
            return verdict | {"recommended": is_high, "why_not": None if is_high else BELOW_THE_MEAN}
        listed = model.recommend(user_ids, query, Lists.of(k))
        for row in listed.filter(pc.field("item_id") == model.items.text(items[0])).to_pylist():
            return (
                verdict | {"recommended": True} | {name: row[name] for name in ("rank", "because", "reason")}
            )
        is_had, is_disliked = items[0] in query.excluded.values, model.scoring.is_disliked(users, items)[0]
        why_not = ALREADY_HAD if is_had else DISLIKED if is_disliked else RANKED_LOWER
        return verdict | {"recommended": False, "why_not": why_not}

    def topics(self) -> list[dict[str, Any]]:
        """Return each `topic` that is in use, with its count of `users` and `items` and its `words`."""
        return self._model.explainer.describe_topics() if self._model.explainer else []

    def recommend_table(
        self,
        user_id: str | int | Ids,
        k: int = 10,
        *,
        explain_top: int | None = None,
        repeats: bool | None = None,
        **conditions: Any,
    ) -> pa.Table:
        """Return what `recommend` does, as an Arrow table."""
        ids, users = self._model.catalogue.distinct_users(id_list(user_id, "user_id"))
        return self._lists(ids, users, Lists.of(k, explain_top, repeats=repeats), conditions)

    def recommend_for_items_table(
        self,
        item_ids: Any,
        k: int = 10,
        *,
        explain_top: int | None = None,
        repeats: bool | None = None,
        **filters: Any,
    ) -> pa.Table:
        """Return what `recommend_for_items` does, as an Arrow table. Unknown ids are left out."""
        lists = Lists.of(k, explain_top, repeats=repeats)
        return self._lists(NOBODY, np.array([UNKNOWN]), lists, filters | {"items": item_ids})

    def _lists(self, ids: pa.Array, users: np.ndarray, lists: Lists, conditions: dict[str, Any]) -> pa.Table:
        return self._model.recommend(ids, self._model.query(ids, users, lists, conditions), lists)

    def similar_table(self, item_id: str | int | Ids, k: int = 10, **filters: Any) -> pa.Table:
        """Return what `similar` does, as an Arrow table."""
        ids, items = self._model.catalogue.find_items(id_list(item_id, "item_id"))
        if UNKNOWN in items:
            raise UnknownItemError(f"the model has no item {ids[int(items.argmin())].as_py()!r}")
        return self._model.similar(items, k, self._filters(**filters))

    def similar_all(self, k: int = 10, **filters: Any) -> Iterator[pa.Table]:
        """Yield every item's similar items, in tables of bounded size. A large catalogue gets an index."""
        model, conditions, size = self._model, self._filters(**filters), ROWS_PER_CHUNK // Lists.of(k).k
        count = len(model.items)
        sample = model.queries.of_items(fixed_sample(count, SAMPLE_REQUESTS), conditions)
        scoring = indexed_if_large(model.similarity, sample, count, k)
        for start in range(0, count, size):
            yield model.similar(np.arange(start, min(start + size, count)), k, conditions, scoring)

    def _filters(self, candidates: Any = None, exclude: Any = None, categories: Any = None) -> Conditions:
        return Conditions.of(self._model.catalogue, NOBODY, None, candidates, exclude, categories)

    def recommend_all(
        self, k: int = 10, explain: bool = True, repeats: bool | None = None
    ) -> Iterator[pa.Table]:
        """Yield every user's recommendations, in tables of bounded size. A large catalogue gets an index."""
        model, lists = self._model, Lists.of(k, explained=explain)
        sample = model.queries.of_users(fixed_sample(len(self), SAMPLE_REQUESTS), repeats=repeats)
        scoring = indexed_if_large(model.scoring, sample, len(self), k)
        for start in range(0, len(self), size := ROWS_PER_CHUNK // k):
            users = np.arange(start, min(start + size, len(self)))
            yield model.recommend(
                model.users.texts(users), model.queries.of_users(users, repeats=repeats), lists, scoring
            )

    def predict_table(self, pairs: Any, explain: bool = False, parts: bool = False) -> pa.Table:
        """Return what `predict` does, as an Arrow table."""
        model, (user_ids, item_ids) = self._model, pair_ids(pairs)
        (user_ids, users), (item_ids, items) = (
            model.catalogue.find_users(user_ids),
            model.catalogue.find_items(item_ids),
        )
        table = pa.table(model.pair_columns(user_ids, item_ids, users, items))
        if explain:
            table = table.append_column(
                "explanation", model.quotes(users, items, model.verdicts(users, items))
            )
        return table.append_column("parts", model.parts(users, items)) if parts else table
