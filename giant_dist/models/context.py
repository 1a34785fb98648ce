"""What a model is given to fit itself with."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from giant_dist.config import Config
from giant_dist.data.dataset import Dataset
from giant_dist.data.interactions import Interactions
from giant_dist.data.ragged import Ragged
from giant_dist.distributed.node_copy import joined, joined_rows
from giant_dist.distributed.snapshots import Block, Snapshot
from giant_dist.distributed.splits import Splits
from giant_dist.distributed.texts import own_tokens
from giant_dist.scoring.interfaces import Retriever
from giant_dist.scoring.model import ScoringModel
from giant_dist.scoring.query import Query
from giant_dist.storage.arrays import Arrays
from giant_dist.training.loop import Task
from giant_dist.training.tracker import Tracker

Result = tuple[Mapping[str, np.ndarray | Block], dict[str, Any]]
"""A stage's arrays, of which a `Block` is this worker's part of a larger one, and its facts.

The facts have a `note` for the user. A model's last stage adds the validation metrics that it `kept`, and may
add `metrics` for `metrics.json` and the values that it `used` for derived settings. One that explains also
gives its number of `topics`. A stage that reads its `earlier` result names those arrays as `carried`, each
with its `Numbering` or None, so that the model keeps them for `train --from`.
"""

RECALL, RMSE = "valid_recall_at_20", "valid_rmse"
"""The validation metrics by which models choose."""


class Validator(Protocol):
    """Measures a model on validation data. Every worker must call it, and all get the same metrics."""

    @property
    def has_lists(self) -> bool:
        """Whether there are validation rows to score lists on."""

    def lists(self, model: ScoringModel) -> dict[str, float]:
        """Return `RECALL` and NDCG, or nothing if there are no validation rows."""

    def examples(self, most_users: int, to_fit: bool) -> Query:
        """Return this worker's requests to fit a re-ranker on, or else other users' to judge it on.

        Their `demoted` items are the validation items.
        """

    def ratings(self, predicted: np.ndarray, rows: Interactions) -> dict[str, float]:
        """Return `RMSE` and MAE of validation `rows` that every worker holds."""


class FitContext(ABC):
    """The data, the workers and the tracker of one run.

    Every worker runs every model's `fit`, and `splits` holds only its own users' rows. A branch must
    therefore depend on values that all workers share, or some of them wait for ever.
    """

    def __init__(
        self, dataset: Dataset, splits: Splits, config: Config, tracker: Tracker, validator: Validator
    ) -> None:
        self.dataset, self.splits, self.world = dataset, splits, splits.world
        self.config, self.tracker, self.validator = config, tracker, validator

    earlier: Snapshot | None = None
    """In a refit, the running stage's result from before the held-out rows joined the training rows."""

    @abstractmethod
    def cached(self, title: str, settings: object, compute: Callable[[], Result]) -> Snapshot:
        """Run a stage and store its result, unless that is stored already.

        `settings` must hold all that the result depends on, beside the data and the general settings.
        Stages do not nest: one that needs others runs them first, and can then ask for them again.
        """

    @abstractmethod
    def train(self, name: str, task: Task) -> dict[str, Any]:
        """Run the training loop inside a stage, and return the facts for the stage's result.

        A refit goes on from the weights that the stage had before, for a fraction of the steps.
        """

    @abstractmethod
    def choose[Choice](self, name: str, decide: Callable[[], Choice]) -> Choice:
        """Make a choice on validation data inside a stage. A refit has none, and repeats the first choice."""

    @abstractmethod
    def serving_arrays(self, result: Snapshot) -> Arrays:
        """Return a result's whole arrays, without its weights. A node's workers map one copy of them."""

    @abstractmethod
    def chosen(self, name: str) -> Any:
        """Return what an earlier stage chose."""

    def scoring_model(self, retriever: Retriever) -> ScoringModel:
        """Return `retriever` with the popularity fallback, ready for the `validator`."""
        return ScoringModel(retriever, *self.review_counts)

    @cached_property
    def review_counts(self) -> tuple[np.ndarray, np.ndarray]:
        """Every user's number of training reviews, and every item's."""
        splits = self.splits
        events = splits.by_user(splits.events.item, splits.events.user)
        return joined(self.world, events.lengths.astype(np.int32)), splits.item_events

    @cached_property
    def training_items(self) -> Ragged:
        """Every user's sorted training items. A position among them is a review's number."""
        return joined_rows(self.world, self.splits.items_by_user("train"))

    @cached_property
    def word_counts(self) -> np.ndarray:
        return self.dataset.table("vocabulary", ["count"])["count"].to_numpy()

    @cached_property
    def tokens(self) -> Ragged:
        """Every training review's tokens."""
        return joined_rows(self.world, own_tokens(self.dataset, self.splits))
