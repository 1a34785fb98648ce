"""A run's trained components, as its workers hold them before the model is written."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from giant_dist.data.interactions import Interactions
from giant_dist.distributed.snapshots import Snapshot
from giant_dist.evaluation.explanations import HeldOutReviews, score_explanations
from giant_dist.evaluation.held_out import JUDGING_FOLD
from giant_dist.evaluation.popularity import recent_popularity
from giant_dist.explain.build import Explanations
from giant_dist.explain.explainer import Explainer
from giant_dist.explain.word_vectors import read_vectors
from giant_dist.models.blend import Ranking, has_reranker, load_ranking
from giant_dist.models.registry import MODELS, model_spec, retriever_specs
from giant_dist.pipeline.choices import WINDOW, choose_window
from giant_dist.pipeline.rule_arrays import rule_arrays
from giant_dist.pipeline.stage_cache import StageCache
from giant_dist.scoring.interfaces import RatingPredictor
from giant_dist.scoring.list_rules import ListRules
from giant_dist.scoring.model import ScoringModel
from giant_dist.storage.location import Location

MEAN_PREDICTION_SAMPLE = 100_000


@dataclass(frozen=True)
class FittedModel:
    results: dict[str, Snapshot]
    """Each component's last stage, by the name of its model."""
    ranking: Ranking
    rater: str | None = None
    topic_model: str | None = None

    def with_topics_of(self, other: "FittedModel") -> "FittedModel":
        """Return this model with the other's topic model, which a re-ranker may read."""
        name = other.topic_model
        return (
            replace(self, results=self.results | {name: other.results[name]}, topic_model=name)
            if name
            else self
        )

    def own_metrics(self) -> dict[str, Any]:
        """Return what the components have measured of themselves, such as GIANT's `clusters`."""
        return {
            name: value
            for each in self.results.values()
            for name, value in each.facts.get("metrics", {}).items()
        }


def fit_ranking(context: StageCache) -> FittedModel:
    """Fit the retrievers and any re-ranker, with the tuned biases that keep disliked items out of lists."""
    choose_window(context)
    specs = retriever_specs(context.config, context.dataset.manifest["counts"])
    results = {spec.name: spec.fit(context) for spec in specs}
    ranking: Ranking = dict.fromkeys(results, 1)
    if context.splits.rated:
        results["biases"] = MODELS["biases"].fit(context)
    return FittedModel(results, ranking, "biases" if context.splits.rated else None)


class Inspection:
    """A fitted model that answers as it will once it is served. Every worker must make the same calls."""

    def __init__(self, context: StageCache, model: FittedModel) -> None:
        self._context, self._model = context, model
        self._arrays = {name: context.serving_arrays(result) for name, result in model.results.items()}
        self.fold = JUDGING_FOLD if has_reranker(model.ranking) else (0, 1)
        """The users whose validation rows the ranking was not fitted on."""
        self.rule_arrays = rule_arrays(context)
        retriever, reranker = load_ranking(model.ranking, self._arrays, model.topic_model)
        self.scoring = ScoringModel(
            retriever,
            *context.review_counts,
            reranker=reranker,
            rater=self.rater(model.rater) if model.rater else None,
            popularity=recent_popularity(context.splits, context.chosen(WINDOW)),
            rules=ListRules.of_arrays(self.rule_arrays, self.rater("biases") if model.rater else None),
        )

    def rater(self, name: str) -> RatingPredictor:
        rater: RatingPredictor = MODELS[name].load(self._arrays[name])
        return rater

    def topics(self, explanations: Explanations | None) -> list[dict[str, Any]]:
        """Return each topic's size and words. Only the first worker gets any."""
        if explanations is None:
            return []
        arrays = explanations.arrays_for(np.empty(0, np.int32), np.empty(0, np.int32))
        return Explainer(arrays).describe_topics() if self._context.world.is_main else []

    def mean_prediction(self) -> float | None:
        """Return the mean predicted rating of training pairs, which the paper's verdict is judged against."""
        if not self.scoring.rater:
            return None
        splits = self._context.splits
        sample = splits.train[splits.world.sample(len(splits.train), MEAN_PREDICTION_SAMPLE)]
        return splits.mean(self.scoring.predict(sample.user, sample.item))

    def explanations(self) -> Explanations | None:
        context, name = self._context, self._model.topic_model
        if name is None:
            return None
        topic_count = self._model.results[name].facts["topics"]
        return Explanations(
            context, self._arrays[name], topic_count, read_word_vectors(context), *self._held_out
        )

    def score_explanations(self, explanations: Explanations | None) -> dict[str, Any]:
        """Return the scores against held-out reviews. Only the first worker gets any."""
        if not (explanations and explanations.held_out_texts):
            return {}
        users, items = self._held_out[0].user, self._held_out[0].item
        arrays = explanations.arrays_for(users, items)
        if not self._context.world.is_main:
            return {}
        reviews = HeldOutReviews(
            users, items, explanations.held_out_texts, ~self.scoring.is_disliked(users, items)
        )
        return {"explanations": score_explanations(Explainer(arrays), reviews)}

    @cached_property
    def _held_out(self) -> tuple[Interactions, str]:
        """A sample of the rows whose reviews the explanations are scored against, and their split."""
        context, world = self._context, self._context.world
        split = "test" if context.splits.counts["test"] else "valid"
        rows = Interactions.concatenated([]) if context.refit else getattr(context.splits, split)
        return Interactions.concatenated(
            world.gather(rows[world.sample(len(rows), context.config.explanation_sample)])
        ), split


def read_word_vectors(context: StageCache) -> np.ndarray | None:
    """Return the user's vectors for the vocabulary, on the first worker, if the model has a use for them."""
    config = context.config
    if not (config.word_vectors and model_spec(config).explains and context.world.is_main):
        return None
    return read_vectors(Location.of(config.word_vectors), context.dataset.vocabulary())
