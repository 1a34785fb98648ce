"""A stored model, ready to answer. It turns a `Query` into tables."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from giant_dist.data.histories import Histories
from giant_dist.data.ids import UNKNOWN
from giant_dist.data.ragged import Ragged
from giant_dist.data.rating_scale import RatingScale
from giant_dist.errors import GiantError
from giant_dist.explain.explainer import Explainer
from giant_dist.explain.reasons import REASONS, find_reasons
from giant_dist.models.blend import load_ranking, load_retrievers
from giant_dist.models.registry import MODELS
from giant_dist.scoring.list_rules import ListRules
from giant_dist.scoring.model import ScoringModel
from giant_dist.scoring.query import Query
from giant_dist.scoring.similar import SimilarityReranker
from giant_dist.serving.catalogue import Catalogue
from giant_dist.serving.conditions import Conditions
from giant_dist.serving.queries import Queries
from giant_dist.serving.reason_columns import ReasonColumns
from giant_dist.storage.components import CATALOGUE, EXPLANATIONS, INTERACTIONS
from giant_dist.storage.location import Location
from giant_dist.storage.model_folder import StoredModel, read_model

MAX_K = 10_000
_NO_QUOTES = pa.array([], pa.struct(dict.fromkeys(("text", "user_id", "item_id", "source"), pa.string())))


@dataclass(frozen=True)
class Lists:
    """What is asked of every user's list."""

    k: int
    explain_top: int | None
    """How many of its items get a reason and sentences. None leaves those columns out."""
    repeats: bool | None = None
    """Whether it may hold what the user has had. None leaves that to the model's own setting."""

    @classmethod
    def of(
        cls, k: int, explain_top: int | None = None, explained: bool = True, repeats: bool | None = None
    ) -> "Lists":
        if explain_top is not None and explain_top < 0:
            raise GiantError(f"explain_top must be 0 or more, not {explain_top}")
        if not 1 <= k <= MAX_K:
            raise GiantError(f"k must be from 1 to {MAX_K}, not {k}")
        return cls(k, min(k if explain_top is None else explain_top, k) if explained else None, repeats)


