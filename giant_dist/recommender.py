"""A trained model, as programs use it. It maps the model folder, and imports no torch."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from giant_dist.errors import GiantError
from giant_dist.explain.explainer import Explainer
from giant_dist.formats.arrays import Arrays, Ragged, load_arrays
from giant_dist.formats.folder import Manifest
from giant_dist.formats.model import ARRAYS, MODEL
from giant_dist.formats.pairs import pair_ids
from giant_dist.formats.storage import Location
from giant_dist.models.ranker import Ranker
from giant_dist.models.scoring import UNKNOWN, Rater

if TYPE_CHECKING:
    import pandas as pd

MAX_K = 10_000
ROWS_PER_CHUNK = 50_000
_QUOTES = pa.list_(pa.struct([(name, pa.string()) for name in ("text", "user_id", "item_id", "source")]))


class Recommender:
    """Recommendations, predicted ratings and explanations, for ids as they stood in the reviews.

    Tables have `user_id`, `item_id`, `title`, `rating` and `fallback`, which is true where the user or the
    item has no training reviews. An `explanation` is a list of `{text, user_id, item_id, source}`.
    """

    def __init__(self, arrays: Arrays, manifest: Manifest) -> None:
        self._users, self._items, self._titles, self._reviewed = (
            Ragged.named(name, arrays) for name in ("user_ids", "item_ids", "titles", "reviewed")
        )
        self._ranker = Ranker.of_arrays(arrays)
        self._rater = Rater.of_arrays(arrays) if manifest["rates"] else None
        self._explainer = Explainer(arrays) if manifest["explains"] else None
        self._threshold = manifest["mean_prediction"]

    @classmethod
    def load(cls, model: str | os.PathLike[str]) -> "Recommender":
        """Open a model folder, local or in an object store."""
        folder = Location.of(model)
        manifest = MODEL.open(folder)
        arrays = load_arrays(folder / ARRAYS)
        if missing := sorted(set(manifest["arrays"]) - set(arrays)):
            raise GiantError(f"the model at {folder} is incomplete: it lacks {ARRAYS}/{missing[0]}.npy")
        return cls(arrays, manifest)

    def recommend(self, user_id: str, k: int = 10) -> "pd.DataFrame":
        """The best `k` items that the user has not reviewed; for a new user, the most popular."""
        return self.recommend_table(user_id, k).to_pandas()

    def predict(self, pairs: Any, explain: bool = False) -> "pd.DataFrame":
        """Ratings for `pairs`: a table with `user_id` and `item_id`, or a list of such tuples."""
        return self.predict_table(pairs, explain).to_pandas()

    def explain(self, user_id: str, item_id: str) -> dict[str, Any]:
        """One pair's row, with `recommended` and the words of `user_topic` and `item_topic`.

        As in the paper, a pair is recommended if its rating is above the mean predicted rating.
        """
        user, item = self._users.find(str(user_id)), self._items.find(str(item_id))
        if item == UNKNOWN:
            raise GiantError(f"the model has no item {item_id!r}")
        row: dict[str, Any] = self.predict_table([(user_id, item_id)], explain=True).to_pylist()[0]
        row["recommended"] = None if row["rating"] is None else row["rating"] >= self._threshold
        row["user_topic"], row["item_topic"] = [], []
        if explainer := self._explainer:
            row["user_topic"], row["item_topic"] = map(explainer.words_of, explainer.topics(user, item))
        return row

    def topics(self) -> list[dict[str, Any]]:
        """Each `topic` that some node has, with its count of `users` and `items` and its `words`."""
        return self._explainer.describe_topics() if self._explainer else []

    def recommend_table(self, user_id: str, k: int = 10) -> pa.Table:
        """`recommend`, as an Arrow table."""
        ids = pa.array([str(user_id)], pa.string())
        return self._recommend(ids, np.array([self._users.find(str(user_id))]), k, explain=True)

    def recommend_all(self, k: int = 10, explain: bool = True) -> Iterator[pa.Table]:
        """Every user's recommendations, as Arrow tables of bounded size."""
        size = max(ROWS_PER_CHUNK // max(k, 1), 1)
        for start in range(0, len(self._users), size):
            users = np.arange(start, min(start + size, len(self._users)))
            yield self._recommend(self._users.take(users).strings(), users, k, explain)

    def predict_table(self, pairs: Any, explain: bool = False) -> pa.Table:
        """`predict`, as an Arrow table."""
        user_ids, item_ids = pair_ids(pairs)
        return self._describe(
            user_ids, item_ids, self._users.find_all(user_ids), self._items.find_all(item_ids), explain
        )

    def __len__(self) -> int:
        """The number of users."""
        return len(self._users)

    def _recommend(self, user_ids: pa.Array, users: np.ndarray, k: int, explain: bool) -> pa.Table:
        if not 1 <= k <= MAX_K:
            raise GiantError(f"k must be from 1 to {MAX_K}, not {k}")
        best, _ = self._ranker.rank(users, k, self._reviewed.take(users))
        rows, places = np.nonzero(best >= 0)
        items = best[rows, places]
        table = self._describe(
            user_ids.take(rows), self._items.take(items).strings(), users[rows], items, explain
        )
        return table.add_column(1, "rank", pa.array(places + 1, pa.int32()))

    def _describe(
        self, user_ids: pa.Array, item_ids: pa.Array, users: np.ndarray, items: np.ndarray, explain: bool
    ) -> pa.Table:
        trained = self._ranker.trained(users, items)
        ratings = self._rater.predict(*trained) if self._rater else pa.nulls(len(users), pa.float64())
        columns = {
            "user_id": user_ids.cast(pa.string()),
            "item_id": item_ids.cast(pa.string()),
            "title": self._titles.take(items).strings().cast(pa.string()),
            "rating": ratings,
            "fallback": np.minimum(*trained) == UNKNOWN,
        }
        if explain:
            pairs = zip(users.tolist(), items.tolist(), strict=True)
            columns["explanation"] = pa.array([self._quotes(*pair) for pair in pairs], _QUOTES)
        return pa.table(columns)

    def _quotes(self, user: int, item: int) -> list[tuple[str, str, str, str]]:
        quotes = self._explainer.quotes(user, item) if self._explainer else []
        return [
            (quote.text, self._users.text(quote.author), self._items.text(item), quote.source)
            for quote in quotes
        ]
