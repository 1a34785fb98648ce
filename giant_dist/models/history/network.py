"""The history model's network, and its sampled softmax."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, softplus

from giant_dist.distributed.shards import Route
from giant_dist.models.history.inputs import GAP_BOUNDS, RATING_CLASSES
from giant_dist.models.history.settings import HistorySettings
from giant_dist.training.dropout import KeyedDropout

_MASKED = -1e4


@dataclass(frozen=True)
class HistoryBatch:
    """One worker's targets. An item is named by its position among those that `route` brings."""

    route: Route
    positions: Tensor  # [targets] in the global batch
    targets: Tensor  # [targets]
    weights: Tensor  # [targets], which turn a sum into this worker's part of the global batch's mean
    negatives: Tensor  # [negatives]
    masked: tuple[Tensor, Tensor]
    """The rows and columns of the negatives that are a user's own items."""
    starts: Tensor  # [targets] where each target's history starts among the entries
    entry_target: Tensor  # [entries] the target whose history an entry is in
    entry_item: Tensor
    entry_place: Tensor
    entry_gap: Tensor
    entry_rating: Tensor


class _UnitRows(torch.autograd.Function):
    """torch's `normalize`, whose own backward pass makes several times as many passes over the rows."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        scales = torch.linalg.vector_norm(rows, dim=1, keepdim=True).clamp_(min=1e-6).reciprocal_()
        ctx.save_for_backward(units := rows * scales, scales)
        return units

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Tensor:
        (units, scales), grad = ctx.saved_tensors, grads[0]
        along = grad * units
        return torch.addcmul(grad, units, along.sum(1, keepdim=True), value=-1, out=along).mul_(scales)


class _LogSumExp(torch.autograd.Function):
    """Returns the log-sum-exp of each user's scores for the negatives, without the `masked` ones.

    The gradient by a user's scores is their softmax, so the backward pass is two matrix products alone.
    """

    @staticmethod
    def forward(ctx: Any, users: Tensor, negatives: Tensor, masked: tuple[Tensor, Tensor]) -> Tensor:
        weights = (users @ negatives.T).index_put_(masked, users.new_full((), _MASKED))
        largest = weights.amax(1, keepdim=True)
        totals = weights.sub_(largest).exp_().sum(1, keepdim=True)
        ctx.save_for_backward(users, negatives, weights, totals)
        return (largest + totals.log())[:, 0]

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, None]:
        users, negatives, weights, totals = ctx.saved_tensors
        pull = grads[0][:, None] / totals
        return (weights @ negatives).mul_(pull), weights.T @ (users * pull), None


class HistoryNetwork(nn.Module):
    """Holds one worker's shard of the items, which starts at `first_item`.

    rows: [items, dim + 1], with the bias last. text: [items, text_dim]. is_seen: [items]
    """

    text: Tensor
    is_seen: Tensor
    numbered_by: ClassVar = {"rows.weight": "items"}

    def __init__(
        self, rows: Tensor, text: Tensor, is_seen: Tensor, first_item: int, settings: HistorySettings
    ) -> None:
        super().__init__()
        self.first_item, self.temperature = first_item, settings.temperature
        self.rows = nn.Embedding.from_pretrained(rows, freeze=False, sparse=True)
        self.register_buffer("text", text, persistent=False)
        self.register_buffer("is_seen", is_seen, persistent=False)
        self.from_text = nn.Parameter(torch.randn(text.shape[1], settings.dim) * 0.1)
        self.place_logits = nn.Parameter(-0.5 * torch.arange(settings.length).log1p())
        self.gap_logits = nn.Parameter(torch.zeros(len(GAP_BOUNDS) + 1))
        self.rating_logits = nn.Parameter(torch.zeros(RATING_CLASSES))
        self.transform = nn.Parameter(torch.zeros(settings.dim, settings.dim))
        self.column_dropout, self.user_dropout = (
            KeyedDropout(settings.dropout),
            KeyedDropout(settings.dropout),
        )
        self.row_dropout = KeyedDropout(settings.row_dropout if text.shape[1] else 0)

    def item_vectors(self, rows: Tensor) -> Tensor:
        """Return unit vectors, each followed by its bias, for rows of this shard. [n] -> [n, dim + 1]

        An item without training rows is its text alone.
        """
        own, bias = self.rows(rows).split([len(self.transform), 1], 1)
        is_seen = self.is_seen[rows, None].to(own.dtype)
        factors = is_seen
        if self.training:
            items = rows + self.first_item
            keeps_row = self.row_dropout(is_seen, items) > 0
            factors = self.column_dropout.mask(items, own.shape[1:], own.dtype).mul_(keeps_row)
        vectors = own * factors
        if self.text.shape[1]:
            vectors = vectors.addmm_(self.text.index_select(0, rows), self.from_text)
        return torch.cat([_UnitRows.apply(vectors), bias * is_seen * self.temperature], 1)

    def user_vectors(self, items: Tensor, batch: HistoryBatch) -> Tensor:
        """Return a unit vector for each target's history. [distinct items, dim + 1] -> [targets, dim]"""
        count, owners = len(batch.targets), batch.entry_target
        logits = (
            self.place_logits.index_select(0, batch.entry_place)
            + self.gap_logits.index_select(0, batch.entry_gap)
            + self.rating_logits.index_select(0, batch.entry_rating)
        )
        weights = logits.exp()
        weights = weights / weights.new_zeros(count).index_add(0, owners, weights).index_select(0, owners)
        mean = embedding_bag(batch.entry_item, items, batch.starts, mode="sum", per_sample_weights=weights)
        mean = self.user_dropout(mean[:, :-1], batch.positions)
        return _UnitRows.apply(torch.addmm(mean, mean, self.transform.T))

    def forward(self, batch: HistoryBatch) -> dict[str, Tensor]:
        items = batch.route.carry(self.item_vectors(batch.route.rows))
        users = self.user_vectors(items, batch)
        users = torch.cat([users, users.new_ones(len(users), 1)], 1) / self.temperature
        compared = items.index_select(0, torch.cat([batch.targets, batch.negatives]))
        targets, negatives = compared.split([len(batch.targets), len(batch.negatives)])
        lead = _LogSumExp.apply(users, negatives, batch.masked) - (users * targets).sum(1)
        return {"loss": softplus(lead) @ batch.weights}