class LoadedModel:
    def __init__(self, stored: StoredModel, method: str | None = None) -> None:
        manifest, components = stored.read_components()
        if unknown := [
            name for name in (*manifest["ranking"], manifest["rater"]) if name and name not in MODELS
        ]:
            raise GiantError(
                f"the model at {stored.folder} uses {unknown[0]}, which is new: upgrade giant-dist"
            )
        self.stored, self.manifest = stored, manifest
        self.catalogue, interactions = Catalogue(components[CATALOGUE]), components[INTERACTIONS]
        self.users, self.items, self.titles = (
            self.catalogue.users,
            self.catalogue.items,
            self.catalogue.titles,
        )
        rater, topic_model = manifest["rater"], manifest["topic_model"]
        self.biases = (
            MODELS["biases"].load(components["biases"]) if rater and "biases" in components else None
        )
        """The baseline for the ratings. Models of the earlier formats may lack it."""
        retriever, reranker = load_ranking(manifest["ranking"], components, topic_model)
        self.scoring = ScoringModel(
            retriever,
            interactions["user_reviews"],
            interactions["item_reviews"],
            reranker=reranker,
            rater=MODELS[rater].load(components[rater]) if rater else None,
            popularity=interactions["item_popularity"],
            rules=ListRules.of_arrays(interactions, self.biases),
        )
        similarity = SimilarityReranker(
            load_retrievers(manifest["ranking"], components), self.scoring.item_reviews
        )
        self.similarity = replace(self.scoring, reranker=similarity)
        self.scale = RatingScale(**manifest["scale"])
        self.queries = Queries(
            Histories.of_arrays(interactions),
            Ragged.named("reviewed", interactions),
            len(self.items),
            manifest["newest_time"],
            manifest["repeats"],
            self.scale if rater else None,
        )
        self._reason_columns = ReasonColumns(
            self.items, self.titles, interactions["item_popularity"], manifest["popular_days"]
        )
        self.method, self.explainer = method or manifest["explanation_method"], None
        if topic_model:
            self.explainer = Explainer(components[topic_model] | components[EXPLANATIONS])
            self.explainer.check(self.method)
            self._authors = components[EXPLANATIONS]["review_user"]

    @classmethod
    def open(cls, folder: Location, method: str | None = None) -> "LoadedModel":
        return read_model(folder, lambda model: cls(model, method))

    def query(self, user_ids: pa.Array, users: np.ndarray, lists: Lists, conditions: dict[str, Any]) -> Query:
        """Return the users' requests. `conditions` are the caller's events and filters, as it gave them."""
        return self.queries.of_users(
            users, Conditions.of(self.catalogue, user_ids, **conditions), lists.repeats
        )

    def recommend(
        self, user_ids: pa.Array, query: Query, lists: Lists, scoring: ScoringModel | None = None
    ) -> pa.Table:
        """Return the requests' lists. `scoring` replaces the model's own, such as by one with an index."""
        best, scores = (scoring or self.scoring).rank(query, lists.k)
        rows, ranks = np.nonzero(best >= 0)
        users, items = query.users[rows], best[rows, ranks]
        has_history = query.histories.items.lengths[rows] > 0
        columns = self.pair_columns(user_ids.take(rows), self.items.texts(items), users, items)
        columns["fallback"] = ~(has_history | self.scoring.knows(users)) | (
            self.scoring.item_reviews[items] == 0
        )
        columns = {"user_id": columns["user_id"], "rank": (ranks + 1).astype(np.int32)} | columns
        if (top := lists.explain_top) is None:
            return pa.table(columns | {"score": scores[rows, ranks]})
        explained, reasons = np.where(ranks < top, items, UNKNOWN), np.full((*best.shape, REASONS), UNKNOWN)
        reasons[:, :top] = find_reasons(self.scoring, query, best[:, :top], self.scale)
        columns["explanation"] = self.quotes(users, explained, np.ones(len(rows), bool))
        columns["score"] = scores[rows, ranks]
        return pa.table(columns | self._reason_columns(explained, reasons[rows, ranks], has_history))

    def similar(
        self, items: np.ndarray, k: int, conditions: Conditions, scoring: ScoringModel | None = None
    ) -> pa.Table:
        """Return the best `k` items for the page of each of `items`. `scoring` replaces `similarity`."""
        best, scores = (scoring or self.similarity).rank(
            self.queries.of_items(items, conditions), Lists.of(k).k
        )
        rows, ranks = np.nonzero(best >= 0)
        return pa.table(
            {
                "source_item_id": self.items.texts(items[rows]),
                "rank": (ranks + 1).astype(np.int32),
                "item_id": self.items.texts(best[rows, ranks]),
                "title": self.titles.texts(best[rows, ranks]),
                "score": scores[rows, ranks],
            }
        )

    def pair_columns(
        self, user_ids: pa.Array, item_ids: pa.Array, users: np.ndarray, items: np.ndarray
    ) -> dict[str, pa.Array | np.ndarray]:
        rater, trained = self.scoring.rater, self.scoring.trained(users, items)
        return {
            "user_id": user_ids.cast(pa.string()),
            "item_id": item_ids.cast(pa.string()),
            "title": self.titles.texts(items),
            "rating": self.scoring.predict(users, items) if rater else pa.nulls(len(users), pa.float64()),
            "fallback": np.minimum(*trained) == UNKNOWN,
        }

    def verdicts(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Return whether each pair's quotes speak for its item, as they do for any that a list can hold."""
        if self.method == "paper":
            return self.scoring.paper_verdicts(users, items, self.manifest["mean_prediction"])
        return ~self.scoring.is_disliked(users, items)

    def parts(self, users: np.ndarray, items: np.ndarray) -> pa.Array:
        if not self.scoring.rater:
            return pa.nulls(len(users))
        parts = self.scoring.rater.parts(*self.scoring.to_rate(users, items))
        return pa.StructArray.from_arrays(list(parts.values()), list(parts))

    def quotes(self, users: np.ndarray, items: np.ndarray, positive: np.ndarray) -> pa.Array:
        if not self.explainer:
            return pa.ListArray.from_arrays(np.zeros(len(users) + 1, np.int32), _NO_QUOTES)
        found = self.explainer.quotes(users, items, positive, self.method)
        pairs, reviews = found["pair"].to_numpy(), found["review"].to_numpy()
        authors = self._authors[reviews]
        columns = {
            "text": found["text"].combine_chunks(),
            "user_id": self.users.texts(authors),
            "item_id": self.items.texts(items[pairs]),
            "source": found["source"].combine_chunks(),
        }
        values = pa.StructArray.from_arrays(list(columns.values()), list(columns))
        return pa.ListArray.from_arrays(
            pairs.searchsorted(np.arange(len(users) + 1)).astype(np.int32), values
        )
