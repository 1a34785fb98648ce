"""Profiles: the training reviews that describe a user or an item, and batches of them."""

from dataclasses import dataclass, fields
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from giant_dist.data.ragged import Ragged, offsets_of, pair_key
from giant_dist.distributed.by_item import ByItem
from giant_dist.distributed.node_copy import joined, joined_rows
from giant_dist.distributed.splits import Splits
from giant_dist.models.giant.settings import GiantSettings
from giant_dist.ops import ragged
from giant_dist.ops.pooling import Bags
from giant_dist.storage.arrays import Arrays

NOTHING = -1
"""In place of a group of duplicates, this leaves no review out."""


def choose_profiles(
    splits: Splits, by_item: ByItem, groups: np.ndarray, has_words: np.ndarray, settings: GiantSettings
) -> Arrays:
    """Return every node's `profile`, a fixed random choice of its reviews, and every review's `group`.

    `groups` and `has_words` describe this worker's training rows.
    """
    train, world, review = splits.train, splits.world, splits.review_numbers()
    priority = np.where(has_words, train.draw(salt=1) * 2**31, -1).astype(np.int32)
    profiles = joined_rows(
        world,
        _first_by_priority(splits.by_user(review, train.user), priority, settings.max_user_reviews),
        _first_by_priority(by_item.move(review), by_item.move(priority).values, settings.max_item_reviews),
    )
    return profiles.arrays("profile") | {"group": joined(world, groups)}


def _first_by_priority(reviews: Ragged, priority: np.ndarray, cap: int) -> Ragged:
    """Return the `cap` values of each row whose `priority` is least but not negative."""
    owner = reviews.owners
    order = np.argsort(pair_key(owner, priority.view(np.uint32)), kind="stable")
    order = order[(np.arange(len(order)) - reviews.offsets[owner] < cap) & (priority[order] >= 0)]
    return Ragged(reviews.values[order], offsets_of(np.bincount(owner[order], minlength=len(reviews))))


@dataclass(frozen=True)
class Reviews:
    """Distinct reviews, ready for the encoder."""

    ragged: ClassVar = ("words", "tokens", "offsets")

    words: Tensor  # [distinct words] numbers in the vocabulary
    tokens: Tensor  # [tokens] positions in `words`
    offsets: Tensor  # [reviews + 1]


@dataclass(frozen=True)
class ProfileBatch:
    ragged: ClassVar = ("nodes",)

    reviews: Reviews
    nodes: Tensor  # [distinct nodes], which `bags` counts from 0
    bags: Bags


class Profiles:
    """Builds batches, on `device` if the arrays fit there. Words from the number `rare` on count as one."""

    def __init__(self, arrays: Arrays, max_words: int, rare: int, device: torch.device) -> None:
        names = ("profile", "profile_offsets", "group", "tokens_offsets")
        tensors = [torch.from_numpy(arrays[name]) for name in names]
        tensors.append(torch.from_numpy(arrays["tokens"].view(np.int16)))
        size = sum(tensor.nbytes for tensor in tensors)
        fits = device.type == "cuda" and size < 0.4 * torch.cuda.mem_get_info(device)[0]
        self.home = device if fits else torch.device("cpu")
        self._profile, self._profile_offsets, self.group, self._token_offsets, self._tokens = (
            tensor.to(self.home) for tensor in tensors
        )
        self._max_words, self._rare, self._device = max_words, rare, device

    def reviews(self, reviews: Tensor) -> Reviews:
        reviews = reviews.to(self.home)
        starts = self._token_offsets[reviews]
        lengths = (self._token_offsets[reviews + 1] - starts).clamp(max=self._max_words)
        return Reviews(
            *(
                part.to(self._device)
                for part in ragged.gather_tokens(self._tokens, starts, lengths, self._rare)
            )
        )

    def batch(self, nodes: Tensor, without: Tensor | None = None) -> ProfileBatch:
        """Return a query for each of `nodes`: its profile, less the group of duplicates in `without`."""
        distinct, query_node = torch.unique(nodes.to(self.home), return_inverse=True)
        without = torch.full_like(query_node, NOTHING, dtype=torch.int32) if without is None else without
        starts = self._profile_offsets[distinct]
        sizes = self._profile_offsets[distinct + 1] - starts
        entries = self._profile[ragged.spans(starts, sizes)[0]]
        reviews, entry_review = torch.unique(entries, return_inverse=True)
        bags = Bags(entry_review, self.group[entries], ragged.offsets_of(sizes), query_node, without)
        moved = Bags(*(getattr(bags, each.name).to(self._device) for each in fields(Bags)))
        return ProfileBatch(self.reviews(reviews), distinct.to(self._device), moved)
