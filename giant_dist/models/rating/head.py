"""The last layer of every rating network: ID features, biases, and the interaction of factors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from giant_dist.models.giant.settings import GiantSettings
from giant_dist.scoring.rating import FactorRater, interaction


@dataclass(frozen=True)
class Spread:
    """Takes the values of a worker's rows to the workers that need them, and returns one for each query."""

    carry: Callable[[Tensor], Tensor]
    query_node: Tensor

    def __call__(self, values: Tensor) -> Tensor:
        return self.carry(values).index_select(0, self.query_node)


@dataclass(frozen=True)
class PairBatch:
    """Training pairs. Their *queries* are the pairs' users, followed by their items."""

    ragged: ClassVar = ("id_rows",)

    id_rows: Tensor  # rows of this worker's ID table
    spread: Spread  # of `id_rows`
    target: Tensor  # [pairs] the rating less its baseline; NaN for a row without one
    nodes: np.ndarray  # [2 * pairs] the queries
    reviews: np.ndarray  # [pairs] the number of the first review that has a pair's user and text
    head_penalty: float
    weight: float
    """Turns a sum over these pairs into this worker's part of the global batch's mean."""


def initial_rows(table: Tensor, random: torch.Generator | None = None) -> Tensor:
    return table.uniform_(-0.1, 0.1, generator=random)


def row_table(rows: Tensor) -> nn.Embedding:
    """Return a table of which a step trains only the rows that it uses."""
    return nn.Embedding.from_pretrained(rows, freeze=False, sparse=True)


class RatingHead(nn.Module):
    """A pair's rating is its baseline, plus both sides' biases, plus the `interaction` of their factors."""

    rater: ClassVar[type[FactorRater]] = FactorRater
    """What serves the `factors` and the `layers`."""
    numbered_by: ClassVar = {"ids.weight": "nodes"}

    def __init__(self, ids: Tensor, settings: GiantSettings) -> None:
        super().__init__()
        self.settings = settings
        self.ids = row_table(ids)  # The GIANT paper's epsilon.
        self.to_bias = nn.Linear(settings.id_dim, 1)
        self.weights = nn.Parameter(torch.zeros(settings.id_dim))
        for parameter in self.to_bias.parameters():
            nn.init.zeros_(parameter)

    def factors(self, ids: Tensor, text: Tensor | float, users: int) -> tuple[Tensor, Tensor]:
        """Return zeta [queries, columns] and the biases [queries]. The first `users` queries are users."""
        return ids + text, self.biases(ids)

    def biases(self, ids: Tensor) -> Tensor:
        # Tuned biases are already as large as the data supports, and learning more undoes their shrinkage.
        return self.to_bias(ids)[:, 0] * (not self.settings.residual)

    def output_weights(self) -> Tensor:
        """Return the weight of each column of the factors' product. [columns]"""
        return self.weights

    def layers(self) -> dict[str, Tensor]:
        """Return the weights that serving needs. The interaction is linear in the `head`."""
        return {"head": self.output_weights()}

    def interaction(self, of_users: Tensor, of_items: Tensor) -> Tensor:
        return interaction(of_users, of_items, self.output_weights())

    def forward(self, batch: PairBatch, text: Tensor | float) -> dict[str, Tensor]:
        """Return the squared error as `rating`, and with its penalties as `loss`."""
        ids = batch.spread(self.ids(batch.id_rows))
        pairs = len(ids) // 2
        factors, bias = (part.unflatten(0, (2, pairs)) for part in self.factors(ids, text, pairs))
        of_users, of_items = factors  # Indexing twice would fill two gradients of the full size.
        predicted = self.interaction(of_users, of_items) + bias.sum(0)
        errors = (predicted - batch.target).where(~batch.target.isnan(), 0)
        rating = errors.square().sum() * batch.weight
        penalty = batch.head_penalty * self.weights.square().sum()
        return {
            "loss": rating + penalty + self.settings.id_l2 * batch.weight * ids.square().sum(),
            "rating": rating,
        }


class InnerProductHead(RatingHead):
    """A weighted inner product, in the form that all models are served in: a b = relu(a b) - relu(-a b)."""

    def factors(self, ids: Tensor, text: Tensor | float, users: int) -> tuple[Tensor, Tensor]:
        return self.signed(ids + text, users), self.biases(ids)

    @staticmethod
    def signed(factors: Tensor, users: int) -> Tensor:
        signs = torch.where(torch.arange(len(factors), device=factors.device) < users, 1, -1)
        return torch.cat([factors, signs[:, None] * factors], 1)

    def output_weights(self) -> Tensor:
        return torch.cat([1 + self.weights, -1 - self.weights])


class IdNetwork(nn.Module):
    """A head alone, which reads nothing but the ID features."""

    def __init__(self, head: type[RatingHead], settings: GiantSettings, ids: Tensor) -> None:
        super().__init__()
        self.head = head(ids, settings)

    def forward(self, batch: PairBatch) -> dict[str, Tensor]:
        return self.head(batch, 0.0)
